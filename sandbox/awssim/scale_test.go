package awssim_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

// serve makes what one Service needs, in 9 typed calls, and returns what deletes it in 3.
func serve(sim *awssim.Sim, network awssim.Network, name string) (remove func()) {
	balancing, compute := sim.ELB("test", nil), sim.EC2("test", nil)
	sg := must(compute.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName: &name, Description: &name, VpcId: &network.VPCID, TagSpecifications: tagged("security-group",
			"service", name),
	})).GroupId
	must(compute.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: sg, IpPermissions: []ec2types.IpPermission{allow("tcp", 80, "0.0.0.0/0")},
	}))
	must(compute.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{
		Filters: slices.Concat(filter("vpc-id", network.VPCID), filter("tag:service", name)),
	}))
	lb := must(balancing.CreateLoadBalancer(ctx, &lbInput{
		Name: &name, Type: "network", SecurityGroups: []string{*sg, network.SharedSecurityGroup}, Tags: tags("service", name),
		Subnets: numbered(3, func(i int) string { return network.Zones[i].PublicSubnet }),
	})).LoadBalancers[0].LoadBalancerArn
	group := must(
		balancing.CreateTargetGroup(ctx,
			&groupInput{Name: &name, Protocol: "TCP", Port: new(int32(80)), VpcId: &network.VPCID,
				TargetType: "ip"})).TargetGroups[0].TargetGroupArn
	must(balancing.CreateListener(ctx, listenerOn(lb, "TCP", 80, group)))
	must(balancing.RegisterTargets(ctx, &elb.RegisterTargetsInput{
		TargetGroupArn: group, Targets: targets("10.0.64.9", "10.0.96.9"),
	}))
	must(balancing.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: group}))
	must(balancing.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{Names: []string{name}}))
	return func() {
		must(balancing.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: lb}))
		must(balancing.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{TargetGroupArn: group}))
		must(compute.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: sg}))
	}
}

func TestConcurrentCallersLeaveNothingBehind(t *testing.T) {
	w := plainWorld(t)
	before := w.sim.Snapshot()
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for range 20 {
				serve(w.sim, w.Network, fmt.Sprint("s", caller))()
			}
		})
	}
	callers.Wait()
	w.is(w.sim.Snapshot(), before)
	w.is(len(must(w.ec2.DescribeNetworkInterfaces(ctx, nil)).NetworkInterfaces), 0)
}

func BenchmarkServiceLifecycle(b *testing.B) {
	for _, services := range []int{0, 2000} {
		b.Run(fmt.Sprint("beside-", services), func(b *testing.B) {
			sim := awssim.New(awssim.Options{Quotas: awssim.RaisedQuotas()})
			network := sim.SeedCluster("demo")
			for i := range services {
				serve(sim, network, fmt.Sprint("s", i))
			}
			for b.Loop() {
				serve(sim, network, "measured")()
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(12*b.N), "µs/call")
		})
	}
}

func BenchmarkSeededAccount(b *testing.B) {
	for b.Loop() {
		awssim.New(awssim.Options{}).SeedCluster("demo")
	}
}
