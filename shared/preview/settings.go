package preview

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/shared/cloud"
	"nlbsync.dev/nlbsync/shared/plan/balancer"
	"nlbsync.dev/nlbsync/shared/spec"
)

// describeSettings compares each setting's present value with its last, however many steps lie between.
func (d *diff) describeSettings(ctx context.Context, step balancer.Configure) (err error) {
	change := d.subject(step.Subject)
	var present map[string]string
	if change.Action == Update {
		if present, err = d.presentSettings(ctx, step); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(step.Values)) {
		change.Fields = slices.DeleteFunc(change.Fields, func(f Field) bool { return f.Name == key })
		change.set(key, valueOf(present, key), valueOf(step.Values, key))
	}
	return nil
}

// presentSettings asks AWS, because the rehearsal has written over the values that it read.
func (d *diff) presentSettings(ctx context.Context, step balancer.Configure) (map[string]string, error) {
	present := map[string]string{}
	switch step.Class {
	case balancer.Attributes:
		return d.readAttributes(ctx, step.Subject)
	case balancer.Capacity:
		out, err := cloud.Do(ctx, d.Cloud.ELB.DescribeCapacityReservation, &elb.DescribeCapacityReservationInput{LoadBalancerArn: &step.Subject.ARN})
		if present[balancer.KeyCapacity] = "0"; err == nil && out.MinimumLoadBalancerCapacity != nil {
			present[balancer.KeyCapacity] = strconv.Itoa(int(aws.ToInt32(out.MinimumLoadBalancerCapacity.CapacityUnits)))
		}
		return present, err
	case balancer.PrivateLink:
		if before := d.steps.Before.Balancer(step.Subject.Balancer.Name); before != nil {
			for key := range step.Values {
				present[key] = before.PrivateLink
			}
		}
	case balancer.DroppedCertificates:
		for key := range step.Values {
			present[key] = balancer.Attached
		}
	}
	return present, nil
}

func (d *diff) readAttributes(ctx context.Context, subject balancer.Subject) (map[string]string, error) {
	values := map[string]string{}
	put := func(key, value *string) { values[aws.ToString(key)] = aws.ToString(value) }
	switch subject.Kind {
	case spec.LoadBalancerAttribute:
		out, err := cloud.Do(ctx, d.Cloud.ELB.DescribeLoadBalancerAttributes, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &subject.ARN})
		for i := 0; err == nil && i < len(out.Attributes); i++ {
			put(out.Attributes[i].Key, out.Attributes[i].Value)
		}
		return values, err
	case spec.TargetGroupAttribute:
		out, err := cloud.Do(ctx, d.Cloud.ELB.DescribeTargetGroupAttributes, &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: &subject.ARN})
		for i := 0; err == nil && i < len(out.Attributes); i++ {
			put(out.Attributes[i].Key, out.Attributes[i].Value)
		}
		return values, err
	}
	out, err := cloud.Do(ctx, d.Cloud.ELB.DescribeListenerAttributes, &elb.DescribeListenerAttributesInput{ListenerArn: &subject.ARN})
	for i := 0; err == nil && i < len(out.Attributes); i++ {
		put(out.Attributes[i].Key, out.Attributes[i].Value)
	}
	return values, err
}

// valueOf tells an empty value from an absent one.
func valueOf(values map[string]string, key string) string {
	if value, has := values[key]; has {
		return cmp.Or(value, `""`)
	}
	return ""
}
