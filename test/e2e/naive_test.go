package e2e_test

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

// These show that the simulator punishes the obvious calls, so that the tests of tags, group names
// and source ranges can fail. sandbox/awssim/founding_test.go has the rest.

func naiveGroup(t *testing.T) (*awssim.Sim, *elb.CreateTargetGroupInput, string) {
	sim := awssim.New(awssim.Options{})
	in := &elb.CreateTargetGroupInput{
		Name: new("web"), Port: new(int32(30080)), Protocol: "TCP", VpcId: new(sim.SeedCluster("naive").VPCID),
		Tags: []elbtypes.Tag{{Key: new("group"), Value: new("tmp")}},
	}
	out, err := sim.ELB("user", nil).CreateTargetGroup(ctx, in)
	check(t, err)
	return sim, in, *out.TargetGroups[0].TargetGroupArn
}

func TestNaiveCreateReturnsAForeignGroupWithTheSameSettings(t *testing.T) {
	sim, in, foreign := naiveGroup(t)
	in.Tags = nil
	out, err := sim.ELB("user", nil).CreateTargetGroup(ctx, in)
	check(t, err)
	check(t, same("group", *out.TargetGroups[0].TargetGroupArn, foreign))
}

func TestNaiveAddTagsRemovesNothingAndCannotSetAWSKeys(t *testing.T) {
	sim, _, arn := naiveGroup(t)
	add := func(key string) error {
		_, err := sim.ELB("user", nil).AddTags(ctx, &elb.AddTagsInput{
			ResourceArns: []string{arn}, Tags: []elbtypes.Tag{{Key: &key, Value: new("prod")}},
		})
		return err
	}
	check(t, add("env"))
	check(t, mentions(fmt.Sprint(add("aws:env")), "aws:"))
	check(t, same("tags", sim.Snapshot().TargetGroups[0].Tags, map[string]string{"group": "tmp", "env": "prod"}))
}

func TestNaiveSourceRangesAreRefused(t *testing.T) {
	sim := awssim.New(awssim.Options{})
	group := sim.SeedCluster("naive").NodeSecurityGroup
	admit := func(blocks ...string) error {
		permission := ec2types.IpPermission{IpProtocol: new("tcp"), FromPort: new(int32(80)), ToPort: new(int32(80))}
		for _, block := range blocks {
			permission.IpRanges = append(permission.IpRanges, ec2types.IpRange{CidrIp: &block})
		}
		_, err := sim.EC2("user", nil).AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
			GroupId: &group, IpPermissions: []ec2types.IpPermission{permission},
		})
		return err
	}
	check(t, mentions(fmt.Sprint(admit("192.168.1.0/24", "192.168.1.0/24")), "must not appear multiple times"))
	// EC2 stores 10.0.0.0/16, so a controller that compares text asks again for ever.
	check(t, admit("10.0.1.2/16"))
	check(t, mentions(fmt.Sprint(admit("10.0.1.2/16")), "InvalidPermission.Duplicate"))
}
