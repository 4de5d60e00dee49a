package balancer

import (
	"slices"

	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/spec"
)

const (
	keyPreserveClientIP = "preserve_client_ip.enabled"
	keyStickiness       = "stickiness.enabled"
)

// wantedGroup pairs a group with what the spec asks of it.
type wantedGroup struct {
	*Group
	want *spec.Group
	// configured means that its attributes are right, as they must be before it gets traffic.
	configured bool
}

type wantedGroups []*wantedGroup

func (w wantedGroups) of(want *spec.Group) *wantedGroup {
	return find(w, func(g *wantedGroup) bool { return g.want == want })
}

// ensureGroups returns the spec's groups that exist. It reports false while more are on their way.
func (p *planner) ensureGroups(b *Balancer) (groups wantedGroups, complete bool) {
	before := len(p.Reads) + len(p.Writes)
	for _, group := range p.state.Groups {
		if group.Balancer == b.Name {
			group.Wanted = false
		}
	}
	for _, listener := range p.Spec.Listeners {
		for _, forward := range listener.Forwards {
			if forward.Group == nil {
				continue
			}
			if group := p.ensureGroup(b, forward.Group); group != nil {
				groups = append(groups, &wantedGroup{Group: group, want: forward.Group})
			}
		}
	}
	return groups, len(p.Reads)+len(p.Writes) == before
}

func (p *planner) ensureGroup(b *Balancer, want *spec.Group) *Group {
	var match *Group
	for _, group := range p.state.Groups {
		if group.Balancer == b.Name && group.Identity == want.Identity && group.ID != "" && (match == nil || b.attaches(group)) {
			match = group
		}
	}
	if match != nil {
		match.Wanted, match.RetiredAt = true, zeroTime
		if p.invisible(record.KindGroup, match.Named, match.Observed) {
			return nil
		}
		return match
	}
	planned := record.Group{Balancer: b.Name, Identity: want.Identity, Wanted: true}
	byName := func(name string) *Group { return find(p.state.Groups, func(g *Group) bool { return g.Name == name }) }
	name := p.freeName(record.KindGroup, func(attempt int) string {
		return p.Owner.TargetGroup(planned.Role(), want.Identity.Protocol, want.Identity.TargetType, want.Identity.Family, attempt)
	}, func(name string) *Observed {
		if known := byName(name); known != nil {
			return &known.Observed
		}
		return nil
	})
	if name != "" {
		group := byName(name)
		planned.Named = group.Named
		group.Group = planned
		p.write(CreateGroup{Group: group, HealthCheck: want.HealthCheck, Tags: p.creationTags(planned.Role(), want.Attributes)})
	}
	return nil
}

// configureGroups changes health checks and attributes, each only once the nodes admit what it brings.
func (p *planner) configureGroups(b *Balancer, groups wantedGroups) {
	for _, group := range groups {
		preserves := group.want.PreservesClientIP()
		group.describePaths(group.want.HealthCheck.Port, preserves)
		open := func(what string) bool {
			if b.attaches(group.Group) && !p.rulesOpen(group.Group) {
				p.await("The %s of port %d changes once the nodes' rules admit it.", what, group.Identity.ListenerPort)
				return false
			}
			return true
		}
		group.configured = p.configure(group.subject(), group.want.Attributes, func(changes map[string]string) bool {
			_, changesSource := changes[keyPreserveClientIP]
			return !changesSource || open("client IP preservation")
		})
		if want := group.want.HealthCheck; want != group.HealthCheck && (want.Port == group.HealthCheck.Port || open("health check")) {
			p.write(ModifyHealthCheck{Group: group.Group, HealthCheck: want})
		}
	}
}

// describePaths tells the securitygroups worker both the present and the wanted way in.
func (g *Group) describePaths(healthPort int32, preserves bool) {
	g.HealthPorts = slices.Compact(slices.Sorted(slices.Values([]int32{g.HealthCheck.Port, healthPort})))
	present := g.preserves()
	// The pass may end before the attribute is read, so until then nothing is taken away.
	if g.Settings == nil && names.ReadMarker(names.TagSettings, g.Tags).Has(keyPreserveClientIP) {
		g.FromClients, g.FromBalancer = g.FromClients || preserves, g.FromBalancer || !preserves
		return
	}
	g.FromClients, g.FromBalancer = present || preserves, !present || !preserves
}

func (g *Group) preserves() bool {
	return spec.Group{Identity: g.Identity, Attributes: g.Settings}.PreservesClientIP()
}

// Recover fills in what the record lacks about groups that were found by their
// tags, and returns the reads that this needs first.
func (s *State) Recover(sharedGroup string) (reads []Read) {
	for _, group := range s.Groups {
		switch {
		case !group.Exists || len(group.HealthPorts) > 0:
		case group.Settings == nil && names.ReadMarker(names.TagSettings, group.Tags).Has(keyPreserveClientIP):
			reads = append(reads, ReadSettings{Subject: group.subject(), Classes: []SettingClass{Attributes}})
		default:
			group.describePaths(group.HealthCheck.Port, group.preserves())
			if b := s.Balancer(group.Balancer); b != nil {
				group.Wanted = b.attaches(group)
			}
		}
	}
	for _, b := range s.Balancers {
		if b.NodeAccess == nil && len(b.SecurityGroups) > 0 {
			if b.NodeAccess = (&record.NodeAccess{}); slices.Contains(b.SecurityGroups, sharedGroup) {
				b.NodeAccess = &record.NodeAccess{Balancer: []string{sharedGroup}, Clients: []string{sharedGroup}}
			}
		}
	}
	s.noteCarrying()
	return reads
}

// rulesOpen reports whether the group has its targets, and they have their rules.
func (p *planner) rulesOpen(group *Group) bool {
	if p.Hopeful || group.External {
		return true
	}
	filled, ok := p.Record.Targets.Filled(group.Group)
	b := p.state.Balancer(group.Balancer)
	return ok && !filled.Filling && b != nil && p.Record.Acknowledges(group.Needs(b.NodeAccess, filled))
}

// noteCarrying leaves the flag on a group that has left its listener, whose connections now drain.
func (s *State) noteCarrying() {
	for _, group := range s.Groups {
		b := s.Balancer(group.Balancer)
		if b == nil || !group.Exists {
			continue
		}
		if listener := b.Listener(group.Identity.ListenerPort); listener == nil {
			group.Carrying = false
		} else if _, attached := listener.Config.weightOf(group.ID); attached || group.Wanted {
			group.Carrying = listener.Config.carries(group.ID)
		}
	}
}
