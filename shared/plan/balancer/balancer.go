package balancer

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/spec"
	"nlbsync.dev/nlbsync/shared/topology"
)

// settleTime is how long a new security group is given to show in ELBv2.
const settleTime = 3 * time.Second

// ensureBalancer reports whether the NLB and its own security group exist.
func (p *planner) ensureBalancer(want *target) bool {
	p.admitToReplaced(want)
	if want.hasGroups && len(want.userGroups) == 0 && !p.ensureSecurityGroup(want) {
		return false
	}
	// A create that fails on a group too new to be seen still takes a token from AWS's slowest bucket.
	if !want.Exists && p.Thrifty && want.own != nil && InDoubt(want.own.Named, p.Now, settleTime) {
		p.wait(record.ReasonProvisioning, "The new security group %s is spreading through AWS.", want.own.Name)
		p.within(settleTime)
		return false
	}
	if !want.Exists {
		p.write(CreateBalancer{
			Balancer: want.Balancer, Scheme: want.scheme, DualStack: p.Spec.DualStack, SourceNAT: p.Spec.Placement.SourceNAT,
			Mappings: want.mappings, SecurityGroups: p.securityGroupIDs(want), Tags: p.creationTags("", p.balancerSettings(want)),
		})
	}
	return want.Exists
}

func (p *planner) ensureSecurityGroup(want *target) bool {
	for _, group := range p.state.SecurityGroups {
		if group.Balancer != want.Name {
			continue
		}
		if group.Exists && (want.own == nil || slices.Contains(want.SecurityGroups, group.ID)) {
			want.own = group
		} else if p.invisible(record.KindSecurityGroup, group.Named, group.Observed) {
			return false
		}
	}
	if want.own != nil {
		return true
	}
	byName := func(name string) *SecurityGroup {
		return find(p.state.SecurityGroups, func(g *SecurityGroup) bool { return g.Name == name })
	}
	name := p.freeName(record.KindSecurityGroup, func(attempt int) string { return p.Owner.SecurityGroup(want.Name, attempt) }, func(name string) *Observed {
		if known := byName(name); known != nil {
			return &known.Observed
		}
		return nil
	})
	if name != "" {
		group := byName(name)
		group.Balancer = want.Name
		p.write(CreateSecurityGroup{Group: group, Tags: p.creationTags(group.Role(), nil)})
	}
	return false
}

