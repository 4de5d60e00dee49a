package securitygroups

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"nlbsync.dev/nlbsync/shared/cloud"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/plan/rules"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/runner"
)

// editor reads and writes the rules of one owner. A rule is ours only by its tags.
type editor struct {
	runner.Stack
	owner  names.Owner
	role   string
	did    []string
	recent *record.Recent
}

func (e *editor) read(ctx context.Context, filters ...types.Filter) (map[string][]rules.Existing, error) {
	described, err := e.Cloud.Rules(ctx, filters...)
	return e.sort(described), err
}

// ruleExists is the value, in recent writes, of a rule or a rule's ID that a group has.
const ruleExists = "in"

// checkRead fails if the rules that were read are older than a recent write to the group.
func (e *editor) checkRead(group string, have []rules.Existing) error {
	seen := map[string]string{}
	for _, existing := range have {
		seen[existing.String()], seen[existing.ID] = ruleExists, ruleExists
	}
	return e.recent.Compare(group, seen)
}

func (e *editor) note(group string, change rules.Change) {
	values := map[string]string{}
	for _, rule := range change.Grant {
		values[rule.String()] = ruleExists
	}
	for _, existing := range change.Revoke {
		values[existing.String()], values[existing.ID] = "", ""
	}
	e.recent.Note(group, values, e.Now())
}

// sort returns the inbound rules by group.
func (e *editor) sort(described []types.SecurityGroupRule) map[string][]rules.Existing {
	byGroup := map[string][]rules.Existing{}
	for _, found := range described {
		if !aws.ToBool(found.IsEgress) {
			rule := RuleOf(found)
			byGroup[*found.GroupId] = append(byGroup[*found.GroupId], rules.Existing{Rule: rule, ID: *found.SecurityGroupRuleId, Ours: e.owns(rule, cloud.TagMap(found.Tags))})
		}
	}
	return byGroup
}

// owns does without the cluster's UID where something else ties the rule to this
// stack, since rules keep a former cluster's UID: it is on a group of ours, or admits the shared one.
func (e *editor) owns(rule record.Rule, tags map[string]string) bool {
	tied := e.role == "" || rule.Peer == e.Config.SharedSecurityGroup
	return tags[names.TagRole] == e.role && (e.owner.Owns(tags) || tied && e.owner.IsNamed(tags))
}

// RuleOf returns the identity of a described rule.
func RuleOf(found types.SecurityGroupRule) record.Rule {
	rule := record.Rule{Protocol: aws.ToString(found.IpProtocol), From: aws.ToInt32(found.FromPort), To: aws.ToInt32(found.ToPort)}
	if rule.Protocol == "58" {
		rule.Protocol = "icmpv6"
	}
	rule.Peer = cmp.Or(aws.ToString(found.CidrIpv4), aws.ToString(found.CidrIpv6), aws.ToString(found.PrefixListId))
	if found.ReferencedGroupInfo != nil {
		rule.Peer = aws.ToString(found.ReferencedGroupInfo.GroupId)
	}
	return rule
}

// Describe puts a change in words, one rule at a time.
func Describe(group string, change rules.Change) (lines []string) {
	for _, rule := range change.Grant {
		lines = append(lines, "admit "+rule.String()+" on "+group)
	}
	for _, existing := range change.Revoke {
		lines = append(lines, "stop admitting "+existing.String()+" on "+group)
	}
	return lines
}

// edit is the work on one security group.
type edit struct {
	group string
	want  []record.Rule
	rules.Change
	missing []record.Rule
	// refusal is AWS's reason, if some rules are missing or could not be revoked.
	refusal error
}

// widen grants what the group lacks.
func (e *editor) widen(ctx context.Context, group string, want []record.Rule, have []rules.Existing) (work *edit, err error) {
	work = &edit{group: group, want: want, Change: rules.Diff(want, have)}
	work.missing, work.refusal, err = e.grant(ctx, group, work.Grant)
	return work, err
}

// narrow revokes what is no longer wanted, except where the needs would then go unmet.
func (e *editor) narrow(ctx context.Context, work *edit, needs []record.Rule) (err error) {
	for err == nil {
		spare := rules.Spare(work.Revoke, work.granted(), needs)
		if len(spare) == 0 {
			break
		}
		if err = e.revoke(ctx, work.group, spare); cloud.KindOf(err) == cloud.Refused {
			work.refusal = err
			return nil
		} else if err == nil {
			work.Revoke = slices.DeleteFunc(work.Revoke, func(existing rules.Existing) bool { return slices.Contains(spare, existing) })
			// That may have made room under the quota, and the grant may free more.
			work.missing, work.refusal, err = e.grant(ctx, work.group, work.missing)
		}
	}
	return err
}

