package awssim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

const duplicateRule, tooManyRules = "InvalidPermission.Duplicate", "RulesPerSecurityGroupLimitExceeded"

func described(p ec2types.IpPermission, description string) ec2types.IpPermission {
	p.IpRanges[0].Description = &description
	return p
}

func TestRuleIdentityIgnoresDescriptionHostBitsAndProtocolSpelling(t *testing.T) {
	w := plainWorld(t)
	sg := w.securityGroup()
	w.is(w.authorize(sg, allow("tcp", 80, "10.1.2.3/16")), ok)
	w.is(w.rulesOf(sg)[0].CIDR, "10.1.0.0/16")
	w.is(w.authorize(sg, described(allow("tcp", 80, "10.1.0.0/16"), "other")), duplicateRule)
	w.is(w.authorize(sg, allow("6", 80, "10.1.9.9/16")), duplicateRule)
	w.is(w.authorize(sg, allow("tcp", 81, "10.1.0.0/16"), allow("tcp", 81, "10.1.0.1/16")), badValue)
	w.is(code(w.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: &sg, IpProtocol: new("tcp"), FromPort: new(int32(80)), ToPort: new(int32(80)), CidrIp: new("10.1.0.0/16"),
	})), duplicateRule)
}

func TestMalformedRules(t *testing.T) {
	w := plainWorld(t)
	anywhere := []ec2types.IpRange{{CidrIp: new("0.0.0.0/0")}}
	for name, c := range map[string]struct {
		rule ec2types.IpPermission
		want string
	}{
		"path MTU discovery": {ec2types.IpPermission{
			IpProtocol: new("icmp"), FromPort: new(int32(3)), ToPort: new(int32(4)), IpRanges: anywhere,
		}, ok},
		"ICMP without a type":     {ec2types.IpPermission{IpProtocol: new("icmp"), IpRanges: anywhere}, badValue},
		"TCP without ports":       {ec2types.IpPermission{IpProtocol: new("tcp"), IpRanges: anywhere}, badValue},
		"port out of range":       {allow("tcp", 65536, "0.0.0.0/0"), badValue},
		"unknown protocol":        {allow("tls", 443, "0.0.0.0/0"), badValue},
		"address without a mask":  {allow("tcp", 80, "10.0.0.1"), badValue},
		"no source":               {allow("tcp", 80), "MissingParameter"},
		"absent group":            {allow("tcp", 80, "sg-0"), "InvalidGroup.NotFound"},
		"absent prefix list":      {allow("tcp", 80, "pl-0"), "InvalidPrefixListID.NotFound"},
		"description punctuation": {described(allow("tcp", 1, "0.0.0.0/0"), "a ._-:/()#,@[]+=&;{}!$*"), ok},
		"description with quote":  {described(allow("tcp", 2, "0.0.0.0/0"), "it's"), badValue},
		"long description":        {described(allow("tcp", 3, "0.0.0.0/0"), strings.Repeat("a", 256)), badValue},
	} {
		if got := w.authorize(w.NodeSecurityGroup, c.rule); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOneUnmatchedRuleFailsAWholeRevoke(t *testing.T) {
	w := plainWorld(t)
	sg := w.securityGroup()
	w.is(w.authorize(sg, allow("tcp", 80, "10.1.0.0/16")), ok)
	w.is(w.revoke(sg, allow("tcp", 80, "10.1.0.0/16", "10.2.0.0/16")), "InvalidPermission.NotFound")
	id := w.rulesOf(sg)[0].ID
	for group, ids := range map[string][]string{sg: {id, "sgr-0"}, w.NodeSecurityGroup: {id}} {
		w.is(
			code(w.ec2.RevokeSecurityGroupIngress(ctx,
				&ec2.RevokeSecurityGroupIngressInput{GroupId: &group, SecurityGroupRuleIds: ids})),
			"InvalidSecurityGroupRuleId.NotFound")
	}
	w.is(len(w.rulesOf(sg)), 1)
}

func TestSixtyRulesPerFamily(t *testing.T) {
	w := plainWorld(t)
	sg := w.securityGroup()
	w.is(w.authorize(sg, allow("tcp", 80, numbered(60, func(i int) string { return fmt.Sprintf("10.%d.0.0/16", i) })...)),
		ok)
	w.is(w.authorize(sg, allow("tcp", 81, "10.0.0.0/8")), tooManyRules)
	w.is(w.authorize(sg, allow("tcp", 81, w.NodeSecurityGroup)), tooManyRules)
	w.is(w.authorize(sg, allow("tcp", 81, "::/0")), ok)
}

func TestPrefixListsCountAsTheirSize(t *testing.T) {
	w := plainWorld(t)
	sg := w.securityGroup()
	list := must(w.ec2.CreateManagedPrefixList(ctx, &ec2.CreateManagedPrefixListInput{
		PrefixListName: new("office"), AddressFamily: new("IPv4"), MaxEntries: new(int32(4)),
	}))
	w.is(w.authorize(sg,
		allow("tcp", 80, awssim.CloudFrontPrefixList, *list.PrefixList.PrefixListId, w.NodeSecurityGroup)), ok)
	w.is(w.authorize(sg, allow("tcp", 80, "10.0.0.0/8")), tooManyRules)
}

func TestRulesAreTaggedFoundAndRevokedByID(t *testing.T) {
	w := plainWorld(t)
	sg := w.securityGroup()
	find := func(filters []ec2types.Filter) []ec2types.SecurityGroupRule {
		return must(
			w.ec2.DescribeSecurityGroupRules(ctx, &ec2.DescribeSecurityGroupRulesInput{Filters: filters})).SecurityGroupRules
	}
	egress := find(filter("group-id", sg))
	w.is([]any{len(egress), *egress[0].IsEgress}, []any{2, true})
	id := must(w.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: &sg, IpPermissions: []ec2types.IpPermission{allow("tcp", 80, "::/0")}, TagSpecifications: tagged(
			"security-group-rule", "owner", "us"),
	})).SecurityGroupRules[0].SecurityGroupRuleId
	w.is(find(filter("tag:owner", "us"))[0].SecurityGroupRuleId, id)
	must(w.ec2.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{
		GroupId: &sg, SecurityGroupRuleIds: []string{*id},
	}))
	w.is(len(find(filter("tag-key", "owner"))), 0)
}

