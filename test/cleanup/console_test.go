package cleanup

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

// byHand makes one call as a person in the console would.
func byHand[In, Out, Options any](
	w world, call func(context.Context, *In, ...func(*Options)) (*Out, error), input *In,
) *Out {
	w.t.Helper()
	out, err := call(ctx, input)
	w.Must(err)
	return out
}

func (w world) ownerTags(service string) map[string]string {
	return w.Stack().Owner(Key(service)).Tags()
}

func (w world) listener(service string) awssim.Listener {
	w.t.Helper()
	listener, _ := w.Listener(service, 80)
	return listener
}

func (w world) group(service string) awssim.TargetGroup {
	w.t.Helper()
	_, groups := w.Listener(service, 80)
	return groups[0]
}

func (w world) securityGroup(service string) awssim.SecurityGroup {
	return w.Owned(service).SecurityGroups[0]
}

func (w world) nodeRules() []awssim.Rule {
	for _, group := range w.AWS.Snapshot().SecurityGroups {
		if group.ID == w.Network.NodeSecurityGroup {
			return group.Rules
		}
	}
	return nil
}

func (w world) makeBalancer(name string, tags map[string]string, securityGroups ...string) string {
	return *byHand(w, w.ELB.CreateLoadBalancer, &elb.CreateLoadBalancerInput{
		Name: &name, Type: types.LoadBalancerTypeEnumNetwork, Scheme: types.LoadBalancerSchemeEnumInternal,
		Subnets: []string{w.Network.Zones[0].PrivateSubnet}, SecurityGroups: securityGroups, Tags: elbTags(tags),
	}).LoadBalancers[0].LoadBalancerArn
}

func elbTags(tags map[string]string) []types.Tag {
	if len(tags) == 0 {
		return nil
	}
	return cloud.ELBTags(tags)
}

func (w world) makeGroup(name string, tags map[string]string) string {
	return *byHand(w, w.ELB.CreateTargetGroup, &elb.CreateTargetGroupInput{
		Name: &name, VpcId: &w.Network.VPCID, Protocol: types.ProtocolEnumTcp, Port: new(
			int32(8080)), TargetType: types.TargetTypeEnumIp, Tags: elbTags(tags),
	}).TargetGroups[0].TargetGroupArn
}

func forwardTo(group string) []types.Action {
	return []types.Action{{Type: types.ActionTypeEnumForward, TargetGroupArn: &group}}
}

func (w world) makeListener(balancer string, port int32, group string, tags map[string]string) string {
	return *byHand(w, w.ELB.CreateListener, &elb.CreateListenerInput{
		LoadBalancerArn: &balancer, Port: &port, Protocol: types.ProtocolEnumTcp, DefaultActions: forwardTo(
			group), Tags: elbTags(tags),
	}).Listeners[0].ListenerArn
}

func (w world) makeSecurityGroup(name string, tags map[string]string) string {
	input := &ec2.CreateSecurityGroupInput{GroupName: &name, Description: &name, VpcId: &w.Network.VPCID}
	if len(tags) > 0 {
		input.TagSpecifications = cloud.EC2TagSpecs(ec2types.ResourceTypeSecurityGroup, tags)
	}
	return *byHand(w, w.EC2.CreateSecurityGroup, input).GroupId
}

// makeSet makes one resource of each kind, joined up as a Service's are.
func (w world) makeSet(name string, tags map[string]string) {
	w.makeListener(w.makeBalancer(name, tags, w.makeSecurityGroup(name, tags)), 80, w.makeGroup(name, tags), tags)
}

// admit opens a TCP port to a CIDR block or a security group, and returns the rule's ID.
func (w world) admit(group string, port int32, peer string, tags map[string]string) string {
	permission := ec2types.IpPermission{IpProtocol: new("tcp"), FromPort: &port, ToPort: &port}
	if strings.HasPrefix(peer, "sg-") {
		permission.UserIdGroupPairs = []ec2types.UserIdGroupPair{{GroupId: &peer}}
	} else {
		permission.IpRanges = []ec2types.IpRange{{CidrIp: &peer}}
	}
	input := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, IpPermissions: []ec2types.IpPermission{permission}}
	if len(tags) > 0 {
		input.TagSpecifications = cloud.EC2TagSpecs(ec2types.ResourceTypeSecurityGroupRule, tags)
	}
	return *byHand(w, w.EC2.AuthorizeSecurityGroupIngress, input).SecurityGroupRules[0].SecurityGroupRuleId
}

func (w world) revoke(group, rule string) {
	byHand(w, w.EC2.RevokeSecurityGroupIngress, &ec2.RevokeSecurityGroupIngressInput{
		GroupId: &group, SecurityGroupRuleIds: []string{rule},
	})
}

func (w world) deleteListener(arn string) {
	byHand(w, w.ELB.DeleteListener, &elb.DeleteListenerInput{ListenerArn: &arn})
}

func (w world) deleteBalancer(arn string) {
	byHand(w, w.ELB.DeleteLoadBalancer, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &arn})
}

func (w world) setAttribute(balancer, key, value string) {
	byHand(w, w.ELB.ModifyLoadBalancerAttributes, &elb.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: &balancer, Attributes: []types.LoadBalancerAttribute{{Key: &key, Value: &value}},
	})
}

func (w world) setTag(id, key, value string) {
	w.Must(w.Env(User).Cloud.SetTags(ctx, id, map[string]string{key: value}))
}

func (w world) removeTag(id, key string) {
	w.Must(w.Env(User).Cloud.RemoveTags(ctx, id, []string{key}))
}

func (w world) deregister(group awssim.TargetGroup) {
	target := group.Targets[0]
	byHand(w, w.ELB.DeregisterTargets, &elb.DeregisterTargetsInput{
		TargetGroupArn: &group.ARN, Targets: []types.TargetDescription{{Id: &target.ID, Port: &target.Port}},
	})
}

// exposeByPrivateLink returns the endpoint service's ID, and how to delete it.
func (w world) exposeByPrivateLink(service string) (id string, remove func()) {
	id = *byHand(w, w.EC2.CreateVpcEndpointServiceConfiguration, &ec2.CreateVpcEndpointServiceConfigurationInput{
		NetworkLoadBalancerArns: []string{w.Balancer(service).ARN},
	}).ServiceConfiguration.ServiceId
	return id, func() {
		byHand(w, w.EC2.DeleteVpcEndpointServiceConfigurations, &ec2.DeleteVpcEndpointServiceConfigurationsInput{
			ServiceIds: []string{id},
		})
	}
}
