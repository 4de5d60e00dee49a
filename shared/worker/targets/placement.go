package targets

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/cloud"
	"nlbsync.dev/nlbsync/shared/plan/targets"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/runner"
	"nlbsync.dev/nlbsync/shared/spec"
)

// needs finds the security groups and ports of the wanted targets. It reports false if some target has no group.
func (s *session) needs(ctx context.Context, g group, before record.Filled, registered registry) (filled record.Filled, placed bool, err error) {
	filled, placed = record.Filled{ARN: g.ID}, true
	if !g.balancer.ManagesRules() {
		return filled, true, nil
	}
	groups, ports := map[string]bool{}, map[int32]bool{}
	// With one group so far, every target that is already registered is behind that one.
	reuse := len(before.SecurityGroups) == 1 && before.Digest != "" && !s.recheck && g.Identity.TargetType == spec.TargetIP
	var unplaced []events.Endpoint
	for _, candidate := range g.roster.Staying(registered.health) {
		ports[candidate.Port] = true
		switch health, present := registered.health[candidate.Target]; {
		case g.roster.Manual && candidate.Endpoint.Instance == "":
			// A hand-written address must not get rules opened on whatever it belongs to.
		case reuse && present && health != targets.Draining:
			groups[before.SecurityGroups[0]] = true
		default:
			unplaced = append(unplaced, candidate.Endpoint)
		}
	}
	var placements map[string]record.Placement
	if g.Identity.TargetType == spec.TargetIP {
		if placements, err = s.placer.place(ctx, unplaced); err != nil {
			return filled, false, err
		}
	} else if s.nodes != nil {
		placements = s.nodes.Placements
	}
	for _, endpoint := range unplaced {
		switch placement, found := placements[targetID(endpoint)]; {
		case placement.SecurityGroup != "":
			groups[placement.SecurityGroup] = true
		case found:
			placed = false
			s.block(record.Stalled("NodeSecurityGroupUnclear", placement.Problem))
		case endpoint.Instance != "":
			placed = false
			s.warn("TargetSkipped", "EC2 shows no network interface of %s in %s, so no rule is opened for it.", endpoint.Instance, s.Config.VPC)
		}
	}
	filled.Unplaced = !placed
	filled.SecurityGroups, filled.Ports = slices.Sorted(maps.Keys(groups)), slices.Sorted(maps.Keys(ports))
	return filled, placed, nil
}

func targetID(endpoint events.Endpoint) string {
	if endpoint.Address != "" {
		return endpoint.Address
	}
	return endpoint.Instance
}

// placer finds the security group that guards a pod or a node. It remembers for one pass.
type placer struct {
	runner.Stack
	// interfaces is keyed by what was asked for: an instance, an interface or an address.
	interfaces map[string][]types.NetworkInterface
	// tagged says whether a group bears the cluster's tag.
	tagged map[string]bool
}

func newPlacer(stack runner.Stack) *placer {
	return &placer{Stack: stack, interfaces: map[string][]types.NetworkInterface{}, tagged: map[string]bool{}}
}

// lookupOf returns the filter and value that find an endpoint's interface. A pod's
// address may come from a prefix, which no filter matches, so its node is asked for.
func lookupOf(endpoint events.Endpoint) (filter, value string) {
	switch {
	case endpoint.Interface != "":
		return "network-interface-id", endpoint.Interface
	case endpoint.Instance != "":
		return "attachment.instance-id", endpoint.Instance
	case strings.Contains(endpoint.Address, ":"):
		return "ipv6-addresses.ipv6-address", endpoint.Address
	}
	return "addresses.private-ip-address", endpoint.Address
}

