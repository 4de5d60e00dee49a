package awssim_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

func TestTwoLoadBalancersCannotShareWeightedTargetGroups(t *testing.T) {
	w := plainWorld(t)
	in := listenerOn(w.lb(), "TCP", 443)
	in.DefaultActions = forward([]*string{w.group(), w.group()}, 50, 50)
	in.DefaultActions[0].ForwardConfig.TargetGroupStickinessConfig = &types.TargetGroupStickinessConfig{
		Enabled: new(true), DurationSeconds: new(int32(15)),
	}
	w.is(code(w.elb.CreateListener(ctx, in)), ok)

	in.LoadBalancerArn = w.lb(internal)
	_, err := w.elb.CreateListener(ctx, in)
	var limit *types.TargetGroupAssociationLimitException
	w.is(errors.As(err, &limit), true)
	w.is(w.reroute(w.listen(in.LoadBalancerArn, "TCP", 80, w.group()), in.DefaultActions), "TargetGroupAssociationLimit")
}

func TestAddTagsRefusesSeveralARNsAndCommas(t *testing.T) {
	w := plainWorld(t)
	lb, group := w.lb(), w.group()
	w.is(w.addTags(tags("env", "prod"), *lb, *group), invalid)
	w.is(w.addTags(tags("managed-keys", "team,env"), *lb), invalid)
	w.is(len(w.tagsOf(lb)), 0)
}

func TestGroupNameCannotBeReusedForAnotherNodePort(t *testing.T) {
	w := plainWorld(t)
	in := w.groupInput(ofInstances)
	w.is(code(w.elb.CreateTargetGroup(ctx, in)), ok)
	in.Port = new(int32(31000))
	w.is(code(w.elb.CreateTargetGroup(ctx, in)), "DuplicateTargetGroupName")
}

func TestDisassociatedBlocksLeadToARepeatedPermission(t *testing.T) {
	w := plainWorld(t)
	for i := range 3 {
		block := must(w.ec2.AssociateVpcCidrBlock(ctx, &ec2.AssociateVpcCidrBlockInput{
			VpcId: &w.VPCID, CidrBlock: new("100.64.0.0/16"),
		}))
		if i < 2 {
			must(w.ec2.DisassociateVpcCidrBlock(ctx, &ec2.DisassociateVpcCidrBlockInput{
				AssociationId: block.CidrBlockAssociation.AssociationId,
			}))
		}
	}
	var cidrs, states []string
	for _, block := range must(w.ec2.DescribeVpcs(ctx, nil)).Vpcs[0].CidrBlockAssociationSet {
		cidrs, states = append(cidrs, *block.CidrBlock), append(states, string(block.CidrBlockState.State))
	}
	w.is(states, []string{"associated", "disassociated", "disassociated", "associated"})
	_, err := w.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: &w.NodeSecurityGroup, IpPermissions: []ec2types.IpPermission{allow("tcp", 31000, cidrs...)},
	})
	w.is(strings.HasSuffix(fmt.Sprint(err), "InvalidParameterValue: The same permission must not appear multiple times"),
		true)
	w.is(len(w.rulesOf(w.NodeSecurityGroup)), 0)
}
