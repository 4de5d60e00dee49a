package faults

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

func serving(t *testing.T, options Options, annotations Annotations) *World {
	w := New(t, options)
	w.Scale("web", 3)
	w.Apply(NewService("web", annotations, TCP(80, 8080)))
	w.Settle()
	w.MustBeReady("web")
	return w
}

func countCalls(w *World, action string) int {
	return len(slices.DeleteFunc(slices.Clone(w.Calls), func(call Call) bool { return call.Action != action }))
}

// secondNodeGroup makes another security group with the cluster's tag.
func secondNodeGroup(w *World) string {
	second, err := w.EC2.CreateSecurityGroup(background, &ec2.CreateSecurityGroupInput{
		GroupName: aws.String("second"), Description: aws.String("second"), VpcId: &w.Network.VPCID,
		TagSpecifications: cloud.EC2TagSpecs(ec2types.ResourceTypeSecurityGroup, map[string]string{
			"kubernetes.io/cluster/" + Cluster: "owned",
		}),
	})
	w.Must(err)
	return *second.GroupId
}

func TestNodesWhoseGroupTurnsUnclearKeepTheirRules(t *testing.T) {
	for _, annotations := range []Annotations{nil, ip} {
		w := serving(t, Options{Sweep: true}, annotations)
		second := secondNodeGroup(w)
		for _, name := range w.NodeNames() {
			w.Must(cloud.Send(background, w.EC2.ModifyInstanceAttribute, &ec2.ModifyInstanceAttributeInput{
				InstanceId: &w.Node(name).ID, Groups: []string{w.Network.NodeSecurityGroup, second},
			}))
		}
		w.Run(10 * time.Minute)
		w.MustSay("web", "NodeSecurityGroupUnclear")
		// The choice then falls on the other group, and the rule must move without a gap.
		w.Config.NodeSecurityGroups = []string{second}
		w.Run(10 * time.Minute)
		w.MustBeReady("web")
		if len(w.Paths("web", 80, "tcp")) != 3 || len(w.Rules(w.Network.NodeSecurityGroup)) != 0 {
			t.Errorf("paths %v, old rules %v", w.Paths("web", 80, "tcp"), w.Rules(w.Network.NodeSecurityGroup))
		}
	}
}

func TestARefusedRevokeHoldsUpNoNewService(t *testing.T) {
	w := serving(t, Options{Watch: refuse("RevokeSecurityGroupIngress", "UnauthorizedOperation")}, nil)
	w.Delete("web")
	w.Settle()
	w.Apply(NewService("next", nil, TCP(80, 8080)))
	w.Settle()
	w.MustBeReady("next")
}

func refuse(action, code string) simcall.Interceptor {
	return func(_ context.Context, call simcall.Call, perform func() error) error {
		if call.Action == action {
			return &smithy.GenericAPIError{Code: code, Message: "refused by the test"}
		}
		return perform()
	}
}

func TestTheDailyCapacityLimitHoldsUpNoOtherEdit(t *testing.T) {
	w := serving(t, Options{Watch: refuse("ModifyCapacityReservation", "CapacityDecreaseRequestLimitExceeded")}, ip)
	w.Annotate("web", Annotations{"minimum-load-balancer-capacity": "CapacityUnits=3000", "healthcheck-interval": "20"})
	w.Settle()
	w.MustSay("web", "QuotaExceeded", "a day")
	if _, groups := w.Listener("web", 80); groups[0].HealthCheck.IntervalSeconds != 20 {
		t.Error("the health check was not changed")
	}
}

func TestManyRefusedTargetsHoldUpNoGoodOne(t *testing.T) {
	w := serving(t, Options{AWS: awssim.Options{Throttle: true}}, ip)
	for i := range 40 {
		w.AddPod(Pod{App: "web", Address: fmt.Sprintf("1.1.1.%d", i+1)})
	}
	w.Scale("web", 46)
	w.Run(5 * time.Minute)
	if paths := w.Paths("web", 80, "tcp"); len(paths) != 6 {
		t.Errorf("%d good targets serve, want 6", len(paths))
	}
	w.MustHaveEvent("web", "TargetRefused", "1.1.1.")
	w.Calls = nil
	w.AddPod(Pod{App: "web"})
	w.Run(20 * time.Second)
	if paths, calls := len(w.Paths("web", 80, "tcp")), countCalls(w, "RegisterTargets"); paths != 7 || calls > 8 {
		t.Errorf("%d targets serve after %d calls", paths, calls)
	}
}

func TestAPodThatNeverTurnsHealthyIsPolledEverMoreSlowly(t *testing.T) {
	w := serving(t, Options{}, ip)
	pod := w.AddPod(Pod{App: "web", Gated: true, Broken: true})
	w.Run(time.Hour)
	w.Calls = nil
	w.Run(time.Hour)
	if polls := countCalls(w, "DescribeTargetHealth"); polls > 13 || w.GateOpen(pod) {
		t.Errorf("%d polls in the second hour; gate open: %t", polls, w.GateOpen(pod))
	}
	pod.Broken = false
	if !w.RunUntil(6*time.Minute, func() bool { return w.GateOpen(pod) }) {
		t.Error("the gate stayed shut")
	}
}