func (work *edit) granted() []record.Rule {
	return slices.DeleteFunc(slices.Clone(work.want), func(rule record.Rule) bool { return slices.Contains(work.missing, rule) })
}

// held is the rules that the group now has for us.
func (work *edit) held() []record.Rule { return append(work.granted(), rulesOf(work.Revoke)...) }

func rulesOf(existing []rules.Existing) (list []record.Rule) {
	for _, each := range existing {
		list = append(list, each.Rule)
	}
	return list
}

// grant tries all rules in one call. If AWS objects, which may leave the call half
// applied, it tries them singly, so that one rule never blocks the rest.
func (e *editor) grant(ctx context.Context, group string, wanted []record.Rule) (missing []record.Rule, refusal, err error) {
	if len(wanted) == 0 {
		return nil, nil, nil
	}
	tags := e.owner.Tags()
	if e.role != "" {
		tags[names.TagRole] = e.role
	}
	input := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, TagSpecifications: cloud.EC2TagSpecs(types.ResourceTypeSecurityGroupRule, tags)}
	for _, rule := range wanted {
		input.IpPermissions = append(input.IpPermissions, permission(rule, "nlbsync "+cmp.Or(string(e.owner.Service), e.owner.Cluster)))
	}
	err = cloud.Send(ctx, e.Cloud.EC2.AuthorizeSecurityGroupIngress, input)
	switch kind := cloud.KindOf(err); {
	case err == nil:
		e.did = append(e.did, Describe(group, rules.Change{Grant: wanted})...)
		e.note(group, rules.Change{Grant: wanted})
		return nil, nil, nil
	case kind != cloud.Refused && kind != cloud.Duplicate:
		return wanted, nil, err
	case len(wanted) == 1 && kind == cloud.Duplicate:
		e.note(group, rules.Change{Grant: wanted})
		return nil, nil, nil
	case len(wanted) == 1:
		return wanted, err, nil
	}
	if missing, refusal, err = e.grantSingly(ctx, group, wanted); err != nil {
		cloud.MeterOf(ctx).Unanswered = true // which of the rest the first call left is unknown
	}
	return missing, refusal, err
}

func (e *editor) grantSingly(ctx context.Context, group string, wanted []record.Rule) (missing []record.Rule, refusal, err error) {
	// The shared group's rules serve the most Services, so they get the room that is left.
	isShared := func(rule record.Rule) bool { return rule.Peer == e.Config.SharedSecurityGroup }
	ordered := slices.Concat(slices.DeleteFunc(slices.Clone(wanted), func(r record.Rule) bool { return !isShared(r) }), slices.DeleteFunc(slices.Clone(wanted), isShared))
	for i, rule := range ordered {
		// A peer that AWS refuses on one port is refused on all.
		if slices.ContainsFunc(missing, func(r record.Rule) bool { return r.Peer == rule.Peer }) {
			missing = append(missing, rule)
			continue
		}
		_, refused, err := e.grant(ctx, group, []record.Rule{rule})
		if err != nil || cloud.Code(refused) == "RulesPerSecurityGroupLimitExceeded" {
			return append(missing, ordered[i:]...), refused, err
		}
		if refused != nil {
			missing, refusal = append(missing, rule), refused
		}
	}
	return missing, refusal, nil
}

func permission(rule record.Rule, description string) types.IpPermission {
	permission := types.IpPermission{IpProtocol: &rule.Protocol, FromPort: &rule.From, ToPort: &rule.To}
	switch {
	case strings.HasPrefix(rule.Peer, "sg-"):
		permission.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &rule.Peer, Description: &description}}
	case strings.HasPrefix(rule.Peer, "pl-"):
		permission.PrefixListIds = []types.PrefixListId{{PrefixListId: &rule.Peer, Description: &description}}
	case strings.Contains(rule.Peer, ":"):
		permission.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: &rule.Peer, Description: &description}}
	default:
		permission.IpRanges = []types.IpRange{{CidrIp: &rule.Peer, Description: &description}}
	}
	return permission
}

// revoke goes by rule ID, which cannot match anyone else's rule.
func (e *editor) revoke(ctx context.Context, group string, unwanted []rules.Existing) error {
	if len(unwanted) == 0 {
		return nil
	}
	input := &ec2.RevokeSecurityGroupIngressInput{GroupId: &group}
	for _, existing := range unwanted {
		input.SecurityGroupRuleIds = append(input.SecurityGroupRuleIds, existing.ID)
	}
	if err := cloud.Send(ctx, e.Cloud.EC2.RevokeSecurityGroupIngress, input); err != nil {
		return err
	}
	e.did = append(e.did, Describe(group, rules.Change{Revoke: unwanted})...)
	e.note(group, rules.Change{Revoke: unwanted})
	return nil
}
