package balancer

import (
	"cmp"
	"slices"
	"strings"

	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/spec"
)

// mayLeaveZones waits until targets in the zones that stay can take over.
func (p *planner) mayLeaveZones(b *Balancer, staying []Mapping) bool {
	if p.Hopeful {
		return true
	}
	if !p.nodesAdmit(b) {
		p.await("The load balancer leaves its old zones once the nodes' rules admit the new ones.")
		return false
	}
	carrying := slices.DeleteFunc(slices.Clone(p.state.Groups), func(g *Group) bool { return !g.Exists || !g.Carrying || !b.attaches(g) })
	if find(carrying, func(g *Group) bool { return !p.Record.Targets.Groups[g.Name].HeldSince.IsZero() }) != nil {
		p.wait(record.ReasonSwitching, "The load balancer leaves its old zones once its new targets have taken over from the old.")
		return false
	}
	if !p.readHealth(carrying) {
		return false
	}
	if find(carrying, func(g *Group) bool { return g.Health.Initial > 0 }) != nil {
		p.wait(record.ReasonSwitching, "The load balancer leaves its old zones once the targets in the others have had their first health checks.")
		return false
	}
	if p.state.NodeZones == nil {
		p.read(ReadNodeZones{})
		return false
	}
	for _, group := range carrying {
		if zones := p.healthyZones(group); len(zones) > 0 && !slices.ContainsFunc(zones, func(zone string) bool { return b.keeps(zone, staying) }) {
			p.stall("NewTargetsUnhealthy", "The load balancer stays in %s, where every healthy target of port %d is. "+
				"Run pods or nodes in the zones of the subnets annotation, or undo the edit.", strings.Join(zones, ", "), group.Identity.ListenerPort)
			p.within(2 * p.Config.Timing.Poll.Std())
			return false
		}
	}
	return true
}

func (p *planner) healthyZones(group *Group) (zones []string) {
	for id, zone := range group.Health.HealthyIn {
		// A node that has left the cluster is about to leave the group.
		if zone = cmp.Or(zone, p.state.NodeZones[id]); zone != "" {
			zones = append(zones, zone)
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

// keeps holds also for the zone "all", which is that of an address outside the VPC.
func (b *Balancer) keeps(zone string, staying []Mapping) bool {
	_, had := inZone(b.Mappings, zone)
	_, stays := inZone(staying, zone)
	return stays || !had
}

// leaveZones has a round to itself, since which targets serve must not change under it.
func (p *planner) leaveZones(want *target) {
	if step := want.narrowing; step != nil && len(p.Reads)+len(p.Writes) == 0 && p.mayLeaveZones(want.Balancer, step.Mappings) {
		p.write(*step)
	}
}

// moveSubnets adds zones, and leaves removing any to leaveZones.
func (p *planner) moveSubnets(want *target) {
	b, nat := want.Balancer, p.Spec.Placement.SourceNAT
	adding, readdressing := false, nat != b.SourceNAT
	for _, wanted := range want.mappings {
		have, mapped := inZone(b.Mappings, wanted.Zone)
		adding = adding || !mapped
		readdressing = readdressing || mapped && (wanted.IPv6 != "" && wanted.IPv6 != have.IPv6 ||
			wanted.SourceNATPrefix != "" && wanted.SourceNATPrefix != autoAssigned && wanted.SourceNATPrefix != have.SourceNATPrefix)
	}
	mappings := slices.Clone(want.mappings)
	for _, have := range b.Mappings {
		if _, stays := inZone(want.mappings, have.Zone); adding && !stays {
			mappings = append(mappings, have)
		}
	}
	for i := range mappings {
		if !nat {
			mappings[i].SourceNATPrefix = ""
		}
	}
	step := SetSubnets{Balancer: b, Mappings: mappings, DualStack: b.DualStack || p.Spec.DualStack, SourceNAT: nat}
	if len(mappings) < len(b.Mappings) {
		want.narrowing = &step
	}
	switch {
	case readdressing && want.narrowing != nil: // that step does both
	case adding || readdressing:
		p.write(step)
	case p.Spec.DualStack == b.DualStack:
	case p.Spec.DualStack || !p.forwardsToIPv6(b):
		p.write(SetAddressType{Balancer: b, DualStack: p.Spec.DualStack})
	}
}

func (p *planner) forwardsToIPv6(b *Balancer) bool {
	return find(p.state.Groups, func(g *Group) bool { return g.Identity.Family == spec.IPv6 && b.attaches(g) }) != nil
}
