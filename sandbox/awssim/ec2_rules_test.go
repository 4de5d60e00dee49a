package awssim_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

func modification(group, id string, source ec2types.SecurityGroupRuleRequest) *ec2.ModifySecurityGroupRulesInput {
	source.IpProtocol, source.FromPort, source.ToPort = new("tcp"), new(int32(80)), new(int32(80))
	return &ec2.ModifySecurityGroupRulesInput{
		GroupId:            &group,
		SecurityGroupRules: []ec2types.SecurityGroupRuleUpdate{{SecurityGroupRuleId: &id, SecurityGroupRule: &source}},
	}
}

func TestARuleIsModifiedInPlaceAndKeepsItsType(t *testing.T) {
	type source = ec2types.SecurityGroupRuleRequest
	w := plainWorld(t)
	sg := w.securityGroup()
	blocks := numbered(60, func(i int) string { return fmt.Sprintf("10.%d.0.0/16", i) })
	w.is(w.authorize(sg, allow("tcp", 80, blocks...)), ok)
	withBlock := func(block string) string {
		rules := w.rulesOf(sg)
		return rules[slices.IndexFunc(rules, func(r awssim.Rule) bool { return r.CIDR == block })].ID
	}
	id := withBlock(blocks[0])
	modify := func(id string, to source) string {
		return code(w.ec2.ModifySecurityGroupRules(ctx, modification(sg, id, to)))
	}
	w.is(modify(id, source{CidrIpv4: &blocks[1]}), "InvalidPermission.Duplicate")
	w.is(modify(id, source{CidrIpv6: new("::/0")}), "InvalidParameterValue")
	w.is(modify(id, source{ReferencedGroupId: &sg}), "InvalidParameterValue")
	w.is(modify("sgr-0", source{CidrIpv4: new("192.168.0.0/16")}), "InvalidSecurityGroupRuleId.NotFound")
	w.is(modify(id, source{CidrIpv4: new("192.168.0.0/16")}), ok)
	w.is([]any{withBlock("192.168.0.0/16"), len(w.rulesOf(sg))}, []any{id, 60})
}
