// Package cloud is the functions' access to ELBv2 and EC2: the calls they make,
// what those cost, and what their errors mean.
package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
)

// Clients are the two APIs.
type Clients struct {
	ELB ELB
	EC2 EC2
}

// ELB is the ELBv2 calls that nlbsync makes.
type ELB interface {
	DescribeLoadBalancers(context.Context, *elb.DescribeLoadBalancersInput,
		...func(*elb.Options)) (*elb.DescribeLoadBalancersOutput, error)
	DescribeTargetGroups(context.Context, *elb.DescribeTargetGroupsInput,
		...func(*elb.Options)) (*elb.DescribeTargetGroupsOutput, error)
	DescribeListeners(context.Context, *elb.DescribeListenersInput,
		...func(*elb.Options)) (*elb.DescribeListenersOutput, error)
	DescribeTags(context.Context, *elb.DescribeTagsInput, ...func(*elb.Options)) (*elb.DescribeTagsOutput, error)
	DescribeTargetHealth(context.Context, *elb.DescribeTargetHealthInput,
		...func(*elb.Options)) (*elb.DescribeTargetHealthOutput, error)
	DescribeLoadBalancerAttributes(context.Context, *elb.DescribeLoadBalancerAttributesInput,
		...func(*elb.Options)) (*elb.DescribeLoadBalancerAttributesOutput, error)
	DescribeTargetGroupAttributes(context.Context, *elb.DescribeTargetGroupAttributesInput,
		...func(*elb.Options)) (*elb.DescribeTargetGroupAttributesOutput, error)
	DescribeListenerAttributes(context.Context, *elb.DescribeListenerAttributesInput,
		...func(*elb.Options)) (*elb.DescribeListenerAttributesOutput, error)
	DescribeListenerCertificates(context.Context, *elb.DescribeListenerCertificatesInput,
		...func(*elb.Options)) (*elb.DescribeListenerCertificatesOutput, error)
	DescribeCapacityReservation(context.Context, *elb.DescribeCapacityReservationInput,
		...func(*elb.Options)) (*elb.DescribeCapacityReservationOutput, error)
	DescribeAccountLimits(context.Context, *elb.DescribeAccountLimitsInput,
		...func(*elb.Options)) (*elb.DescribeAccountLimitsOutput, error)

	CreateLoadBalancer(context.Context, *elb.CreateLoadBalancerInput,
		...func(*elb.Options)) (*elb.CreateLoadBalancerOutput, error)
	CreateTargetGroup(context.Context, *elb.CreateTargetGroupInput,
		...func(*elb.Options)) (*elb.CreateTargetGroupOutput, error)
	CreateListener(context.Context, *elb.CreateListenerInput, ...func(*elb.Options)) (*elb.CreateListenerOutput, error)
	DeleteLoadBalancer(context.Context, *elb.DeleteLoadBalancerInput,
		...func(*elb.Options)) (*elb.DeleteLoadBalancerOutput, error)
	DeleteTargetGroup(context.Context, *elb.DeleteTargetGroupInput,
		...func(*elb.Options)) (*elb.DeleteTargetGroupOutput, error)
	DeleteListener(context.Context, *elb.DeleteListenerInput, ...func(*elb.Options)) (*elb.DeleteListenerOutput, error)
	ModifyListener(context.Context, *elb.ModifyListenerInput, ...func(*elb.Options)) (*elb.ModifyListenerOutput, error)
	ModifyTargetGroup(context.Context, *elb.ModifyTargetGroupInput,
		...func(*elb.Options)) (*elb.ModifyTargetGroupOutput, error)
	ModifyLoadBalancerAttributes(context.Context, *elb.ModifyLoadBalancerAttributesInput,
		...func(*elb.Options)) (*elb.ModifyLoadBalancerAttributesOutput, error)
	ModifyTargetGroupAttributes(context.Context, *elb.ModifyTargetGroupAttributesInput,
		...func(*elb.Options)) (*elb.ModifyTargetGroupAttributesOutput, error)
	ModifyListenerAttributes(context.Context, *elb.ModifyListenerAttributesInput,
		...func(*elb.Options)) (*elb.ModifyListenerAttributesOutput, error)
	ModifyCapacityReservation(context.Context, *elb.ModifyCapacityReservationInput,
		...func(*elb.Options)) (*elb.ModifyCapacityReservationOutput, error)
	SetSubnets(context.Context, *elb.SetSubnetsInput, ...func(*elb.Options)) (*elb.SetSubnetsOutput, error)
	SetSecurityGroups(context.Context, *elb.SetSecurityGroupsInput,
		...func(*elb.Options)) (*elb.SetSecurityGroupsOutput, error)
	SetIpAddressType(context.Context, *elb.SetIpAddressTypeInput,
		...func(*elb.Options)) (*elb.SetIpAddressTypeOutput, error)
	AddListenerCertificates(context.Context, *elb.AddListenerCertificatesInput,
		...func(*elb.Options)) (*elb.AddListenerCertificatesOutput, error)
	RemoveListenerCertificates(context.Context, *elb.RemoveListenerCertificatesInput,
		...func(*elb.Options)) (*elb.RemoveListenerCertificatesOutput, error)
	RegisterTargets(context.Context, *elb.RegisterTargetsInput, ...func(*elb.Options)) (*elb.RegisterTargetsOutput, error)
	DeregisterTargets(context.Context, *elb.DeregisterTargetsInput,
		...func(*elb.Options)) (*elb.DeregisterTargetsOutput, error)
	AddTags(context.Context, *elb.AddTagsInput, ...func(*elb.Options)) (*elb.AddTagsOutput, error)
	RemoveTags(context.Context, *elb.RemoveTagsInput, ...func(*elb.Options)) (*elb.RemoveTagsOutput, error)
}

