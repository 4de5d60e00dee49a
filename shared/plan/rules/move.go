package rules

import (
	"slices"
	"strings"

	"nlbsync.dev/nlbsync/shared/record"
)

// Group is one security group in a Move.
type Group struct {
	ID   string
	Want []record.Rule
	Have []Existing
	// Limit is its quota of rules.
	Limit int
}

// Move plans the calls that take security groups on the same network interfaces from their present rules to the wanted
// ones. In between, the groups hold only present or wanted rules, and traffic that both sets admit stays admitted.
type Move struct {
	Groups []*Group
	// Needs is the traffic that must not be cut. An unwanted rule that alone carries some of it stays.
	Needs   []record.Rule
	Weights Weights
	// Refused are the peers for which AWS has refused a rule.
	Refused []string
	// NoRewrites means that AWS refuses to change a rule in place.
	NoRewrites bool
	// MayCut allows revoking a rule just before its replacement is granted, if there is no other way to make room.
	MayCut bool
}

// Step is one call. With both Grant and Revoke, each has one rule, and the old is changed into the new.
type Step struct {
	Group *Group
	Change
	// Cuts means that some clients are shut out until the next step.
	Cuts bool
}

// Next returns the next step, or nil when there is none. The caller applies it to the group.
func (m *Move) Next() *Step {
	for _, plan := range []func(*Group) *Step{m.grant, m.revoke, m.rewrite, m.park, m.cut} {
		for _, group := range m.Groups {
			if step := plan(group); step != nil {
				return step
			}
		}
	}
	return nil
}

// Apply notes a change that AWS has made.
func (g *Group) Apply(granted, revoked []Existing) {
	g.Have = append(slices.DeleteFunc(slices.Clone(g.Have), func(e Existing) bool {
		return slices.Contains(revoked, e)
	}), granted...)
}

// Done reports whether the group has exactly its rules, others' aside.
func (g *Group) Done() bool {
	change := Diff(g.Want, g.Have)
	return len(change.Grant)+len(change.Revoke) == 0
}

// Full lowers the group's limit after AWS has refused the rules for want of room.
func (m *Move) Full(g *Group, refused []record.Rule) {
	g.Limit = min(g.Limit, m.used(g).with(m.Weights.Of(refused...))) - 1
}

// Crowded reports whether the wanted rules fit, but the old ones leave no room to get there.
func (m *Move) Crowded() bool {
	return !slices.ContainsFunc(m.Groups, m.overflows) &&
		slices.ContainsFunc(m.Groups, func(g *Group) bool { return len(m.missing(g)) > 0 })
}

func (m *Move) overflows(g *Group) bool { return m.Weights.Of(g.Want...).Max() > g.Limit }

func (m *Move) used(g *Group) Load { return m.Weights.Of(RulesOf(g.Have)...) }

func (m *Move) missing(g *Group) []record.Rule {
	return slices.DeleteFunc(Diff(g.Want, g.Have).Grant, func(rule record.Rule) bool {
		return slices.Contains(m.Refused, rule.Peer)
	})
}

// unwanted returns our rules that the group should lose, except those whose ID is not known yet.
func (g *Group) unwanted() []Existing {
	return slices.DeleteFunc(Diff(g.Want, g.Have).Revoke, func(e Existing) bool { return e.ID == "" })
}

func (g *Group) has(rule record.Rule) bool {
	return slices.ContainsFunc(g.Have, func(e Existing) bool { return e.Rule == rule })
}

func (m *Move) wants(rule record.Rule) bool {
	return slices.ContainsFunc(m.Groups, func(g *Group) bool { return slices.Contains(g.Want, rule) })
}

func (m *Move) has(rule record.Rule) bool {
	return slices.ContainsFunc(m.Groups, func(g *Group) bool { return g.has(rule) })
}

// sorted returns the wanted rules that some group has, and the rules that no group wants.
func (m *Move) sorted() (staying []record.Rule, old []Existing) {
	for _, g := range m.Groups {
		for _, existing := range g.Have {
			if m.wants(existing.Rule) {
				staying = append(staying, existing.Rule)
			} else if existing.Ours && existing.ID != "" {
				old = append(old, existing)
			}
		}
	}
	return staying, old
}

// fill grants those of the rules that the group has room for.
func (m *Move) fill(g *Group, rules []record.Rule) *Step {
	step, used := &Step{Group: g}, m.used(g)
	for _, rule := range rules {
		if load := m.Weights.Of(rule); used.with(load) <= g.Limit && !g.has(rule) {
			step.Grant, used = append(step.Grant, rule), used.plus(load)
		}
	}
	if step.Grant == nil {
		return nil
	}
	return step
}

