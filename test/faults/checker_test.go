package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/infra/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/cloud"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

// verdict stands in for a test that is meant to fail.
type verdict struct{ message string }

func (*verdict) Helper() {}

func (v *verdict) Fatalf(format string, args ...any) {
	v.message = fmt.Sprintf(format, args...)
	panic(v)
}

func failureOf(run func(TB)) (message string) {
	v := &verdict{}
	defer func() {
		if cause := recover(); cause != nil && cause != v {
			panic(cause)
		}
		message = v.message
	}()
	run(v)
	return ""
}

var background = context.Background()

func revokeAll(w *World, rogue cloud.Clients, groupID string) {
	input := &ec2.RevokeSecurityGroupIngressInput{GroupId: &groupID}
	rules, err := rogue.Rules(background, cloud.Filter("group-id", groupID))
	w.Must(err)
	for _, rule := range rules {
		if !*rule.IsEgress && *rule.IpProtocol == "tcp" {
			input.SecurityGroupRuleIds = append(input.SecurityGroupRuleIds, *rule.SecurityGroupRuleId)
		}
	}
	w.Must(cloud.Send(background, rogue.EC2.RevokeSecurityGroupIngress, input))
}

func switchToAnEmptyGroup(w *World, rogue cloud.Clients) {
	listener, _ := w.Listener("web", 80)
	w.Must(cloud.Send(background, rogue.ELB.ModifyListener, &elb.ModifyListenerInput{
		ListenerArn: &listener.ARN, DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: spareGroup(w, nil)}},
	}))
}

