// Package rules plans security group rules. It is pure.
package rules

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"nlbsync.dev/nlbsync/shared/record"
)

// MaxRanges bounds the rules that admit the shared group, per protocol and
// security group. Twice that for each protocol, as during a change, is within the quota of 60.
const MaxRanges = 10

// Existing is an inbound rule that AWS has.
type Existing struct {
	record.Rule
	ID   string
	Ours bool
}

// Change is the plan for one security group: grant first, then revoke.
type Change struct {
	Grant  []record.Rule
	Revoke []Existing
}

// Diff never revokes another's rule, and accepts one in place of ours if it is the same.
func Diff(want []record.Rule, have []Existing) Change {
	var change Change
	for _, rule := range want {
		if !slices.ContainsFunc(have, func(e Existing) bool { return e.Rule == rule }) {
			change.Grant = append(change.Grant, rule)
		}
	}
	for _, existing := range have {
		if existing.Ours && !slices.Contains(want, existing.Rule) {
			change.Revoke = append(change.Revoke, existing)
		}
	}
	slices.SortFunc(change.Revoke, func(a, b Existing) int { return cmp.Compare(a.ID, b.ID) })
	return change
}

// Spare returns the unwanted rules that can go: all but those that carry some traffic that is needed and
// that no other rule admits. So a failed grant revokes nothing in use, and still makes room under the quota.
func Spare(unwanted []Existing, staying, needs []record.Rule) (spare []Existing) {
	unmet := slices.DeleteFunc(slices.Clone(needs), func(need record.Rule) bool {
		return slices.ContainsFunc(staying, func(rule record.Rule) bool { return rule.Covers(need) })
	})
	// Narrow rules go first, so that few are left.
	left := slices.SortedStableFunc(slices.Values(unwanted), func(a, b Existing) int { return cmp.Compare(a.To-a.From, b.To-b.From) })
	for _, candidate := range slices.Clone(left) {
		others := slices.DeleteFunc(slices.Clone(left), func(e Existing) bool { return e == candidate })
		if !slices.ContainsFunc(unmet, func(need record.Rule) bool {
			return overlap(candidate.Rule, need) && !slices.ContainsFunc(others, func(e Existing) bool { return e.Covers(need) })
		}) {
			spare, left = append(spare, candidate), others
		}
	}
	return spare
}

func overlap(a, b record.Rule) bool {
	if a.Protocol != b.Protocol && a.Protocol != "-1" || a.Protocol != "-1" && (a.To < b.From || b.To < a.From) {
		return false
	}
	first, err := netip.ParsePrefix(a.Peer)
	second, secondErr := netip.ParsePrefix(b.Peer)
	// What a group or a prefix list holds is unknown.
	return err != nil || secondErr != nil || first.Overlaps(second)
}

// Expand replaces the peers that stand for the VPC with its blocks.
func Expand(claim record.RuleSet, vpcBlocks []string) record.RuleSet {
	expanded := record.RuleSet{}
	for group, rules := range claim {
		for _, rule := range rules {
			if !isVPC(rule) {
				expanded[group] = append(expanded[group], rule)
				continue
			}
			wantsIPv6 := rule.Peer == record.PeerVPC6
			for _, block := range vpcBlocks {
				if strings.Contains(block, ":") == wantsIPv6 {
					rule.Peer = block
					expanded[group] = append(expanded[group], rule)
				}
			}
		}
	}
	return expanded
}

// NeedsVPC reports whether Expand needs the VPC's blocks.
func NeedsVPC(claim record.RuleSet) bool {
	for _, rules := range claim {
		if slices.ContainsFunc(rules, isVPC) {
			return true
		}
	}
	return false
}

func isVPC(rule record.Rule) bool {
	return rule.Peer == record.PeerVPC4 || rule.Peer == record.PeerVPC6
}

// Cover returns the rules that serve all claims on one security group. It depends
// on the set of claims alone. Ports opened to the shared group, which only our
// NLBs carry, are joined across the narrowest gaps until MaxRanges are left. Ports
// opened to anyone else stay exact: a gap would expose whatever listens in it.
func Cover(claims []record.Rule, sharedGroup string) []record.Rule {
	var cover []record.Rule
	sorted := record.Distinct(claims)
	for len(sorted) > 0 {
		first := sorted[0]
		count := slices.IndexFunc(sorted, func(r record.Rule) bool { return r.Peer != first.Peer || r.Protocol != first.Protocol })
		if count < 0 {
			count = len(sorted)
		}
		run := sorted[:count]
		if first.Peer == sharedGroup {
			run = join(run)
		}
		cover, sorted = append(cover, run...), sorted[count:]
	}
	return slices.DeleteFunc(slices.Clone(cover), func(rule record.Rule) bool {
		return slices.ContainsFunc(cover, func(wider record.Rule) bool { return wider != rule && wider.Covers(rule) })
	})
}

// join keeps the widest gaps between sorted single-port rules and closes the rest.
func join(run []record.Rule) []record.Rule {
	if len(run) <= MaxRanges {
		return run
	}
	gap := func(i int) int32 { return run[i].From - run[i-1].To }
	starts := make([]int, len(run)-1)
	for i := range starts {
		starts[i] = i + 1
	}
	slices.SortStableFunc(starts, func(a, b int) int { return cmp.Compare(gap(b), gap(a)) })
	starts = append(starts[:MaxRanges-1], 0, len(run))
	slices.Sort(starts)
	joined := make([]record.Rule, MaxRanges)
	for i := range joined {
		joined[i] = run[starts[i]]
		joined[i].To = run[starts[i+1]-1].To
	}
	return joined
}
