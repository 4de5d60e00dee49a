package securitygroups

import (
	"cmp"
	"context"
	"slices"
	"time"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/cloud"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/plan/rules"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/runner"
	"nlbsync.dev/nlbsync/shared/topology"
)

// surveyLife is half of the least time that a new target takes to turn healthy. After
// it, one that was claimed since the survey may be about to serve through a rule that looks unused.
const surveyLife = 5 * time.Second

// survey is the node rules that all claims add up to, and those that exist.
type survey struct {
	records   []*runner.RecordItem
	want      record.RuleSet
	have      map[string][]rules.Existing
	vpcBlocks []string
	takenAt   time.Time
	// claims include record.AnyGroup, and want does not.
	claims record.RuleSet
}

// claimsOf adds the claims up, and reads the VPC's blocks once one needs them.
func (s *survey) claimsOf(ctx context.Context, editor *editor, records []*runner.RecordItem) (claims record.RuleSet, err error) {
	claims = record.RuleSet{}
	for _, item := range records {
		for group, claimed := range item.Value.Reliance() {
			claims[group] = append(claims[group], claimed...)
		}
	}
	if s.vpcBlocks == nil && rules.NeedsVPC(claims) {
		s.vpcBlocks, err = editor.Cloud.VPCBlocks(ctx, editor.Config.VPC)
	}
	return rules.Expand(claims, s.vpcBlocks), err
}

func nodeEditor(stack runner.Stack, recent record.Recent) *editor {
	return &editor{Stack: stack, owner: stack.Owner(""), role: names.RoleNodeRule, recent: &recent}
}

// takeSurvey also looks at the known groups or, if thorough, at every group that has a rule of ours.
func takeSurvey(ctx context.Context, editor *editor, known []string, thorough bool) (found survey, err error) {
	found.takenAt = editor.Now()
	if found.records, err = editor.Table.Records(ctx); err != nil {
		return found, err
	}
	if found.claims, err = found.claimsOf(ctx, editor, found.records); err != nil {
		return found, err
	}
	found.want = record.RuleSet{}
	for _, group := range known {
		found.want[group] = nil
	}
	for _, write := range *editor.recent {
		found.want[write.Subject] = nil
	}
	if thorough {
		ours, err := editor.read(ctx, cloud.Filter("tag:"+names.TagCluster, editor.Config.Cluster), cloud.Filter("tag:"+names.TagRole, names.RoleNodeRule))
		if err != nil {
			return found, err
		}
		for group, existing := range ours {
			if slices.ContainsFunc(existing, func(e rules.Existing) bool { return e.Ours }) {
				found.want[group] = nil
			}
		}
	}
	for group, claimed := range found.claims {
		found.want[group] = rules.Cover(claimed, editor.Config.SharedSecurityGroup)
	}
	delete(found.want, record.AnyGroup)
	found.have, err = editor.read(ctx, cloud.Filter("group-id", found.want.Groups()...))
	for _, group := range found.want.Groups() {
		err = cmp.Or(err, editor.checkRead(group, found.have[group]))
	}
	return found, err
}

// needs is the traffic that a group must go on admitting. While that is not known, it is all that the unwanted rules admit.
func (s *survey) needs(group string, unwanted []rules.Existing, mayNarrow bool) []record.Rule {
	if !mayNarrow {
		return rulesOf(unwanted)
	}
	return slices.Concat(s.claims[group], s.claims[record.AnyGroup])
}

// byService orders a group's wanted rules one Service after the other, those that lack the fewest
// first. At the quota, the room then goes to Services that it makes whole.
func (s *survey) byService(group string) []record.Rule {
	missing := rules.Diff(s.want[group], s.have[group]).Grant
	if len(missing) < 2 {
		return s.want[group]
	}
	var lacks [][]record.Rule
	for _, item := range s.records {
		needs := rules.Expand(item.Value.Claim(), s.vpcBlocks)[group]
		lacks = append(lacks, slices.DeleteFunc(slices.Clone(missing), func(rule record.Rule) bool { return !slices.ContainsFunc(needs, rule.Covers) }))
	}
	slices.SortStableFunc(lacks, func(a, b []record.Rule) int { return cmp.Compare(len(a), len(b)) })
	seen := map[record.Rule]bool{}
	return slices.DeleteFunc(slices.Concat(append(lacks, s.want[group])...), func(rule record.Rule) bool {
		repeated := seen[rule]
		seen[rule] = true
		return repeated
	})
}

// mayNarrow is false while some Service's needs are unknown, as in a rebuilt table.
func (s *survey) mayNarrow(binding record.Binding) bool {
	return binding.Accounted && s.unaccounted() == ""
}

func (s *survey) unaccounted() events.Key {
	for _, item := range s.records {
		if item.Value.Evidence.Unaccounted && item.Value.Service != nil {
			return item.Value.Key
		}
	}
	return ""
}

// addLateClaims only adds, since the table may have been emptied meanwhile.
func (s *survey) addLateClaims(ctx context.Context, editor *editor) error {
	s.takenAt = editor.Now()
	records, err := editor.Table.Records(ctx)
	if err != nil {
		return err
	}
	late, err := s.claimsOf(ctx, editor, records)
	for group, claimed := range late {
		s.claims[group] = record.Distinct(slices.Concat(s.claims[group], claimed))
	}
	return err
}

// CheckNodeRules describes how the rules on node and pod groups differ from all claims.
// It also reports whether work that is under way, or too recent to show, may explain that.
func CheckNodeRules(ctx context.Context, stack runner.Stack) (differences []string, underWay bool, err error) {
	item, err := stack.Table.Ledger(ctx)
	if err != nil {
		return nil, false, err
	}
	recent := item.Value.Recent.Since(stack.FreshUntil())
	found, err := takeSurvey(ctx, nodeEditor(stack, nil), nil, true)
	if err != nil {
		return nil, false, err
	}
	underWay = len(recent) > 0 || slices.ContainsFunc(found.records, func(item *runner.RecordItem) bool {
		r := item.Value
		return (!r.Work[topology.SecurityGroups].Current() || r.Rules.Awaited != "") && !r.Controls().Paused
	})
	for _, group := range found.want.Groups() {
		change := rules.Diff(found.want[group], found.have[group])
		change.Revoke = rules.Spare(change.Revoke, found.want[group], found.needs(group, change.Revoke, found.mayNarrow(stack.Binding)))
		differences = append(differences, Describe(group, change)...)
	}
	return differences, underWay, nil
}
