package worker

import (
	"context"
	"maps"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/functions/runner"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/plan/rules"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
)

// Confirm checks that the security group rules which the record shows as granted exist in AWS. Other workers call it
// before they move traffic, since passing health checks do not prove every rule. If a rule is missing, it fails and,
// unless the read may be stale, asks for a repair.
func Confirm(ctx context.Context, pass *runner.Pass) error {
	expected, err := acknowledged(ctx, pass)
	if err != nil || len(expected) == 0 {
		return err
	}
	groups, err := pass.Cloud.SecurityGroups(ctx, cloud.Filter("group-id", expected.Groups()...))
	if err != nil {
		return err
	}
	have := record.RuleSet{}
	for _, group := range groups {
		have[*group.GroupId] = InboundRules(group)
	}
	// A deleted security group blocks no traffic, so its rules are not required.
	maps.DeleteFunc(expected, func(id string, _ []record.Rule) bool { return have[id] == nil })
	if have.Covers(expected) {
		return nil
	}
	if recent := pass.RecentOf(pass.Record, topology.SecurityGroups); len(recent) > 0 {
		return record.Unseen{WrittenAt: recent[len(recent)-1].At}
	}
	err = pass.Checkpoint(ctx, func(r *record.Record) {
		if work := r.Work[topology.SecurityGroups]; work.Current() {
			r.Repair(topology.SecurityGroups, pass.Now())
		}
	})
	if err != nil {
		return err
	}
	return record.Unseen{WrittenAt: pass.Now()}
}

// acknowledged is the rules that this worker has reported for the Service, on the nodes and on its own groups.
func acknowledged(ctx context.Context, pass *runner.Pass) (record.RuleSet, error) {
	r := pass.Record
	var vpcBlocks []string
	if rules.NeedsVPC(r.Rules.Granted) {
		ruleState, err := pass.Table.NodeRuleState(ctx)
		if err != nil {
			return nil, err
		}
		vpcBlocks = ruleState.Value.VPCBlocks
	}
	// Only rules that the Service still claims are expected: the others may have been revoked already.
	set := rules.Expand(granted(r.Claim(), record.NodeRuleState{Granted: r.Rules.Granted}), vpcBlocks)
	for _, group := range r.Resources.SecurityGroups {
		if group.HasRulesToKeep() && r.Rules.Ingress[group.ID] == events.Digest(group.Ingress) {
			set[group.ID] = group.Ingress
		}
	}
	return set, nil
}

// InboundRules lists the rules of a described group. The result is never nil.
func InboundRules(group types.SecurityGroup) []record.Rule {
	found := []record.Rule{}
	for _, permission := range group.IpPermissions {
		add := func(peer *string) {
			found = append(found, RuleOf(types.SecurityGroupRule{
				IpProtocol: permission.IpProtocol, FromPort: permission.FromPort, ToPort: permission.ToPort,
			}))
			found[len(found)-1].Peer = aws.ToString(peer)
		}
		for _, block := range permission.IpRanges {
			add(block.CidrIp)
		}
		for _, block := range permission.Ipv6Ranges {
			add(block.CidrIpv6)
		}
		for _, list := range permission.PrefixListIds {
			add(list.PrefixListId)
		}
		for _, pair := range permission.UserIdGroupPairs {
			add(pair.GroupId)
		}
	}
	return found
}