func TestATermFromTheFutureSilencesNoOne(t *testing.T) {
	w := serving(t, Options{}, ip)
	body, err := events.Event{
		Header:  events.Header{Cluster: Cluster, ClusterUID: w.ClusterUID(), Version: events.Version{Term: math.MaxInt64}},
		Payload: &events.Nodes{Hash: "forged"},
	}.Marshal()
	w.Must(err)
	redeliver(w, topology.Targets, string(body))
	w.Run(time.Second)
	w.Scale("web", 4)
	w.Run(time.Minute)
	if paths := w.Paths("web", 80, "tcp"); len(paths) != 4 {
		t.Errorf("%d targets serve, want 4", len(paths))
	}
}

func TestAReplacedBalancerStaysForAnothersListener(t *testing.T) {
	w := serving(t, Options{}, ip)
	old := w.Balancer("web")
	w.Foreign(func() {
		w.Must(cloud.Send(background, w.ELB.CreateListener, &elb.CreateListenerInput{
			LoadBalancerArn: &old.ARN, Port: aws.Int32(22), Protocol: elbtypes.ProtocolEnumTcp,
			DefaultActions: []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: spareGroup(w, nil)}},
		}))
	})
	w.Annotate("web", Annotations{"scheme": "internet-facing", "nlbsync.dev/allow-replacement": "true"})
	w.Settle()
	w.MustBeReady("web")
	w.MustHaveEvent("web", "DeletionBlocked", old.Name, "port 22")
	if w.IsAbsent(old.ARN) {
		t.Error("the old load balancer was deleted")
	}
}

func TestAGroupThatLostOurTagsGetsNoTargets(t *testing.T) {
	w := serving(t, Options{Sweep: true}, ip)
	_, groups := w.Listener("web", 80)
	user := cloud.Clients{ELB: w.ELB}
	w.Must(user.RemoveTags(background, groups[0].ARN, []string{names.TagService}))
	w.Run(3 * time.Minute)
	w.MustSay("web", "OwnershipLost", groups[0].Name)
	w.Calls = nil
	w.Scale("web", 4)
	w.Run(3 * time.Minute)
	if w.Writes() > 0 || len(w.Paths("web", 80, "tcp")) != 3 {
		t.Errorf("%d writes, and %d paths", w.Writes(), len(w.Paths("web", 80, "tcp")))
	}
	w.Must(user.SetTags(background, groups[0].ARN, map[string]string{names.TagService: string(Key("web"))}))
	w.Run(w.Config.Timing.SlowRetry.Std())
	w.Finish()
}

func TestNodeRulesKeptForAnUnknownServiceAreReported(t *testing.T) {
	w := serving(t, Options{Sweep: true}, nil)
	w.Apply(NewService("other", nil, TCP(80, 8080), TCP(81, 8081)))
	w.Annotate("web", Annotations{"nlbsync.dev/paused": "true"})
	w.Settle()
	w.Messages.EmptyTable()
	w.Run(5 * time.Minute)
	w.Apply(NewService("other", nil, TCP(80, 8080)))
	w.Run(2 * time.Minute)
	w.MustHaveEvent("other", "NodeRulesKept", "default/web")
	w.Annotate("web", Annotations{"nlbsync.dev/paused": ""})
	w.Run(w.Config.Timing.SlowRetry.Std())
	w.Finish()
}

func TestNodeRulesKeptForAnUnknownServiceGoWithoutASweep(t *testing.T) {
	w := serving(t, Options{}, nil)
	w.Apply(NewService("other", nil, TCP(80, 8080)))
	w.Settle()
	w.Annotate("web", Annotations{"nlbsync.dev/paused": "true"})
	w.Settle()
	item, err := w.Stack().Table.Record(background, Key("web"))
	w.Must(err)
	w.Must(item.Update(background, func(r *record.Record) error {
		r.Evidence.Unaccounted = true // as after a listing that found a resource of its
		return nil
	}))
	w.Delete("other")
	w.Settle()
	w.Annotate("web", Annotations{"nlbsync.dev/paused": ""})
	w.Run(2 * time.Minute)
	w.MustEqual(w.Fresh())
}

func TestAPrivateNamespaceCannotOpenNodesToTheInternet(t *testing.T) {
	w := serving(t, Options{}, Annotations{"disable-nlb-sg": "true", "/load-balancer-source-ranges": "10.0.0.0/8"})
	w.Config.Guardrails.InternetFacingNamespaces = []string{}
	before := w.Describe()
	w.Annotate("web", Annotations{"/load-balancer-source-ranges": "10.0.0.0/8,0.0.0.0/0"})
	w.Settle()
	w.MustSay("web", "GuardrailRefused", "0.0.0.0/0")
	w.MustEqual(before)
}
