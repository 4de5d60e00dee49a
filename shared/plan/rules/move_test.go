package rules

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/record"
)

var lists = Weights{"pl-a": {IPv4: 3}, "pl-b": {IPv4: 5}}

// entries are what the lists hold, which the planner does not know.
var entries = map[string]string{"pl-a": "10.0.0.0/29", "pl-b": "10.0.0.4/30"}

type flow struct {
	port   int32
	client string
}

// admitted tries every port and client that the tests' rules tell apart.
func admitted(rules []record.Rule) map[flow]bool {
	flows := map[flow]bool{}
	for _, rule := range rules {
		peer := rule.Peer
		if isPrefixList(peer) {
			peer = entries[peer]
		}
		for port := rule.From; port <= rule.To; port++ {
			block, err := netip.ParsePrefix(peer)
			if err != nil {
				flows[flow{port, peer}] = true
			}
			for addr := block.Addr(); block.Contains(addr); addr = addr.Next() {
				flows[flow{port, addr.String()}] = true
			}
		}
	}
	return flows
}

func drawRules(random *rand.Rand, count int, withLists bool) (drawn []record.Rule) {
	for len(drawn) < count {
		host := []int{0, 0, 0, 0, 0, 1, 2, 4}[random.IntN(8)]
		block := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(random.IntN(16))}), 32-host)
		peer := block.Masked().String()
		if kind := random.IntN(12); kind == 0 {
			peer = fmt.Sprintf("fd00::%x/128", 1+random.IntN(8))
		} else if kind == 1 && withLists {
			peer = []string{"pl-a", "pl-b"}[random.IntN(2)]
		}
		drawn = record.Distinct(append(drawn, tcp(80+random.Int32N(3), peer)))
	}
	return drawn
}

func holding(id string, rules []record.Rule, limit int) *Group {
	group := &Group{ID: id, Limit: limit}
	for _, rule := range rules {
		group.Have = append(group.Have, Existing{Rule: rule, ID: id + rule.String(), Ours: true})
	}
	return group
}

func (m *Move) all() (rules []record.Rule) {
	for _, group := range m.Groups {
		rules = append(rules, RulesOf(group.Have)...)
	}
	return rules
}

// walk takes every step, as AWS would, and returns how many were cuts. Until the first, none may lose a flow to keep.
func walk(t *testing.T, m *Move, keep map[flow]bool) (cuts int) {
	t.Helper()
	for count := range 500 {
		step := m.Next()
		if step == nil {
			return cuts
		}
		var granted []Existing
		for _, rule := range step.Grant {
			if !m.wants(rule) || step.Group.has(rule) {
				t.Fatalf("%v is granted, and is unwanted or a duplicate", rule)
			}
			granted = append(granted, Existing{Rule: rule, ID: fmt.Sprint(count, rule), Ours: true})
		}
		if step.Group.Apply(granted, step.Revoke); m.used(step.Group).Max() > step.Group.Limit {
			t.Fatalf("%+v passes the quota", step)
		}
		if step.Cuts {
			cuts++
		}
		now := admitted(m.all())
		for f := range keep {
			if cuts == 0 && !now[f] {
				t.Fatalf("%+v cuts %v", step, f)
			}
		}
	}
	t.Fatal("the move does not end")
	return cuts
}

func both(before, after []record.Rule) map[flow]bool {
	common, later := map[flow]bool{}, admitted(after)
	for f := range admitted(before) {
		if later[f] {
			common[f] = true
		}
	}
	return common
}

func TestAnyEditOfClientRulesThatFitsGetsThere(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 3))
		quotas := config.Quotas{RulesPerSecurityGroup: 5, SecurityGroupsPerLoadBalancer: 2 + random.IntN(4)}
		most, withLists := MaxOwnGroups(quotas), seed%2 == 0
		draw := func() [][]record.Rule {
			groups, _ := Spread(drawRules(random, 1+random.IntN(6*most), withLists), lists, quotas)
			return groups
		}
		start, end := draw(), draw()
		random.Shuffle(len(start), func(i, j int) { start[i], start[j] = start[j], start[i] })
		m := &Move{Needs: slices.Concat(end...), Weights: lists}
		for i := range max(len(start), len(end)) {
			start, end = append(start, nil), append(end, nil)
			m.Groups = append(m.Groups, holding(fmt.Sprint("sg-", i), start[i], quotas.Rules()))
			m.Groups[i].Want = end[i]
		}
		keep := both(m.all(), m.Needs)
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			for walk(t, m, keep); m.Crowded() && len(m.Groups) < most; walk(t, m, keep) {
				m.Groups = append(m.Groups, holding(fmt.Sprint("sg-", len(m.Groups)), nil, quotas.Rules()))
			}
			m.MayCut = true
			full := lists.Of(m.Needs...).Max() == most*quotas.Rules()
			if cuts := walk(t, m, keep); cuts > 0 && !withLists && (most == 1 || !full) {
				t.Errorf("%d cuts from %v to %v", cuts, start, end)
			}
			if slices.ContainsFunc(m.Groups, func(g *Group) bool { return !g.Done() }) {
				t.Errorf("from %v to %v, it ends at %v", start, end, m.all())
			}
		})
	}
}

func TestAnyEditOfNodeRulesThatFitsGetsThereWithoutACut(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 4))
		group := holding("sg-nodes", nil, 8)
		var before []record.Rule
		for round := range 3 {
			claimed := drawRules(random, random.IntN(8), false)
			for range 1 + random.IntN(12) {
				claimed = append(claimed, tcp(100+random.Int32N(25), shared))
			}
			node := NodeGroup{SharedGroup: shared, Have: group.Have, Limit: group.Limit}
			admission := node.Admit([]Claim{{Paths: []Path{{Traffic: claimed}}}})
			group.Want = admission.Want
			m := &Move{Groups: []*Group{group}, Needs: admission.Needs}
			if walk(t, m, both(before, claimed)); !group.Done() || len(admission.Refused) > 0 {
				t.Fatalf("seed %d, round %d: wants %v, and ends at %v", seed, round, group.Want, m.all())
			}
			before = claimed
		}
	}
}

func TestARefusedPeerRevokesNothingThatItWouldReplace(t *testing.T) {
	group := holding("sg-1", []record.Rule{tcp(80, "10.0.0.0/28"), tcp(81, "10.0.0.0/28")}, 2)
	group.Want = []record.Rule{tcp(80, "pl-a")}
	m := &Move{Groups: []*Group{group}, Needs: group.Want, Refused: []string{"pl-a"}, MayCut: true}
	if walk(t, m, nil); !slices.Equal(m.all(), []record.Rule{tcp(80, "10.0.0.0/28")}) {
		t.Error(m.all())
	}
}