func TestSecurityGroupNames(t *testing.T) {
	w := plainWorld(t)
	for _, c := range [][2]string{{"web", ok}, {"web", "InvalidGroup.Duplicate"}, {"WEB", "InvalidGroup.Duplicate"},
		{"sg-web", badValue}, {"wéb", badValue}} {
		w.is([2]string{c[0], code(w.createSecurityGroup(c[0]))}, c)
	}
}

func TestAttachedOrReferencedGroupCannotBeDeleted(t *testing.T) {
	w := plainWorld(t)
	sg := w.securityGroup()
	node := w.sim.LaunchInstance(w.Zones[0].PrivateSubnet, sg)
	w.is(w.deleteSecurityGroup(sg), "DependencyViolation")
	attach := func(groups ...string) string {
		return code(w.ec2.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{
			InstanceId: &node.ID, Groups: groups,
		}))
	}
	w.is(attach(numbered(6, func(int) string { return w.securityGroup() })...), "SecurityGroupsPerInterfaceLimitExceeded")
	w.is(attach(w.NodeSecurityGroup), ok)
	w.is([]string{w.authorize(sg, allow("tcp", 1, sg)), w.authorize(w.NodeSecurityGroup, allow("tcp", 1, sg),
		allow("tcp", 2, sg))}, []string{ok, ok})
	for _, port := range []int32{1, 2} {
		w.is(w.deleteSecurityGroup(sg), "DependencyViolation")
		w.is(w.revoke(w.NodeSecurityGroup, allow("tcp", port, sg)), ok)
	}
	w.is([]string{w.deleteSecurityGroup(sg), w.deleteSecurityGroup(sg)}, []string{ok, "InvalidGroup.NotFound"})
}

func TestFilters(t *testing.T) {
	w := plainWorld(t)
	subnets := func(filters ...[]ec2types.Filter) (*ec2.DescribeSubnetsOutput, error) {
		return w.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: slices.Concat(filters...)})
	}
	count := func(filters ...[]ec2types.Filter) int { return len(must(subnets(filters...)).Subnets) }
	w.is(count(filter("vpc-id", w.VPCID), filter("tag:kubernetes.io/role/elb", "", "1")), 3)
	w.is(count(filter("tag-key", "kubernetes.io/cluster/*"), filter("availability-zone", "us-east-1a", "us-east-1b")), 4)
	w.is(count(filter("tag:Name", "demo-p*-us-east-1?")), 6)
	w.is(count(filter("tag:Name", `demo-\*`)), 0)
	w.is(count(filter("subnet-id", w.Zones[0].PublicSubnet, "subnet-0")), 1)
	w.is(code(subnets(filter("colour", "red"))), badValue)
	values := numbered(201, func(i int) string { return fmt.Sprint(i) })
	w.is(count(filter("subnet-id", values[1:]...)), 0)
	w.is(code(subnets(filter("subnet-id", values...))), "FilterLimitExceeded")
	w.is(code(subnets(filter("tag:Name", strings.Repeat("a", 256)))), "FilterLimitExceeded")
}