// grant adds the missing rules that fit. Rules that move from another group or replace an old rule go first, since they
// let a rule be revoked.
func (m *Move) grant(g *Group) *Step {
	missing := m.missing(g)
	if len(missing) == 0 {
		return nil
	}
	_, old := m.sorted()
	var moving, replacing, others []record.Rule
	for _, rule := range missing {
		switch {
		case m.has(rule):
			moving = append(moving, rule)
		case overlapsAny(RulesOf(old), rule):
			replacing = append(replacing, rule)
		default:
			others = append(others, rule)
		}
	}
	return m.fill(g, slices.Concat(moving, replacing, others))
}

func (m *Move) revoke(g *Group) *Step {
	unwanted := g.unwanted()
	if len(unwanted) == 0 {
		return nil
	}
	staying, old := m.sorted()
	spare := Revocable(old, staying, m.Needs)
	crowded := len(m.missing(g)) > 0
	unwanted = slices.DeleteFunc(unwanted, func(e Existing) bool {
		// Revoke a rule that is wanted in another group once that group has it or, if this group needs the room, once park
		// has copied it to a third.
		return !slices.Contains(spare, e) && !slices.ContainsFunc(m.Groups, func(other *Group) bool {
			return other != g && other.has(e.Rule) && m.wants(e.Rule) &&
				(slices.Contains(other.Want, e.Rule) || crowded && len(m.missing(other)) == 0)
		})
	})
	if len(unwanted) == 0 {
		return nil
	}
	return &Step{Group: g, Change: Change{Revoke: unwanted}}
}

// rewrite changes an old rule into a missing one that takes all its traffic over, which needs no room.
func (m *Move) rewrite(g *Group) *Step {
	missing := m.missing(g)
	if m.NoRewrites || len(missing) == 0 {
		return nil
	}
	staying, old := m.sorted()
	for _, candidate := range g.unwanted() {
		if candidate.Untagged || m.wants(candidate.Rule) {
			continue
		}
		rest := slices.Concat(staying, RulesOf(slices.DeleteFunc(slices.Clone(old), func(e Existing) bool {
			return e == candidate
		})))
		carried := slices.DeleteFunc(slices.Clone(m.Needs), func(need record.Rule) bool {
			return !overlap(candidate.Rule, need) || coversAny(rest, need)
		})
		for _, rule := range missing {
			if sameType(candidate.Peer, rule.Peer) && len(Revocable([]Existing{candidate}, []record.Rule{rule}, carried)) > 0 {
				return &Step{Group: g, Change: Change{Grant: []record.Rule{rule}, Revoke: []Existing{candidate}}}
			}
		}
	}
	return nil
}

// sameType reports whether AWS can change a rule from one peer to the other at no cost in room.
func sameType(a, b string) bool {
	return a == b || strings.Contains(a, "/") && strings.Contains(b, "/") &&
		strings.Contains(a, ":") == strings.Contains(b, ":")
}

// park uses the spare room of a group that has all its rules. It temporarily grants there the rules that must move out
// of a full group, or that must exist before the full group's old rules can be revoked.
func (m *Move) park(g *Group) *Step {
	if len(m.missing(g)) > 0 || !m.Crowded() {
		return nil
	}
	_, old := m.sorted()
	var guests []record.Rule
	for _, other := range m.Groups {
		missing := m.missing(other)
		for _, rule := range missing {
			if !m.has(rule) && overlapsAny(RulesOf(old), rule) {
				guests = append(guests, rule)
			}
		}
		for _, existing := range other.unwanted() {
			if len(missing) > 0 && m.wants(existing.Rule) {
				guests = append(guests, existing.Rule)
			}
		}
	}
	return m.fill(g, record.Distinct(guests))
}

// cut is the last resort: it revokes one rule whose traffic a wanted rule will admit again, to make room for that rule.
func (m *Move) cut(g *Group) *Step {
	if !m.MayCut || len(m.missing(g)) == 0 || !m.Crowded() {
		return nil
	}
	staying, _ := m.sorted()
	for _, other := range m.Groups {
		staying = append(staying, m.missing(other)...)
	}
	spare := Revocable(g.unwanted(), staying, m.Needs)
	if len(spare) == 0 {
		return nil
	}
	return &Step{Group: g, Change: Change{Revoke: spare[:1]}, Cuts: true}
}
