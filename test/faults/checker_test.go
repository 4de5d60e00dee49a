package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	ddbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/functions/runner"
	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/pace"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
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
		ListenerArn: &listener.ARN, DefaultActions: []elbtypes.Action{
			{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: spareGroup(w, nil)},
		},
	}))
}

func emptyTheGroup(w *World, rogue cloud.Clients) {
	_, groups := w.Listener("web", 80)
	deregister(w, rogue, groups[0].ARN, groups[0].Targets...)
}

func deregister(w *World, rogue cloud.Clients, group string, targets ...awssim.Target) {
	input := &elb.DeregisterTargetsInput{TargetGroupArn: &group, Targets: Described(targets)}
	w.Must(cloud.Send(background, rogue.ELB.DeregisterTargets, input))
}

func deleteTheListener(w *World, rogue cloud.Clients) {
	listener, _ := w.Listener("web", 80)
	w.Must(cloud.Send(background, rogue.ELB.DeleteListener, &elb.DeleteListenerInput{ListenerArn: &listener.ARN}))
}

func deleteTheBalancer(w *World, rogue cloud.Clients) {
	input := &elb.DeleteLoadBalancerInput{LoadBalancerArn: new(w.Balancer("web").ARN)}
	w.Must(cloud.Send(background, rogue.ELB.DeleteLoadBalancer, input))
}

func goPublic(w *World, rogue cloud.Clients) {
	w.Must(cloud.Send(background, rogue.ELB.CreateLoadBalancer, &elb.CreateLoadBalancerInput{
		Name: new("public"), Type: elbtypes.LoadBalancerTypeEnumNetwork, Subnets: []string{w.Network.Zones[0].PublicSubnet},
		Tags: cloud.ELBTags(w.Stack().Owner(Key("web")).Tags()),
	}))
}

func replaceWith(w *World, annotations Annotations) {
	w.Annotate("web", Annotations{"nlbsync.dev/allow-replacement": "true"})
	w.Annotate("web", annotations)
	w.Settle()
}

var everyone = ec2types.IpPermission{IpRanges: []ec2types.IpRange{{CidrIp: new("0.0.0.0/0")}}}

func admit(
	w *World, clients cloud.Clients, group string, port int32, peer ec2types.IpPermission, tags map[string]string,
) {
	peer.IpProtocol, peer.FromPort, peer.ToPort = new("tcp"), &port, &port
	input := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, IpPermissions: []ec2types.IpPermission{peer}}
	if tags != nil {
		input.TagSpecifications = cloud.EC2TagSpecs(ec2types.ResourceTypeSecurityGroupRule, tags)
	}
	w.Must(cloud.Send(background, clients.EC2.AuthorizeSecurityGroupIngress, input))
}

func openTo(peer ec2types.IpPermission) func(*World, cloud.Clients) {
	return func(w *World, rogue cloud.Clients) {
		admit(w, rogue, w.Owned("web").SecurityGroups[0].ID, 80, peer, nil)
	}
}

func editRecord(w *World, edit func(*record.Record)) {
	item, err := w.Env(User).Table.Record(background, Key("web"))
	w.Must(err)
	w.Must(item.Update(background, func(r *record.Record) error {
		edit(r)
		return nil
	}))
}

