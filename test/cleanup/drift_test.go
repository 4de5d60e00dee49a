package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/pace"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

const crossZone = "load_balancing.cross_zone.enabled"

// elaborate sets something of every kind that can drift.
var elaborate = Annotations{
	"nlb-target-type": "ip", "additional-resource-tags": "team=a", "attributes": crossZone + "=true",
	"proxy-protocol": "*",
	"ssl-cert":       Certificate(1) + "," + Certificate(2), "/load-balancer-source-ranges": "10.0.0.0/8",
}

// A drift changes something of web's by hand, and returns the words that the Event must have.
type drift func(w world) []string

var drifts = map[string]drift{
	"listener deleted": func(w world) []string {
		w.deleteListener(w.listener("web").ARN)
		return []string{"create listener 80"}
	},
	"listener's protocol": func(w world) []string {
		group := w.makeGroup("elsewhere", nil)
		byHand(w, w.ELB.ModifyListener, &elb.ModifyListenerInput{
			ListenerArn: new(w.listener("web").ARN), Protocol: types.ProtocolEnumTcp, DefaultActions: forwardTo(group),
		})
		return []string{"change listener 80", "TLS"}
	},
	"listener's action": func(w world) []string {
		name := w.group("web").Name
		byHand(w, w.ELB.ModifyListener, &elb.ModifyListenerInput{
			ListenerArn: new(w.listener("web").ARN), DefaultActions: forwardTo(w.makeGroup("elsewhere", nil)),
		})
		return []string{"change listener 80", name}
	},
	"default certificate": func(w world) []string {
		byHand(w, w.ELB.ModifyListener, &elb.ModifyListenerInput{
			ListenerArn: new(w.listener("web").ARN), Certificates: []types.Certificate{{CertificateArn: new(Certificate(3))}},
		})
		return []string{"change listener 80", Certificate(1)}
	},
	"further certificate": func(w world) []string {
		byHand(w, w.ELB.RemoveListenerCertificates, &elb.RemoveListenerCertificatesInput{
			ListenerArn: new(w.listener("web").ARN), Certificates: []types.Certificate{{CertificateArn: new(Certificate(2))}},
		})
		return []string{Certificate(2)}
	},
	"target removed": func(w world) []string {
		group := w.group("web")
		w.deregister(group)
		return []string{"register", group.Targets[0].ID}
	},
	"target added": func(w world) []string {
		address := w.AddPod(Pod{App: "stranger"}).Address
		byHand(w, w.ELB.RegisterTargets, &elb.RegisterTargetsInput{
			TargetGroupArn: new(w.group("web").ARN), Targets: []types.TargetDescription{{Id: &address}},
		})
		return []string{"deregister", address}
	},
	"client rule revoked": func(w world) []string {
		group := w.securityGroup("web")
		w.revoke(group.ID, group.Rules[0].ID)
		return []string{"admit tcp 80 from 10.0.0.0/8", group.ID}
	},
	"node rule revoked": func(w world) []string {
		for _, rule := range w.nodeRules() {
			if rule.Tags[names.TagCluster] != "" {
				w.revoke(w.Network.NodeSecurityGroup, rule.ID)
			}
		}
		return []string{"admit tcp 8080", w.Network.NodeSecurityGroup}
	},
	"load balancer attribute": func(w world) []string {
		w.setAttribute(w.Balancer("web").ARN, crossZone, "false")
		return []string{crossZone, "true"}
	},
	"target group attribute": func(w world) []string {
		byHand(w, w.ELB.ModifyTargetGroupAttributes, &elb.ModifyTargetGroupAttributesInput{
			TargetGroupArn: new(w.group("web").ARN), Attributes: []types.TargetGroupAttribute{
				{Key: new("proxy_protocol_v2.enabled"), Value: new("false")},
			},
		})
		return []string{"proxy_protocol_v2.enabled", "true"}
	},
	"health check": func(w world) []string {
		group := w.group("web")
		byHand(w, w.ELB.ModifyTargetGroup, &elb.ModifyTargetGroupInput{
			TargetGroupArn: &group.ARN, HealthCheckPort: new("9999"),
		})
		return []string{"check target group " + group.Name, "traffic port"}
	},
	"tag changed": func(w world) []string {
		w.setTag(w.Balancer("web").ARN, "team", "b")
		return []string{`set tag "team" to "a"`}
	},
	"listener's tag removed": func(w world) []string {
		w.removeTag(w.listener("web").ARN, "team")
		return []string{`set tag "team"`, "listener"}
	},
	"security group's tag removed": func(w world) []string {
		id := w.securityGroup("web").ID
		w.removeTag(id, "team")
		return []string{`set tag "team"`, id}
	},
	"security groups swapped": func(w world) []string {
		byHand(w, w.ELB.SetSecurityGroups, &elb.SetSecurityGroupsInput{
			LoadBalancerArn: new(w.Balancer("web").ARN), SecurityGroups: []string{w.makeSecurityGroup("open", nil)},
		})
		return []string{"security groups", w.securityGroup("web").ID}
	},
}