// place returns placements by address, or by instance for a node. One with no interface in the VPC has none.
func (p *placer) place(ctx context.Context, endpoints []events.Endpoint) (map[string]record.Placement, error) {
	if err := p.readInterfaces(ctx, endpoints); err != nil {
		return nil, err
	}
	placements := map[string]record.Placement{}
	for _, endpoint := range endpoints {
		_, value := lookupOf(endpoint)
		candidates := p.interfaces[value]
		i := slices.IndexFunc(candidates, func(eni types.NetworkInterface) bool { return holds(eni, endpoint.Address) })
		if i < 0 {
			i = slices.IndexFunc(candidates, func(eni types.NetworkInterface) bool {
				return endpoint.Interface != "" || eni.Attachment != nil && aws.ToInt32(eni.Attachment.DeviceIndex) == 0
			})
		}
		if i >= 0 {
			placement, err := p.choose(ctx, candidates[i])
			if err != nil {
				return nil, err
			}
			placements[targetID(endpoint)] = placement
		}
	}
	return placements, nil
}

func (p *placer) readInterfaces(ctx context.Context, endpoints []events.Endpoint) error {
	unread := map[string][]string{}
	for _, endpoint := range endpoints {
		filter, value := lookupOf(endpoint)
		if _, known := p.interfaces[value]; !known {
			p.interfaces[value], unread[filter] = nil, append(unread[filter], value)
		}
	}
	for _, filter := range slices.Sorted(maps.Keys(unread)) {
		found, err := p.Cloud.Interfaces(ctx, cloud.Filter(filter, unread[filter]...), cloud.Filter("vpc-id", p.Config.VPC))
		if err != nil {
			return err
		}
		for _, eni := range found {
			for _, value := range unread[filter] {
				if value == aws.ToString(eni.NetworkInterfaceId) || eni.Attachment != nil && value == aws.ToString(eni.Attachment.InstanceId) || holds(eni, value) {
					p.interfaces[value] = append(p.interfaces[value], eni)
				}
			}
		}
	}
	return nil
}

func holds(eni types.NetworkInterface, address string) bool {
	return strings.ContainsAny(address, ".:") && (slices.ContainsFunc(eni.PrivateIpAddresses, func(a types.NetworkInterfacePrivateIpAddress) bool {
		return aws.ToString(a.PrivateIpAddress) == address
	}) ||
		slices.ContainsFunc(eni.Ipv6Addresses, func(a types.NetworkInterfaceIpv6Address) bool { return aws.ToString(a.Ipv6Address) == address }) ||
		slices.ContainsFunc(eni.Ipv4Prefixes, func(p types.Ipv4PrefixSpecification) bool { return contains(aws.ToString(p.Ipv4Prefix), address) }) ||
		slices.ContainsFunc(eni.Ipv6Prefixes, func(p types.Ipv6PrefixSpecification) bool { return contains(aws.ToString(p.Ipv6Prefix), address) }))
}

// choose takes the interface's only group, or the one that the stack names, or the only one with the cluster's tag.
func (p *placer) choose(ctx context.Context, eni types.NetworkInterface) (record.Placement, error) {
	var ids []string
	for _, group := range eni.Groups {
		ids = append(ids, aws.ToString(group.GroupId))
	}
	slices.Sort(ids)
	if len(ids) == 1 {
		return record.Placement{SecurityGroup: ids[0]}, nil
	}
	for _, named := range p.Config.NodeSecurityGroups {
		if slices.Contains(ids, named) {
			return record.Placement{SecurityGroup: named}, nil
		}
	}
	tag := "kubernetes.io/cluster/" + p.Config.Cluster
	unread := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { _, known := p.tagged[id]; return known })
	groups, err := p.Cloud.SecurityGroups(ctx, cloud.Filter("group-id", unread...))
	if err != nil {
		return record.Placement{}, err
	}
	for _, group := range groups {
		_, p.tagged[*group.GroupId] = cloud.TagMap(group.Tags)[tag]
	}
	tagged := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !p.tagged[id] })
	if len(tagged) == 1 {
		return record.Placement{SecurityGroup: tagged[0]}, nil
	}
	return record.Placement{Problem: fmt.Sprintf("A target has the security groups %s, of which %d bear the tag %s, so it is unclear which should admit "+
		"the load balancer. Tag exactly one, or name it in the stack's nodeSecurityGroups setting.", strings.Join(ids, ", "), len(tagged), tag)}, nil
}