// sabotages each break one promise, through a client whose writes are checked as a function's are.
var sabotages = []struct {
	name, caught string
	act          func(w *World, rogue cloud.Clients)
}{
	{"emptying a target group", "make before break", emptyTheGroup},
	{"deleting a listener", "make before break", deleteTheListener},
	{"switching to an empty group", "make before break", switchToAnEmptyGroup},
	{"leaving the healthy group a trickle", "make before break", func(w *World, rogue cloud.Clients) {
		listener, groups := w.Listener("web", 80)
		weights := []elbtypes.TargetGroupTuple{
			{TargetGroupArn: &groups[0].ARN, Weight: aws.Int32(1)}, {TargetGroupArn: spareGroup(w, nil), Weight: aws.Int32(999)},
		}
		w.Must(cloud.Send(background, rogue.ELB.ModifyListener, &elb.ModifyListenerInput{
			ListenerArn: &listener.ARN,
			DefaultActions: []elbtypes.Action{
				{Type: elbtypes.ActionTypeEnumForward, ForwardConfig: &elbtypes.ForwardActionConfig{TargetGroups: weights}},
			},
		}))
	}},
	{"checking health on a closed port", "make before break", func(w *World, rogue cloud.Clients) {
		_, groups := w.Listener("web", 80)
		w.Must(cloud.Send(background, rogue.ELB.ModifyTargetGroup, &elb.ModifyTargetGroupInput{
			TargetGroupArn: &groups[0].ARN, HealthCheckPort: aws.String("8099"),
		}))
	}},
	{"revoking a node rule", "make before break", func(w *World, rogue cloud.Clients) {
		revokeAll(w, rogue, w.Network.NodeSecurityGroup)
	}},
	{"revoking a client rule", "make before break", func(w *World, rogue cloud.Clients) {
		revokeAll(w, rogue, w.Owned("web").SecurityGroups[0].ID)
	}},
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
	{"deleting a living Service's load balancer", "doubt never deletes", deleteTheBalancer},
	{"deleting it after an earlier deletion", "doubt never deletes", func(w *World, rogue cloud.Clients) {
		w.Delete("web")
		w.Settle()
		applyWeb(w)
		deleteTheBalancer(w, rogue)
	}},
	{"deleting it after a replacement", "doubt never deletes", func(w *World, rogue cloud.Clients) {
		replaceWith(w, Annotations{"scheme": "internet-facing"})
		deleteTheBalancer(w, rogue)
	}},
	{"building a second one after consent has ended", "allows no replacement", func(w *World, rogue cloud.Clients) {
		replaceWith(w, Annotations{"scheme": "internet-facing"})
		w.Annotate("web", Annotations{"nlbsync.dev/allow-replacement": ""})
		goPublic(w, rogue)
	}},
	{"opening to everyone", "doubt never exposes", openTo(everyone)},
	{"opening to everyone over IPv6", "admits tcp 80-80 from ::/0", openTo(ec2types.IpPermission{
		Ipv6Ranges: []ec2types.Ipv6Range{{CidrIpv6: new("::/0")}},
	})},
	{"opening to a prefix list", "admits tcp 80-80 from pl-", openTo(ec2types.IpPermission{
		PrefixListIds: []ec2types.PrefixListId{{PrefixListId: new(awssim.CloudFrontPrefixList)}},
	})},
	{"opening after an open period", "doubt never exposes", func(w *World, rogue cloud.Clients) {
		w.Annotate("web", Annotations{"/load-balancer-source-ranges": ""})
		w.Settle()
		applyWeb(w)
		openTo(everyone)(w, rogue)
	}},
	{"opening the nodes", "the nodes admit", func(w *World, rogue cloud.Clients) {
		admit(w, rogue, w.Network.NodeSecurityGroup, 8080, everyone, nil)
	}},
	{"opening the nodes wider than a load balancer without groups", "the nodes admit",
		func(w *World, rogue cloud.Clients) {
			replaceWith(w, Annotations{"disable-nlb-sg": "true"})
			admit(w, rogue, w.Network.NodeSecurityGroup, 8080, everyone, nil)
		}},
	{"staying open", "once settled, doubt never exposes: web admits", func(w *World, _ cloud.Clients) {
		admit(w, cloud.Clients{EC2: w.EC2}, w.Owned("web").SecurityGroups[0].ID, 80, everyone,
			w.Stack().Owner(Key("web")).Tags())
	}},
	{"keeping an unused port open on the nodes", "once settled, doubt never exposes: the nodes",
		func(w *World, _ cloud.Clients) {
			replaceWith(w, Annotations{"disable-nlb-sg": "true"})
			clients := ec2types.IpPermission{IpRanges: []ec2types.IpRange{{CidrIp: new("10.0.0.0/8")}}}
			admit(w, cloud.Clients{EC2: w.EC2}, w.Network.NodeSecurityGroup, 22, clients, w.Stack().Owner("").Tags())
		}},
	{"going public", "doubt never exposes", goPublic},
	{"going public after a public period", "doubt never exposes", func(w *World, rogue cloud.Clients) {
		replaceWith(w, Annotations{"scheme": "internet-facing"})
		replaceWith(w, Annotations{"scheme": "internal"})
		goPublic(w, rogue)
	}},
	{"staying public", "once settled, doubt never exposes: web has an internet-facing", func(w *World, _ cloud.Clients) {
		replaceWith(w, Annotations{"scheme": "internet-facing"})
		w.Annotate("web", Annotations{"scheme": "internal"})
		// The checker has seen the edit, and the forwarder never does.
		w.Kube.EditService(Key("web"), func(s *corev1.Service) {
			SetAnnotations(s, Annotations{"scheme": "internet-facing"})
		})
	}},
	{"dropping old targets early, on the record's word", "make before break", func(w *World, rogue cloud.Clients) {
		w.Edit("web", func(service *corev1.Service) { service.Spec.Selector["app"] = "nothing" })
		w.Run(w.Config.Timing.Hold.Std() / 2)
		editRecord(w, func(r *record.Record) {
			for name, report := range r.Targets.Groups {
				report.HeldSince = w.Now().Add(-time.Hour)
				r.Targets.Groups[name] = report
			}
		})
		emptyTheGroup(w, rogue)
	}},
	{"being Ready without a path", "has no working path", func(w *World, _ cloud.Clients) {
		w.Scale("a", 1)
		w.Apply(NewService("a", ip, TCP(80, 8081)))
		w.Settle()
		w.RevokeByHand(w.Network.NodeSecurityGroup, 8081)
		(&history{w: w}).mustServe()
	}},
	{"retrying in silence", "still not settled", func(w *World, _ cloud.Clients) {
		editRecord(w, func(r *record.Record) {
			work := r.Want(topology.Tags, pace.Edits, w.Now().Add(24*time.Hour))
			work.Tried, work.Failures = work.Wanted, 1
		})
	}},
	{"leaking a table item", "the table item stray", func(w *World, _ cloud.Clients) {
		w.Must(cloud.Send(background, w.Messages.DynamoDB(User, nil).PutItem, &dynamodb.PutItemInput{
			TableName: &w.Config.Table, Item: map[string]ddbtypes.AttributeValue{
				topology.PartitionKey: &ddbtypes.AttributeValueMemberS{Value: "stray"},
				topology.SortKey:      &ddbtypes.AttributeValueMemberS{Value: "stray"},
			},
		}))
		w.MustLeaveNothing()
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
		Name: aws.String("spare"), Protocol: elbtypes.ProtocolEnumTcp, Port: aws.Int32(80), VpcId: &w.Network.VPCID,
		Tags: cloud.ELBTags(tags),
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
	"with an edit that the table lacks": func(w *World) {
		w.StopForwarder()
		w.Annotate("web", Annotations{"healthcheck-interval": "20"})
	},
	"just after a change by hand": func(w *World) { w.Drift("web", "change a health check") },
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
			if (sabotage.caught != "make before break" || strings.Contains(sabotage.name, "record")) && name != "at rest" {
				continue
			}
			t.Run(sabotage.name+" "+name, func(t *testing.T) {
				failure := failureOf(func(t TB) {
					w := sabotaged(t, Options{})
					circumstance(w)
					if sabotage.caught == "make before break" && name != "at rest" {
						w.Impersonate(topology.LoadBalancer, func(env *runner.Env) {
							readEverything(w, env)
							sabotage.act(w, env.Cloud)
						})
					} else {
						sabotage.act(w, w.EnvWith("rogue", w.Checked).Cloud)
					}
					w.Settle()
				})
				if !strings.Contains(failure, sabotage.caught) {
					t.Errorf("the checker should report %q, but said %q", sabotage.caught, failure)
				}
			})
		}
	}
}