// destructions take others' listeners and rules with them.
var destructions = map[string]drift{
	"security group deleted": func(w world) []string {
		group := w.securityGroup("web")
		byHand(w, w.ELB.SetSecurityGroups, &elb.SetSecurityGroupsInput{
			LoadBalancerArn: new(w.Balancer("web").ARN), SecurityGroups: []string{w.Network.SharedSecurityGroup},
		})
		byHand(w, w.EC2.DeleteSecurityGroup, &ec2.DeleteSecurityGroupInput{GroupId: &group.ID})
		return []string{"create security group " + group.Name}
	},
	"target group deleted": func(w world) []string {
		group := w.group("web")
		w.withoutDelays(func() {
			w.deleteListener(w.listener("web").ARN)
			byHand(w, w.ELB.DeleteTargetGroup, &elb.DeleteTargetGroupInput{TargetGroupArn: &group.ARN})
		})
		return []string{"create target group " + group.Name}
	},
	"load balancer deleted": func(w world) []string {
		balancer := w.Balancer("web")
		w.deleteBalancer(balancer.ARN)
		return []string{"create internal load balancer " + balancer.Name}
	},
	"everything deleted": func(w world) []string {
		w.deleteEverything()
		return []string{"create internal load balancer", "create target group", "create security group"}
	},
}

func (w world) withoutDelays(act func()) {
	delays := ShortDelays()
	delays.GroupInUseLinger, delays.InterfaceLinger = 0, 0
	w.AWS.SetDelays(delays)
	act()
	w.AWS.SetDelays(ShortDelays())
}

func (w world) deleteEverything() {
	group := w.group("web")
	w.withoutDelays(func() {
		w.deleteBalancer(w.Balancer("web").ARN)
		byHand(w, w.ELB.DeleteTargetGroup, &elb.DeleteTargetGroupInput{TargetGroupArn: &group.ARN})
		byHand(w, w.EC2.DeleteSecurityGroup, &ec2.DeleteSecurityGroupInput{GroupId: new(w.securityGroup("web").ID)})
	})
}

// addOthersThings puts someone else's listener and tags on web's resources, and a rule on the nodes.
func (w world) addOthersThings() {
	w.Foreign(func() {
		w.makeListener(w.Balancer("web").ARN, 9000, w.makeGroup("theirs", nil), nil)
		for _, id := range []string{w.Balancer("web").ARN, w.listener("web").ARN, w.group("web").ARN,
			w.securityGroup("web").ID} {
			w.setTag(id, "cost-centre", "7")
		}
		w.admit(w.Network.NodeSecurityGroup, 8080, "192.168.0.0/16", nil)
	})
}

func TestDriftIsRepairedAndToldWhileOthersAdditionsStay(t *testing.T) {
	each(t, drifts, func(t *testing.T, disturb drift) {
		w := serving(t, elaborate)
		w.addOthersThings()
		w.mustRepair(disturb)
	})
}

func TestDeletedResourceIsRebuiltAndTold(t *testing.T) {
	each(t, destructions, func(t *testing.T, destroy drift) { serving(t, elaborate).mustRepair(destroy) })
}

func (w world) mustRepair(disturb drift) {
	w.t.Helper()
	want := w.Describe()
	phrases := disturb(w)
	w.Run(3 * time.Minute)
	w.MustEqual(want)
	w.mustServe("web")
	w.MustHaveEvent("web", "DriftRepaired", phrases...)
	if !strings.Contains(w.metrics.String(), topology.MetricDriftFound) {
		w.t.Error("no metric counts the drift")
	}
	w.Finish()
}

func TestOthersAdditionsAreNotDrift(t *testing.T) {
	w := serving(t, elaborate)
	w.addOthersThings()
	w.setAttribute(w.Balancer("web").ARN, "zonal_shift.config.enabled", "true")
	w.Calls = nil
	w.Run(ample)
	for _, call := range w.Calls {
		if call.Write || call.Caller == string(topology.LoadBalancer) {
			t.Fatalf("%s called %s", call.Caller, call.Action)
		}
	}
	w.mustHaveSeenNoDrift()
}

func TestOrdinaryChangesDuringTheSweepAreNotDrift(t *testing.T) {
	w := serving(t, ip)
	w.Chaos.Stall = 0.1
	for round := range 60 {
		w.runUntilCall(func(call Call) bool {
			return call.Caller == string(topology.Cleanup) && w.progress().Phase == record.PhaseDrift
		})
		w.Scale("web", 2+round%3)
		if round%5 == 0 {
			w.Annotate("web", Annotations{
				"additional-resource-tags": fmt.Sprint("round=", round), "/load-balancer-source-ranges": fmt.Sprintf("10.0.0.0/%d",
					8+round%2),
			})
		}
		w.Run(20 * time.Second)
	}
	w.mustHaveSeenNoDrift()
}