// EC2 is the EC2 calls that nlbsync makes.
type EC2 interface {
	DescribeVpcs(context.Context, *ec2.DescribeVpcsInput, ...func(*ec2.Options)) (*ec2.DescribeVpcsOutput, error)
	DescribeSubnets(context.Context, *ec2.DescribeSubnetsInput, ...func(*ec2.Options)) (*ec2.DescribeSubnetsOutput, error)
	DescribeRouteTables(context.Context, *ec2.DescribeRouteTablesInput,
		...func(*ec2.Options)) (*ec2.DescribeRouteTablesOutput, error)
	DescribeSecurityGroups(context.Context, *ec2.DescribeSecurityGroupsInput,
		...func(*ec2.Options)) (*ec2.DescribeSecurityGroupsOutput, error)
	DescribeSecurityGroupRules(context.Context, *ec2.DescribeSecurityGroupRulesInput,
		...func(*ec2.Options)) (*ec2.DescribeSecurityGroupRulesOutput, error)
	DescribeNetworkInterfaces(context.Context, *ec2.DescribeNetworkInterfacesInput,
		...func(*ec2.Options)) (*ec2.DescribeNetworkInterfacesOutput, error)
	DescribeManagedPrefixLists(context.Context, *ec2.DescribeManagedPrefixListsInput,
		...func(*ec2.Options)) (*ec2.DescribeManagedPrefixListsOutput, error)
	DescribeVpcEndpointServiceConfigurations(context.Context, *ec2.DescribeVpcEndpointServiceConfigurationsInput,
		...func(*ec2.Options)) (*ec2.DescribeVpcEndpointServiceConfigurationsOutput, error)

	CreateSecurityGroup(context.Context, *ec2.CreateSecurityGroupInput,
		...func(*ec2.Options)) (*ec2.CreateSecurityGroupOutput, error)
	DeleteSecurityGroup(context.Context, *ec2.DeleteSecurityGroupInput,
		...func(*ec2.Options)) (*ec2.DeleteSecurityGroupOutput, error)
	AuthorizeSecurityGroupIngress(context.Context, *ec2.AuthorizeSecurityGroupIngressInput,
		...func(*ec2.Options)) (*ec2.AuthorizeSecurityGroupIngressOutput, error)
	RevokeSecurityGroupIngress(context.Context, *ec2.RevokeSecurityGroupIngressInput,
		...func(*ec2.Options)) (*ec2.RevokeSecurityGroupIngressOutput, error)
	ModifySecurityGroupRules(context.Context, *ec2.ModifySecurityGroupRulesInput,
		...func(*ec2.Options)) (*ec2.ModifySecurityGroupRulesOutput, error)
	CreateTags(context.Context, *ec2.CreateTagsInput, ...func(*ec2.Options)) (*ec2.CreateTagsOutput, error)
	DeleteTags(context.Context, *ec2.DeleteTagsInput, ...func(*ec2.Options)) (*ec2.DeleteTagsOutput, error)
}
