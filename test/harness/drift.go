package harness

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"pgregory.net/rapid"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/names"
)

// drifts are changes by hand to a Service's resources, all of which nlbsync must undo.
// AWS may refuse one, and then there is nothing to undo.
var drifts = map[string]func(ctx context.Context, w *World, ours awssim.Snapshot){
	"deregister a target": func(ctx context.Context, w *World, ours awssim.Snapshot) {
		if group, found := pickOne(w, ours.TargetGroups); found && len(group.Targets) > 0 {
			w.DeregisterByHand(group.ARN, group.Targets[0])
		}
	},
	"change a health check": func(ctx context.Context, w *World, ours awssim.Snapshot) {
		if group, found := pickOne(w, ours.TargetGroups); found {
			_, _ = w.ELB.ModifyTargetGroup(ctx, &elb.ModifyTargetGroupInput{
				TargetGroupArn: &group.ARN, HealthyThresholdCount: aws.Int32(7),
			})
		}
	},
	"reset an attribute": func(ctx context.Context, w *World, ours awssim.Snapshot) {
		if group, found := pickOne(w, ours.TargetGroups); found {
			_, _ = w.ELB.ModifyTargetGroupAttributes(ctx, &elb.ModifyTargetGroupAttributesInput{
				TargetGroupArn: &group.ARN, Attributes: []types.TargetGroupAttribute{
					{Key: new("proxy_protocol_v2.enabled"), Value: new("false")},
				},
			})
		}
	},
	"remove a tag": func(ctx context.Context, w *World, ours awssim.Snapshot) {
		if balancer, found := pickOne(w, ours.LoadBalancers); found {
			_ = cloud.Clients{ELB: w.ELB}.RemoveTags(ctx, balancer.ARN, []string{"team"})
		}
	},
	"admit everyone": func(ctx context.Context, w *World, ours awssim.Snapshot) {
		if group, found := pickOne(w, ours.SecurityGroups); found {
			_, _ = w.EC2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
				GroupId: &group.ID, IpProtocol: new("tcp"), FromPort: aws.Int32(80), ToPort: aws.Int32(
					80), CidrIp: new("0.0.0.0/0"),
			})
		}
	},
	"revoke a client rule": func(ctx context.Context, w *World, ours awssim.Snapshot) {
		revokeOne(ctx, w, ours.SecurityGroups)
	},
	"revoke any rule": func(ctx context.Context, w *World, _ awssim.Snapshot) {
		revokeOne(ctx, w, w.AWS.Snapshot().SecurityGroups)
	},
	"delete a listener and its group": func(ctx context.Context, w *World, ours awssim.Snapshot) {
		balancer, _ := pickOne(w, ours.LoadBalancers)
		if listener, found := pickOne(w, balancer.Listeners); found {
			_, _ = w.ELB.DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: &listener.ARN})
			w.Run(ShortDelays().GroupInUseLinger)
			_, _ = w.ELB.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{
				TargetGroupArn: &listener.Forwards[0].TargetGroupARN,
			})
		}
	},
	"delete a load balancer": func(ctx context.Context, w *World, ours awssim.Snapshot) {
		if balancer, found := pickOne(w, ours.LoadBalancers); found {
			_, _ = w.ELB.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &balancer.ARN})
		}
	},
}

// DrawDrift changes something of a Service's behind nlbsync's back. Only the sweep is sure to find it.
func DrawDrift(t *rapid.T, w *World, service string) {
	w.Drift(service, rapid.SampledFrom(slices.Sorted(maps.Keys(drifts))).Draw(t, "drift"))
}

// Drift is DrawDrift for a change that is chosen by its name.
func (w *World) Drift(service, change string) {
	drifts[change](context.Background(), w, w.Owned(service))
}

func pickOne[T any](w *World, list []T) (item T, found bool) {
	if len(list) == 0 {
		return item, false
	}
	return list[w.random.IntN(len(list))], true
}

func revokeOne(ctx context.Context, w *World, groups []awssim.SecurityGroup) {
	var candidates []revocation
	for _, group := range groups {
		for _, rule := range group.Rules {
			if rule.Tags[names.TagCluster] == Cluster {
				candidates = append(candidates, revocation{group.ID, rule})
			}
		}
	}
	if chosen, found := pickOne(w, candidates); found {
		w.revoke(ctx, chosen)
	}
}

// DeregisterByHand removes a target, unless AWS refuses.
func (w *World) DeregisterByHand(group string, target awssim.Target) {
	input := &elb.DeregisterTargetsInput{TargetGroupArn: &group, Targets: Described([]awssim.Target{target})}
	if cloud.Send(context.Background(), w.ELB.DeregisterTargets, input) == nil {
		w.deregistered = append(w.deregistered, awssim.Path{
			TargetGroupARN: group, TargetID: target.ID, TargetPort: target.Port,
		})
	}
}

// RevokeByHand removes a group's inbound rules for a port.
func (w *World) RevokeByHand(groupID string, port int32) {
	for _, group := range w.AWS.Snapshot().SecurityGroups {
		for _, rule := range group.Rules {
			if group.ID == groupID && rule.FromPort == port {
				w.revoke(context.Background(), revocation{groupID, rule})
			}
		}
	}
}

func (w *World) revoke(ctx context.Context, chosen revocation) {
	if cloud.Send(ctx, w.EC2.RevokeSecurityGroupIngress,
		&ec2.RevokeSecurityGroupIngressInput{GroupId: &chosen.group, SecurityGroupRuleIds: []string{chosen.rule.ID}}) == nil {
		w.revoked = append(w.revoked, chosen)
	}
}

// revocation is a rule of ours that was revoked by hand.
type revocation struct {
	group string
	rule  awssim.Rule
}

func (w *World) forgetRestoredRules() {
	if len(w.revoked) == 0 {
		return
	}
	for _, group := range w.AWS.Snapshot().SecurityGroups {
		w.revoked = slices.DeleteFunc(w.revoked, func(gone revocation) bool {
			return gone.group == group.ID && slices.ContainsFunc(group.Rules, func(rule awssim.Rule) bool {
				return isSameRule(rule, gone.rule)
			})
		})
	}
}