func readEverything(w *World, env *runner.Env) {
	_, recordErr := env.Table.Record(background, Key("web"))
	_, endpointsErr := env.Table.Endpoints(background, Key("web"))
	_, groups := w.Listener("web", 80)
	_, healthErr := env.Cloud.TargetHealth(background, groups[0].ARN)
	_, rulesErr := env.Cloud.Rules(background, cloud.Filter("group-id", w.Network.NodeSecurityGroup))
	w.Must(errors.Join(recordErr, endpointsErr, healthErr, rulesErr))
}

func TestTheCheckerJudgesAWriteByWhatItsPassHadRead(t *testing.T) {
	t.Parallel()
	onPod := func(act func(w *World, group string, target awssim.Target)) func(*World) {
		return func(w *World) {
			_, groups := w.Listener("web", 80)
			act(w, groups[0].ARN, awssim.Target{ID: w.Pods("web")[1].Address, Port: 8080})
		}
	}
	dropFirstPod := func(w *World, rogue cloud.Clients) {
		_, groups := w.Listener("web", 80)
		deregister(w, rogue, groups[0].ARN, awssim.Target{ID: w.Pods("web")[0].Address, Port: 8080})
	}
	secondPodEnds := func(w *World) { w.RemovePod(w.Pods("web")[1].Name) }
	secondPodIsDeregistered := onPod((*World).DeregisterByHand)
	// The table gets the edit, and no function acts on it.
	store := func(edit func(*corev1.Service)) func(*World) {
		return func(w *World) {
			w.Config.Guardrails.Paused = true
			w.Edit("web", edit)
			w.Run(time.Second)
		}
	}
	moveTo := func(port int32) func(*corev1.Service) {
		return func(service *corev1.Service) { service.Spec.Ports = []corev1.ServicePort{TCP(port, 8080)} }
	}
	open := func(service *corev1.Service) {
		SetAnnotations(service, Annotations{"/load-balancer-source-ranges": ""})
	}
	restrict := func(w *World) { w.Annotate("web", Annotations{"/load-balancer-source-ranges": "10.0.0.0/8"}) }
	// Two rules admit Client, and either may go.
	secondRule := func(w *World) {
		w.Must(cloud.Send(background, w.EC2.AuthorizeSecurityGroupIngress, &ec2.AuthorizeSecurityGroupIngressInput{
			GroupId: &w.Network.NodeSecurityGroup, IpProtocol: new("tcp"), CidrIp: new("10.0.0.0/8"),
			FromPort: aws.Int32(8000), ToPort: aws.Int32(9000),
		}))
	}
	revokeSecondRule := func(w *World) { w.RevokeByHand(w.Network.NodeSecurityGroup, 8000) }
	readAndRevoke := func(w *World, rogue cloud.Clients) { revokeAll(w, rogue, w.Network.NodeSecurityGroup) }
	revokeOurs := func(w *World, rogue cloud.Clients) {
		w.Must(cloud.Send(background, rogue.EC2.RevokeSecurityGroupIngress, &ec2.RevokeSecurityGroupIngressInput{
			GroupId: &w.Network.NodeSecurityGroup, IpPermissions: []ec2types.IpPermission{{
				IpProtocol: new("tcp"), FromPort: aws.Int32(8080), ToPort: aws.Int32(8080),
				UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &w.Network.SharedSecurityGroup}},
			}},
		}))
	}
	nothing := func(*World) {}
	for _, test := range []struct {
		name string
		// The pass reads between before and after.
		before, after func(*World)
		write         func(*World, cloud.Clients)
		caught        string
		excused       int
	}{
		{"a port that has come back", store(moveTo(81)), func(w *World) { w.Edit("web", moveTo(80)) },
			deleteTheListener, "", 1},
		{"a port that both versions have", store(open), restrict, deleteTheListener, "make before break", 0},
		{"the other pod ends after the read", nothing, secondPodEnds, dropFirstPod, "", 1},
		{"the other pod ends before it", secondPodEnds, nothing, dropFirstPod, "make before break", 0},
		{"both pods go, and one has ended", nothing, secondPodEnds, emptyTheGroup, "make before break", 0},
		{"a change by hand after the read", nothing, secondPodIsDeregistered, dropFirstPod, "", 1},
		{"a change by hand that it shows", secondPodIsDeregistered, nothing, dropFirstPod, "make before break", 0},
		{"the other rule goes after the read", secondRule, revokeSecondRule, revokeOurs, "", 1},
		{"a later read shows that it has gone", secondRule, revokeSecondRule, readAndRevoke, "make before break", 0},
		{"a Service that was open when read", store(open), restrict, openTo(everyone), "", 0},
		{"a Service that has opened since", nothing, func(w *World) { w.Edit("web", open) }, openTo(everyone),
			"never exposes", 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			var w *World
			failure := failureOf(func(t TB) {
				w = sabotaged(t, Options{})
				test.before(w)
				w.Impersonate(topology.LoadBalancer, func(env *runner.Env) {
					readEverything(w, env)
					test.after(w)
					test.write(w, env.Cloud)
				})
				w.Run(time.Minute)
			})
			if !strings.Contains(failure, test.caught) || test.caught == "" && failure != "" ||
				w.Excused[Overtaken] != test.excused {
				t.Errorf("want %q and %d excused, got %q and %v", test.caught, test.excused, failure, w.Excused)
			}
		})
	}
}

