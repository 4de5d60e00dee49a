package awssim

import (
	"net/netip"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// Supposition is what the account has lost, and a caller may still believe in.
type Supposition struct {
	// Rules are inbound rules, by security group ID.
	Rules map[string][]Rule
	// Targets count as registered, running and past their first checks.
	Targets []Path
}

// Suppose runs look against the account as it would be with those rules and targets.
// Look may call Paths, Share and Snapshot. Nothing else may use the simulator meanwhile.
func (s *Sim) Suppose(supposed Supposition, look func()) {
	var undo []func()
	s.locked(func() {
		for id, rules := range supposed.Rules {
			if g := s.securityGroups.items[id]; g != nil {
				undo = append(undo, s.supposeRules(g, rules))
			}
		}
		for _, path := range supposed.Targets {
			if g := s.targetGroups[path.TargetGroupARN]; g != nil {
				undo = append(undo, s.supposeTarget(g, path))
			}
		}
	})
	defer s.locked(func() {
		for i := len(undo) - 1; i >= 0; i-- {
			undo[i]()
		}
	})
	look()
}

func (s *Sim) supposeRules(g *securityGroup, rules []Rule) (undo func()) {
	actual := g.rules
	g.rules = append([]*rule(nil), actual...)
	for _, r := range rules {
		cidr, _ := netip.ParsePrefix(r.CIDR)
		g.rules = append(g.rules, &rule{group: g, permission: permission{
			protocol: r.Protocol, from: r.FromPort, to: r.ToPort,
			cidr: cidr, prefixList: s.prefixLists.items[r.PrefixListID], groupID: r.SourceGroupID,
		}})
	}
	return func() { g.rules = actual }
}

func (s *Sim) supposeTarget(g *targetGroup, path Path) (undo func()) {
	t, err := g.parseTarget(elbtypes.TargetDescription{Id: &path.TargetID, Port: &path.TargetPort})
	if err != nil {
		return func() {}
	}
	if known := s.instances.items[t.id]; known != nil {
		revived := *known
		revived.state, revived.runningSince = running, time.Time{}
		t.instance, t.zone = &revived, known.subnet.zone.id
	} else if !t.address.IsValid() || s.locateAddress(g, t) != nil {
		return func() {}
	}
	actual := g.targets[t.targetKey]
	g.targets[t.targetKey] = t
	return func() {
		if g.targets[t.targetKey] = actual; actual == nil {
			delete(g.targets, t.targetKey)
		}
	}
}