func (p *planner) securityGroupIDs(want *target) []string {
	if !want.hasGroups {
		return nil
	}
	ids := slices.Clone(want.userGroups)
	if want.own != nil {
		ids = append(ids, want.own.ID)
	}
	if p.Spec.Access.ManageNodeRules {
		ids = append(ids, p.Config.SharedSecurityGroup)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (p *planner) balancerSettings(want *target) map[string]string {
	settings := copyOf(p.Spec.Attributes)
	if p.Spec.CapacityUnits != nil {
		settings[KeyCapacity] = strconv.Itoa(int(*p.Spec.CapacityUnits))
	}
	if p.Spec.PrivateLinkRules != "" && want.hasGroups {
		settings[keyPrivateLink] = p.Spec.PrivateLinkRules
	}
	return settings
}

// configureBalancer changes what an NLB can change in place.
func (p *planner) configureBalancer(want *target) {
	const crossZone = "load_balancing.cross_zone.enabled"
	b := want.Balancer
	b.RetiredAt = zeroTime
	p.configure(b.subject(), p.balancerSettings(want), nil)
	unread := b.Settings == nil && names.ReadMarker(names.TagSettings, b.Tags).Has(crossZone)
	b.CrossZone = p.Spec.Attributes[crossZone] == "true" || b.Settings[crossZone] == "true" || unread && b.CrossZone
	p.moveSubnets(want)

	ids := p.securityGroupIDs(want)
	switch {
	case slices.Equal(ids, b.SecurityGroups):
	case !p.ingressOpen(want.own) || !p.nodesAdmit(b):
		p.await("The load balancer's security groups change once their rules are in place.")
	default:
		p.write(SetSecurityGroups{Balancer: b, Groups: ids})
	}
}

// nodesAdmit reports whether the groups that carry traffic have the rules that the NLB's node access asks for.
func (p *planner) nodesAdmit(b *Balancer) bool {
	// The targets' security groups are looked up only while rules are managed, so an older report proves nothing.
	recorded := p.Record.Resources.Balancer(b.Name)
	reported := recorded != nil && events.Digest(recorded.NodeAccess) == events.Digest(b.NodeAccess) && p.Record.Work[topology.Targets].Current()
	return find(p.state.Groups, func(g *Group) bool {
		return g.Balancer == b.Name && g.Carrying && (!reported && !p.Hopeful || !p.rulesOpen(g))
	}) == nil
}

func (b *Balancer) attaches(group *Group) bool {
	return find(b.Listeners, func(l *Listener) bool {
		_, attached := l.Config.weightOf(group.ID)
		return attached
	}) != nil
}

func (p *planner) awaitActive(b *Balancer) {
	switch {
	case b.Active || p.Hopeful:
	case b.Unpolled:
		if len(p.Writes) == 0 {
			p.read(Poll{b})
		}
	case b.Failure != "":
		p.stall("ProvisioningFailed", "AWS could not set up the load balancer %s (%s). Mend the cause and delete it; nlbsync then makes a new one.", b.Name, b.Failure)
		p.Retry = true
	default:
		p.Provisioning = true
	}
}

// describeAccess tells the securitygroups worker whom the NLB and the nodes are to admit.
func (p *planner) describeAccess(want *target) {
	access := p.Spec.Access
	peers := slices.Concat(access.SourceRanges, access.PrefixLists)
	if want.own != nil {
		want.own.Ingress = p.ingress(want, peers)
	}
	nodes := &record.NodeAccess{}
	switch {
	case !access.ManageNodeRules && !slices.Contains(want.SecurityGroups, p.Config.SharedSecurityGroup):
	case want.hasGroups:
		nodes.Balancer, nodes.Clients = []string{p.Config.SharedSecurityGroup}, []string{p.Config.SharedSecurityGroup}
	default:
		for _, subnet := range p.subnetsOf(slices.Concat(want.Mappings, want.mappings)) {
			nodes.Balancer = append(nodes.Balancer, subnet.IPv4.String())
			if subnet.IPv6.IsValid() {
				nodes.Balancer = append(nodes.Balancer, subnet.IPv6.String())
			}
		}
		if nodes.Clients = peers; !access.Restricted && want.scheme == spec.Internal {
			nodes.Clients = []string{record.PeerVPC4, record.PeerVPC6}
		}
	}
	want.NodeAccess = nodes
}

func (p *planner) rulesFor(listeners []spec.Listener, peers []string) (rules []record.Rule) {
	for _, peer := range peers {
		for _, listener := range listeners {
			for _, protocol := range spec.Transports(listener.Protocol) {
				rules = append(rules, record.Rule{Protocol: protocol, From: listener.Port, To: listener.Port, Peer: peer})
			}
		}
		switch {
		case !p.Spec.Access.PathMTU || !strings.Contains(peer, "/"):
		case strings.Contains(peer, ":"):
			rules = append(rules, record.Rule{Protocol: "icmpv6", From: 2, To: 0, Peer: peer}) // packet too big
		default:
			rules = append(rules, record.Rule{Protocol: "icmp", From: 3, To: 4, Peer: peer}) // fragmentation needed
		}
	}
	return rules
}

// admitToReplaced holds an NLB that is being replaced to the Service's source ranges.
// Ranges that are meant for an internal NLB never open a public one wider.
func (p *planner) admitToReplaced(want *target) {
	peers := slices.Concat(p.Spec.Access.SourceRanges, p.Spec.Access.PrefixLists)
	for _, group := range p.state.SecurityGroups {
		old := p.state.Balancer(group.Balancer)
		if old == nil || old == want.Balancer || !old.Exists || group.Ingress == nil || !p.Spec.Access.Restricted || len(peers) == 0 {
			continue
		}
		var listeners []spec.Listener
		for _, listener := range old.Listeners {
			if !listener.Foreign {
				listeners = append(listeners, spec.Listener{Port: listener.Port, Protocol: listener.Config.Protocol})
			}
		}
		rules := p.rulesFor(listeners, peers)
		if old.Scheme != want.scheme && want.scheme == spec.Internal {
			rules = slices.Concat(within(rules, group.Ingress), within(group.Ingress, rules))
		}
		group.Ingress = record.Distinct(rules)
	}
}

// within returns the rules that admit no more than one of the bounds does.
func within(rules, bounds []record.Rule) []record.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule record.Rule) bool {
		return !slices.ContainsFunc(bounds, func(bound record.Rule) bool { return bound.Covers(rule) })
	})
}

func (p *planner) ingress(want *target, peers []string) []record.Rule {
	rules := p.rulesFor(p.Spec.Listeners, peers)
	// A listener that has not gone yet stays open, but to no one new.
	for _, rule := range want.own.Ingress {
		listener := want.Listener(rule.From)
		if listener != nil && !listener.Foreign && slices.Contains(peers, rule.Peer) && slices.Contains(spec.Transports(listener.Config.Protocol), rule.Protocol) {
			rules = append(rules, rule)
		}
	}
	return record.Distinct(rules)
}

// ingressOpen reports whether the securitygroups worker has given the group exactly its rules.
func (p *planner) ingressOpen(group *SecurityGroup) bool {
	return group == nil || p.Hopeful || p.Record.Rules.Ingress[group.ID] == events.Digest(group.Ingress)
}