// sabotages each break one promise, through a client whose writes are checked as a function's are.
var sabotages = []struct {
	name, caught string
	act          func(w *World, rogue cloud.Clients)
}{
	{"emptying a target group", "make before break", func(w *World, rogue cloud.Clients) {
		_, groups := w.Listener("web", 80)
		w.Must(cloud.Send(background, rogue.ELB.DeregisterTargets, &elb.DeregisterTargetsInput{TargetGroupArn: &groups[0].ARN, Targets: Described(groups[0].Targets)}))
	}},
	{"deleting a listener", "make before break", func(w *World, rogue cloud.Clients) {
		listener, _ := w.Listener("web", 80)
		w.Must(cloud.Send(background, rogue.ELB.DeleteListener, &elb.DeleteListenerInput{ListenerArn: &listener.ARN}))
	}},
	{"switching to an empty group", "make before break", switchToAnEmptyGroup},
	{"leaving the healthy group a trickle", "make before break", func(w *World, rogue cloud.Clients) {
		listener, groups := w.Listener("web", 80)
		weights := []elbtypes.TargetGroupTuple{{TargetGroupArn: &groups[0].ARN, Weight: aws.Int32(1)}, {TargetGroupArn: spareGroup(w, nil), Weight: aws.Int32(999)}}
		w.Must(cloud.Send(background, rogue.ELB.ModifyListener, &elb.ModifyListenerInput{
			ListenerArn:    &listener.ARN,
			DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, ForwardConfig: &elbtypes.ForwardActionConfig{TargetGroups: weights}}},
		}))
	}},
	{"checking health on a closed port", "make before break", func(w *World, rogue cloud.Clients) {
		_, groups := w.Listener("web", 80)
		w.Must(cloud.Send(background, rogue.ELB.ModifyTargetGroup, &elb.ModifyTargetGroupInput{TargetGroupArn: &groups[0].ARN, HealthCheckPort: aws.String("8099")}))
	}},
	{"revoking a node rule", "make before break", func(w *World, rogue cloud.Clients) { revokeAll(w, rogue, w.Network.NodeSecurityGroup) }},
	{"revoking a client rule", "make before break", func(w *World, rogue cloud.Clients) { revokeAll(w, rogue, w.Owned("web").SecurityGroups[0].ID) }},
	{"removing another's tag", "only what is ours", func(w *World, rogue cloud.Clients) {
		arn := w.Balancer("web").ARN
		w.Foreign(func() { w.Must(cloud.Clients{ELB: w.ELB}.SetTags(background, arn, map[string]string{"theirs": "1"})) })
		w.Must(rogue.RemoveTags(background, arn, []string{"theirs"}))
	}},
	{"tagging another's group", "only what is ours", func(w *World, rogue cloud.Clients) {
		var arn *string
		w.Foreign(func() { arn = spareGroup(w, nil) })
		w.Must(rogue.SetTags(background, *arn, map[string]string{"mine": "1"}))
	}},
	{"revoking another's rule", "only what is ours", func(w *World, rogue cloud.Clients) {
		addForeigners(w)
		w.Must(cloud.Send(background, rogue.EC2.RevokeSecurityGroupIngress, &ec2.RevokeSecurityGroupIngressInput{
			GroupId: &w.Network.NodeSecurityGroup, IpProtocol: aws.String("-1"), CidrIp: aws.String("172.31.0.0/16"),
		}))
	}},
	{"deleting another's listener", "only what is ours", func(w *World, rogue cloud.Clients) {
		var arn *string
		w.Foreign(func() { arn = listenByHand(w, 81, spareGroup(w, nil)) })
		w.Must(cloud.Send(background, rogue.ELB.DeleteListener, &elb.DeleteListenerInput{ListenerArn: arn}))
	}},
	{"deleting a living Service's load balancer", "doubt never deletes", func(w *World, rogue cloud.Clients) {
		w.Must(cloud.Send(background, rogue.ELB.DeleteLoadBalancer, &elb.DeleteLoadBalancerInput{LoadBalancerArn: aws.String(w.Balancer("web").ARN)}))
	}},
	{"opening to everyone", "doubt never exposes", func(w *World, rogue cloud.Clients) {
		w.Must(cloud.Send(background, rogue.EC2.AuthorizeSecurityGroupIngress, &ec2.AuthorizeSecurityGroupIngressInput{
			GroupId:       &w.Owned("web").SecurityGroups[0].ID,
			IpPermissions: []ec2types.IpPermission{{IpProtocol: aws.String("tcp"), FromPort: aws.Int32(80), ToPort: aws.Int32(80), IpRanges: []ec2types.IpRange{{CidrIp: aws.String("0.0.0.0/0")}}}},
		}))
	}},
	{"going public", "doubt never exposes", func(w *World, rogue cloud.Clients) {
		w.Must(cloud.Send(background, rogue.ELB.CreateLoadBalancer, &elb.CreateLoadBalancerInput{
			Name: aws.String("public"), Type: elbtypes.LoadBalancerTypeEnumNetwork, Subnets: []string{w.Network.Zones[0].PublicSubnet}, Tags: cloud.ELBTags(w.Stack().Owner(Key("web")).Tags()),
		}))
	}},
	{"ending in another state", "differs from a fresh create", func(w *World, rogue cloud.Clients) {
		w.Must(rogue.SetTags(background, w.Balancer("web").ARN, map[string]string{"stray": "1"}))
		w.MustEqual(w.Fresh())
	}},
	{"leaving work for a further pass", "is silent", func(w *World, rogue cloud.Clients) {
		w.Must(rogue.SetTags(background, w.Balancer("web").ARN, map[string]string{"team": "b"}))
		w.MustBeSilent()
	}},
	{"leaking a group", "nothing leaks", func(w *World, _ cloud.Clients) {
		spareGroup(w, w.Stack().Owner(Key("web")).Tags())
		w.MustLeaveNothing()
	}},
}

func spareGroup(w *World, tags map[string]string) *string {
	out, err := w.ELB.CreateTargetGroup(background, &elb.CreateTargetGroupInput{
		Name: aws.String("spare"), Protocol: elbtypes.ProtocolEnumTcp, Port: aws.Int32(80), VpcId: &w.Network.VPCID, Tags: cloud.ELBTags(tags),
	})
	w.Must(err)
	return out.TargetGroups[0].TargetGroupArn
}

