package serving

import (
	"context"
	"net/netip"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/test/harness"
)

const (
	internalRole = "kubernetes.io/role/internal-elb"
	publicRole   = "kubernetes.io/role/elb"
	clusterTag   = "kubernetes.io/cluster/" + harness.Cluster
)

// call is a user's call, which must succeed.
func call[In, Out, Option any](
	w *world, method func(context.Context, *In, ...func(*Option)) (*Out, error), input *In,
) *Out {
	w.t.Helper()
	w.customised = true
	out, err := method(context.Background(), input)
	w.Must(err)
	return out
}

func (w *world) privateSubnets() (ids []string) {
	for _, zone := range w.Network.Zones {
		ids = append(ids, zone.PrivateSubnet)
	}
	return ids
}

func (w *world) publicSubnets() (ids []string) {
	for _, zone := range w.Network.Zones {
		ids = append(ids, zone.PublicSubnet)
	}
	return ids
}

// perZone lists one thing about each of the NLB's zones, in order.
func (w *world) perZone(field func(awssim.SubnetMapping) string) (values []string) {
	w.t.Helper()
	for _, mapping := range w.nlb().Subnets {
		values = append(values, field(mapping))
	}
	return values
}

func (w *world) subnets() []string {
	w.t.Helper()
	return w.perZone(func(m awssim.SubnetMapping) string { return m.SubnetID })
}

// tag sets tags, each written as key=value.
func (w *world) tag(id string, tags ...string) {
	for _, tag := range tags {
		key, value, _ := strings.Cut(tag, "=")
		call(w, w.EC2.CreateTags, &ec2.CreateTagsInput{
			Resources: []string{id}, Tags: []ec2types.Tag{{Key: &key, Value: &value}},
		})
	}
}

func (w *world) untag(key string, ids ...string) {
	call(w, w.EC2.DeleteTags, &ec2.DeleteTagsInput{Resources: ids, Tags: []ec2types.Tag{{Key: &key}}})
}

// addSubnet makes an IPv4-only subnet in the zone with that suffix.
func (w *world) addSubnet(zone, block string, tags ...string) string {
	out := call(w, w.EC2.CreateSubnet, &ec2.CreateSubnetInput{
		VpcId: &w.Network.VPCID, AvailabilityZone: new("us-east-1" + zone), CidrBlock: &block,
	})
	w.tag(*out.Subnet.SubnetId, tags...)
	return *out.Subnet.SubnetId
}

// inIPv6Blocks returns, for each private subnet, its block with that byte set.
func (w *world) inIPv6Blocks(index int, value byte, suffix string) (values []string) {
	for _, id := range w.privateSubnets() {
		out := call(w, w.EC2.DescribeSubnets, &ec2.DescribeSubnetsInput{SubnetIds: []string{id}})
		bytes := netip.MustParsePrefix(*out.Subnets[0].Ipv6CidrBlockAssociationSet[0].Ipv6CidrBlock).Addr().As16()
		bytes[index] = value
		values = append(values, netip.AddrFrom16(bytes).String()+suffix)
	}
	return values
}

func (w *world) elasticIPs(count int) (ids []string) {
	for range count {
		ids = append(ids, *call(w, w.EC2.AllocateAddress, &ec2.AllocateAddressInput{}).AllocationId)
	}
	return ids
}

func (w *world) addSecurityGroup(name string, tags ...string) string {
	id := *call(w, w.EC2.CreateSecurityGroup,
		&ec2.CreateSecurityGroupInput{VpcId: &w.Network.VPCID, GroupName: &name, Description: &name}).GroupId
	w.tag(id, tags...)
	return id
}

// admit opens a group to all traffic from a block or another group.
func (w *world) admit(group, peer string) {
	permission := ec2types.IpPermission{IpProtocol: new("-1")}
	if strings.HasPrefix(peer, "sg-") {
		permission.UserIdGroupPairs = []ec2types.UserIdGroupPair{{GroupId: &peer}}
	} else {
		permission.IpRanges = []ec2types.IpRange{{CidrIp: &peer, Description: new("nlbsync " + harness.Cluster)}}
	}
	w.Foreign(func() {
		call(w, w.EC2.AuthorizeSecurityGroupIngress, &ec2.AuthorizeSecurityGroupIngressInput{
			GroupId: &group, IpPermissions: []ec2types.IpPermission{permission},
		})
	})
}

func (w *world) addPrefixList(block string) string {
	return *call(w, w.EC2.CreateManagedPrefixList, &ec2.CreateManagedPrefixListInput{
		PrefixListName: new("office"), AddressFamily: new("IPv4"), MaxEntries: new(
			int32(2)), Entries: []ec2types.AddPrefixListEntry{{Cidr: &block}},
	}).PrefixList.PrefixListId
}

// addTargetGroup makes a user's own group of an app's pods.
func (w *world) addTargetGroup(app string) (arn string) {
	w.Foreign(func() {
		arn = *call(w, w.ELB.CreateTargetGroup, &elb.CreateTargetGroupInput{
			Name: &app, VpcId: &w.Network.VPCID, Protocol: "TCP", Port: new(int32(8080)), TargetType: "ip",
			Tags: cloud.ELBTags(map[string]string{consentTag: harness.Namespace}),
		}).TargetGroups[0].TargetGroupArn
		w.register(arn, w.addresses(app)...)
	})
	return arn
}

func (w *world) register(arn string, addresses ...string) {
	for _, address := range addresses {
		call(w, w.ELB.RegisterTargets, &elb.RegisterTargetsInput{
			TargetGroupArn: &arn, Targets: []elbtypes.TargetDescription{{Id: &address}},
		})
	}
}

// addBalancer makes someone else's NLB.
func (w *world) addBalancer(input *elb.CreateLoadBalancerInput) (arn string) {
	input.Type = elbtypes.LoadBalancerTypeEnumNetwork
	return *call(w, w.ELB.CreateLoadBalancer, input).LoadBalancers[0].LoadBalancerArn
}

func (w *world) setAttribute(arn, key, value string) {
	call(w, w.ELB.ModifyLoadBalancerAttributes, &elb.ModifyLoadBalancerAttributesInput{LoadBalancerArn: &arn,
		Attributes: cloud.Pairs(map[string]string{key: value}, func(k, v *string) elbtypes.LoadBalancerAttribute {
			return elbtypes.LoadBalancerAttribute{Key: k, Value: v}
		})})
}