func TestEC2Tags(t *testing.T) {
	w := plainWorld(t)
	ids := []string{w.SharedSecurityGroup}
	create := func(tags ...ec2types.Tag) string {
		return code(w.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: ids, Tags: tags}))
	}
	left := func(deleted ...ec2types.Tag) int {
		must(w.ec2.DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: ids, Tags: deleted}))
		return len(
			must(w.ec2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{GroupIds: ids})).SecurityGroups[0].Tags)
	}
	many := numbered(50, func(i int) ec2types.Tag { return ec2types.Tag{Key: new(fmt.Sprint(i)), Value: new("a,b")} })
	w.is([]string{create(many...), create(many[:49]...), create(ec2types.Tag{Key: new("aws:x")})}, []string{
		"TagLimitExceeded", ok, badValue,
	})
	w.is([]int{left(ec2types.Tag{Key: new("0"), Value: new("")}), left(ec2types.Tag{Key: new("0")}), left()}, []int{
		50, 49, 0,
	})
}

func TestVPCBlocksAndSubnets(t *testing.T) {
	w := plainWorld(t)
	associate := func(cidr string) (*ec2.AssociateVpcCidrBlockOutput, error) {
		return w.ec2.AssociateVpcCidrBlock(ctx, &ec2.AssociateVpcCidrBlockInput{VpcId: &w.VPCID, CidrBlock: &cidr})
	}
	w.is(code(associate("10.0.1.0/24")), "CidrConflict")
	block := must(associate("10.1.0.0/16")).CidrBlockAssociation.AssociationId
	for _, c := range [][2]string{{"10.1.0.0/24", ok}, {"10.1.0.0/25", "InvalidSubnet.Conflict"}, {"10.2.0.0/24",
		"InvalidSubnet.Range"}, {"10.1.1.0/29", "InvalidSubnet.Range"}} {
		w.is([2]string{c[0], code(w.ec2.CreateSubnet(ctx, &ec2.CreateSubnetInput{VpcId: &w.VPCID, CidrBlock: &c[0]}))}, c)
	}
	w.is(code(w.ec2.DisassociateVpcCidrBlock(ctx, &ec2.DisassociateVpcCidrBlockInput{AssociationId: block})),
		"InvalidCidrBlock.InUse")
}

func TestOnlyPublicSubnetsRouteToAnInternetGateway(t *testing.T) {
	w := plainWorld(t)
	for subnet, want := range map[string]bool{w.Zones[1].PublicSubnet: true, w.Zones[1].PrivateSubnet: false} {
		table := must(w.ec2.DescribeRouteTables(ctx,
			&ec2.DescribeRouteTablesInput{Filters: filter("association.subnet-id", subnet)})).RouteTables[0]
		w.is(slices.ContainsFunc(table.Routes, func(r ec2types.Route) bool {
			return r.GatewayId != nil && strings.HasPrefix(*r.GatewayId, "igw-")
		}), want)
	}
}

func TestPodAddressesFillASubnetAndAreReused(t *testing.T) {
	w := plainWorld(t)
	node := w.sim.LaunchInstance(*w.subnet("10.0.200.0/28", "us-east-1a"))
	owners := func(address string) int {
		return len(must(w.ec2.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{
			Filters: slices.Concat(filter("addresses.private-ip-address", address), filter("attachment.instance-id", node.ID)),
		})).NetworkInterfaces)
	}
	pods := numbered(10, func(int) string { return must(w.sim.AssignPodAddress(node.ID, false)) })
	w.is([]string{node.PrivateIP, pods[9]}, []string{"10.0.200.4", "10.0.200.14"})
	w.is(code(w.sim.AssignPodAddress(node.ID, false)), "InsufficientFreeAddressesInSubnet")
	w.sim.ReleasePodAddress(pods[3])
	w.is([]int{owners(pods[2]), owners(pods[3])}, []int{1, 0})
	w.is(must(w.sim.AssignPodAddress(node.ID, false)), pods[3])

	w.sim.TerminateInstance(node.ID)
	w.is(owners(pods[2]), 0)
	byID := &ec2.DescribeInstancesInput{InstanceIds: []string{node.ID}}
	w.is(string(must(w.ec2.DescribeInstances(ctx, byID)).Reservations[0].Instances[0].State.Name), "terminated")
	w.advance(time.Hour)
	w.is(code(w.ec2.DescribeInstances(ctx, byID)), "InvalidInstanceID.NotFound")
}

func TestDryRunChangesNothing(t *testing.T) {
	w := plainWorld(t)
	w.is(code(w.ec2.DeleteSecurityGroup(ctx,
		&ec2.DeleteSecurityGroupInput{GroupId: &w.NodeSecurityGroup, DryRun: new(true)})), "DryRunOperation")
	w.is(w.deleteSecurityGroup(w.NodeSecurityGroup), ok)
}