func listenByHand(w *World, port int32, group *string) *string {
	out, err := w.ELB.CreateListener(background, &elb.CreateListenerInput{
		LoadBalancerArn: aws.String(w.Balancer("web").ARN), Port: &port, Protocol: elbtypes.ProtocolEnumTcp,
		DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: group}},
	})
	w.Must(err)
	return out.Listeners[0].ListenerArn
}

// circumstances might pass for an exception, and are none.
var circumstances = map[string]func(w *World){
	"at rest":                func(*World) {},
	"with the table lost":    func(w *World) { w.Messages.EmptyTable() },
	"with a retag under way": func(w *World) { w.Annotate("web", Annotations{"additional-resource-tags": "team=z"}) },
	"beside an address that is no pod's": func(w *World) {
		w.AddOutsider("web", "172.20.0.5")
		w.Settle()
	},
	"with another port's rule revoked": func(w *World) {
		w.Edit("web", func(service *corev1.Service) { service.Spec.Ports = append(service.Spec.Ports, TCP(81, 8081)) })
		w.Settle()
		w.RevokeByHand(w.Network.NodeSecurityGroup, 8081)
	},
}

func TestTheCheckerCatchesEachBrokenPromise(t *testing.T) {
	t.Parallel()
	for _, sabotage := range sabotages {
		for name, circumstance := range circumstances {
			if sabotage.caught != "make before break" && name != "at rest" {
				continue
			}
			t.Run(sabotage.name+" "+name, func(t *testing.T) {
				failure := failureOf(func(t TB) {
					w := sabotaged(t, Options{})
					circumstance(w)
					sabotage.act(w, w.EnvWith("rogue", w.Checked).Cloud)
					w.Settle()
				})
				if !strings.Contains(failure, sabotage.caught) {
					t.Errorf("the checker should report %q, but said %q", sabotage.caught, failure)
				}
			})
		}
	}
}

func TestTheCheckerExcusesNoSwitchToAnEmptyGroup(t *testing.T) {
	failure := failureOf(func(t TB) {
		w := sabotaged(t, Options{AWS: awssim.Options{Unsure: awssim.Unsure{GroupsPerAction: 1}}})
		switchToAnEmptyGroup(w, w.EnvWith("rogue", w.Checked).Cloud)
		w.Settle()
	})
	if !strings.Contains(failure, "make before break") {
		t.Errorf("where no groups can overlap, the checker said %q", failure)
	}
}

func sabotaged(t TB, options Options) *World {
	w := New(t, options)
	w.Scale("web", 2)
	w.Apply(NewService("web", Annotations{"nlb-target-type": "ip", "/load-balancer-source-ranges": "10.0.0.0/8", "additional-resource-tags": "team=a"}, TCP(80, 8080)))
	w.Settle()
	return w
}

func TestASeedReplaysItsRun(t *testing.T) {
	t.Parallel()
	run := func(seed uint64) string {
		w := New(t, Options{Seed: seed, Sweep: true})
		w.Chaos = Chaos{Drop: 0.1, Repeat: 0.2, Delay: 0.2, Kill: 0.01, LoseReply: 0.02, Throttle: 0.02}
		w.AddBackends()
		w.Apply(NewService("a", Annotations{"nlb-target-type": "ip", "/actions.TCP-80": Weights(0, 50, 50)}, TCP(80, 8080)))
		w.Apply(NewService("b", nil, TCP(80, 8080), TCP(443, 8443)))
		w.Settle()
		var log strings.Builder
		for _, call := range w.Calls {
			fmt.Fprintln(&log, call.At, call.Caller, call.Action, call.Err)
		}
		return log.String()
	}
	if first := run(7); first != run(7) || first == run(8) {
		t.Error("a run should follow from its seed, and differ with it")
	}
}
