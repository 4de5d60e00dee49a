package awssim_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

func TestStaleReadsShowTheAccountAsItWas(t *testing.T) {
	const lag = 10 * time.Second
	w := newWorld(t, awssim.Options{StaleReads: lag})
	w.sim.LaunchInstance(w.Zones[0].PrivateSubnet, w.NodeSecurityGroup) // it draws IDs, as the replica must too
	group := w.group()
	answers := func() []string {
		seen := map[string]bool{}
		for range 30 {
			out, err := w.elb.DescribeTargetGroups(ctx, &elb.DescribeTargetGroupsInput{TargetGroupArns: []string{*group}})
			if err != nil {
				seen[code(out, err)] = true
			} else {
				seen[*out.TargetGroups[0].HealthCheckPort] = true
			}
		}
		return slices.Sorted(maps.Keys(seen))
	}
	w.is(answers(), []string{"TargetGroupNotFound", "traffic-port"})
	w.advance(lag)
	w.is(answers(), []string{"traffic-port"})

	must(w.elb.ModifyTargetGroup(ctx, &elb.ModifyTargetGroupInput{TargetGroupArn: group, HealthCheckPort: new("9000")}))
	w.advance(lag - time.Second)
	w.is(answers(), []string{"9000", "traffic-port"})
	w.advance(time.Second)
	w.is(answers(), []string{"9000"})

	w.is(w.deleteGroup(group), ok)
	w.is(answers(), []string{"9000", "TargetGroupNotFound"})
	w.is(code(w.elb.ModifyTargetGroup(ctx, &elb.ModifyTargetGroupInput{TargetGroupArn: group})), "TargetGroupNotFound")
}