func TestDeletingADrainedGroupIsNotDrift(t *testing.T) {
	w := serving(t, ip)
	for offset := -2 * time.Second; offset < 2*time.Second; offset += 200 * time.Millisecond {
		w.Edit("web", func(service *corev1.Service) { service.Spec.Ports[0].TargetPort.IntVal++ })
		if !w.RunUntil(ample, func() bool { return strings.Contains(w.Ready("web").Message, "drains until") }) {
			t.Fatal("no group drains")
		}
		w.Run(w.Record("web").Work[topology.LoadBalancer].DueAt.Sub(w.Now()) + offset)
		w.Messages.Tick(Cluster)
		w.Run(time.Minute)
	}
	w.mustHaveSeenNoDrift()
}

func (w world) mustHaveSeenNoDrift() {
	w.t.Helper()
	for _, event := range w.Kube.Events(Key("web")) {
		if event.Reason == "DriftRepaired" {
			w.t.Error(event.Message)
		}
	}
	if strings.Contains(w.metrics.String(), topology.MetricDriftFound) {
		w.t.Error("a metric counts drift")
	}
}

func TestPodChangeAfterAConsoleDeletionRebuildsWithoutTheSweep(t *testing.T) {
	w := serving(t, ip)
	w.Sweep = false
	old := w.Hostname("web")
	w.deleteEverything()
	w.Scale("web", 3)
	w.Run(2 * time.Minute)
	w.mustServe("web")
	if w.Hostname("web") == old {
		t.Errorf("the Service still shows %s", old)
	}
	w.Finish()
}

func TestResourceWithoutItsOwnerTagIsReportedAndNotReplaced(t *testing.T) {
	w := serving(t, ip)
	balancer := w.Balancer("web")
	w.removeTag(balancer.ARN, names.TagService)
	w.Calls = nil
	w.Run(ample)
	w.MustSay("web", "OwnershipLost", balancer.Name, names.TagService+"=default/web")
	w.mustNotHaveCalled("Create", "Delete")
	w.setTag(balancer.ARN, names.TagService, "default/web")
	w.Run(6 * time.Minute)
	w.mustServe("web")
	w.Finish()
}

func TestPausedServiceIsRepairedOnlyOnceResumed(t *testing.T) {
	w := serving(t, ip)
	w.Annotate("web", Annotations{"nlbsync.dev/paused": "true"})
	w.Settle()
	w.deleteListener(w.listener("web").ARN)
	w.Calls = nil
	w.Run(ample)
	w.mustNotHaveCalled("Create")
	w.Annotate("web", Annotations{"nlbsync.dev/paused": ""})
	w.Run(2 * time.Minute)
	w.mustServe("web")
}

func TestTargetsAndRulesAreRepairedWhileTheSpecIsInvalid(t *testing.T) {
	w := serving(t, elaborate)
	want := w.Describe()
	w.Annotate("web", Annotations{"scheme": "sideways"})
	w.Settle()
	for _, name := range []string{"target removed", "client rule revoked", "node rule revoked"} {
		drifts[name](w)
	}
	w.Run(3 * time.Minute)
	w.MustEqual(want)
}

func TestDriftIsRepairedWhileTheListingFails(t *testing.T) {
	failing := false
	w := newWorld(t, failingListing(&failing))
	w.serve(ip, "web", "a", "b", "c")
	failing = true
	w.Run(ample)
	w.deleteListener(w.listener("web").ARN)
	w.Run(3 * time.Minute)
	w.mustServe("web")
}

func TestOneUnreadableServiceDoesNotStopTheOthersRepair(t *testing.T) {
	var unreadable string
	w := newWorld(t, Options{Seed: 1, Watch: func(_ context.Context, call simcall.Call, perform func() error) error {
		if input, ok := call.Input.(*elb.DescribeTagsInput); ok && slices.Contains(input.ResourceArns, unreadable) {
			return errors.New("connection reset")
		}
		return perform()
	}})
	services := numbered(8)
	w.serve(ip, services...)
	unreadable = w.listener(services[0]).ARN
	for _, name := range services[1:] {
		w.deleteListener(w.listener(name).ARN)
	}
	w.Run(3 * time.Minute)
	w.mustServe(services...)
}

func TestARepairIsReportedWhoeverFindsTheDrift(t *testing.T) {
	w := serving(t, Annotations{"nlb-target-type": "ip"})
	w.Sweep = false
	group := w.group("web")
	byHand(w, w.ELB.DeregisterTargets, &elb.DeregisterTargetsInput{
		TargetGroupArn: &group.ARN, Targets: Described(group.Targets[:1]),
	})
	// This is what a sweep asks for that has seen only a change of health.
	item, err := w.Stack().Table.Record(context.Background(), Key("web"))
	w.Must(err)
	w.Must(w.Stack().Change(context.Background(), item, func(r *record.Record) error {
		r.Want(topology.Targets, pace.Edits, w.Now()).Recheck = true
		return nil
	}))
	w.Settle()
	w.MustHaveEvent("web", "DriftRepaired", "register "+group.Targets[0].ID)
}