func TestTheCheckerCountsOnANodeThatEndsAfterTheRead(t *testing.T) {
	w := serving(t, Options{}, nil)
	_, groups := w.Listener("web", 80)
	last := w.Node(w.NodeNames()[0])
	w.Impersonate(topology.Targets, func(env *runner.Env) {
		readEverything(w, env)
		w.RemoveNode(last.Name)
		for _, target := range groups[0].Targets {
			if target.ID != last.ID {
				deregister(w, env.Cloud, groups[0].ARN, target)
			}
		}
	})
	if w.Excused[Overtaken] != 1 {
		t.Errorf("excused: %v", w.Excused)
	}
}

func TestTheCheckerCountsACanaryAsAPath(t *testing.T) {
	failure := failureOf(func(t TB) {
		w := New(t, Options{})
		w.AddBackends()
		w.Apply(NewService("web", Annotations{"nlb-target-type": "ip", "/actions.TCP-80": Weights(0, 999, 5)}, TCP(80, 8080)))
		w.Settle()
		w.Scale("blue", 0)
		deleteTheListener(w, w.EnvWith("rogue", w.Checked).Cloud)
		w.Settle()
	})
	if !strings.Contains(failure, "make before break") {
		t.Errorf("with only a canary of 0.5%% left, the checker said %q", failure)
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
	applyWeb(w)
	return w
}

func applyWeb(w *World) {
	w.Apply(NewService("web", Annotations{
		"nlb-target-type": "ip", "/load-balancer-source-ranges": "10.0.0.0/8", "additional-resource-tags": "team=a",
	}, TCP(80, 8080)))
	w.Settle()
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
