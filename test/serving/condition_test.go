package serving

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aws/smithy-go"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/test/harness"
)

// gate is `kubectl wait --for=condition=Serving`, started once the forwarder has seen the last change.
func (w *world) gate() {
	w.t.Helper()
	w.Run(100 * time.Millisecond)
	if !w.RunUntil(20*time.Minute, func() bool { return w.IsServing(web) }) {
		w.t.Fatalf("Serving never came: %+v", w.Serving(web))
	}
}

func (w *world) awaitNotServing(limit time.Duration, reason string, phrases ...string) {
	w.t.Helper()
	w.RunUntil(limit, func() bool { return w.Serving(web).Reason == reason })
	w.MustNotServe(web, reason, phrases...)
}

func (w *world) breakPods(broken bool) {
	for _, pod := range w.Pods(web) {
		pod.Broken = broken
	}
}

func TestTheGateOpensOnlyOnceEveryPortIsServed(t *testing.T) {
	onPort := func(number int32) func(*world, awssim.Path) bool {
		return func(_ *world, path awssim.Path) bool { return path.TargetPort == number }
	}
	for name, test := range map[string]struct {
		edit func(*world)
		port int32
		// leads is true of a path that the edit brings.
		leads func(*world, awssim.Path) bool
	}{
		"another port": {func(w *world) { w.try(nil, ports(tcp(80, 8080), tcp(81, 8081))) }, 81, onPort(8081)},
		"a node port": {func(w *world) {
			w.change(annotations{"nlb-target-type": "instance"})
			w.try(nil, func(spec *serviceSpec) { spec.Ports[0].NodePort = 31000 })
		}, 80, onPort(31000)},
		"a selector": {func(w *world) { w.try(nil, selector("green")) }, 80,
			func(w *world, path awssim.Path) bool { return slices.Contains(w.addresses("green"), path.TargetID) }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{AWS: awssim.Options{Delays: awssim.RealisticDelays(), StaleReads: 5 * time.Second}})
			w.Scale("green", 2)
			w.submit(ip(nil))
			w.gate()
			w.mustServe(80)
			test.edit(w)
			w.gate()
			if !slices.ContainsFunc(w.Paths(web, test.port, "tcp"), func(path awssim.Path) bool { return test.leads(w, path) }) {
				t.Fatalf("the gate opened with the paths %v", w.Paths(web, test.port, "tcp"))
			}
		})
	}
}

func TestServingSaysWhyNobodyIsServed(t *testing.T) {
	for name, test := range map[string]struct {
		setUp          func(*world)
		reason, phrase string
	}{
		"no pods": {func(w *world) { w.Apply(harness.NewService(web, ip(nil), tcp(80, 8080))) },
			events.ServingNoPods, "selector"},
		"no pods behind the nodes": {func(w *world) { w.Apply(harness.NewService(web, nil, tcp(80, 8080))) },
			events.ServingNoPods, "selector"},
		"no node": {func(w *world) { w.submit(annotations{"target-node-labels": "pool=egde"}) },
			events.ServingNoTargets, "target-node-labels"},
		"one dead port": {func(w *world) { w.submit(ip(nil), tcp(80, 8080), tcp(81, harness.DeadPort)) },
			events.ServingUnhealthy, "port 81"},
		"an unknown port name": {func(w *world) {
			w.submit(ip(nil))
			w.try(nil, targetPort("htpp"))
		}, events.ServingNoTargets, "targetPort"},
		"another zone": {func(w *world) {
			w.AddPod(harness.Pod{App: web, Node: w.AddNodeIn("far", w.Network.Zones[2].PrivateSubnet).Name})
			w.submit(ip(annotations{"subnets": w.privateSubnets()[0]}))
		}, events.ServingOtherZone, "Add a subnet"},
		"only a UDP port": {func(w *world) {
			w.AddPod(udpPod(web, 0, false))
			w.submit(ip(nil), udp(53, 5353))
		}, events.ServingUncheckable, "TCP port"},
		"no rule": {func(w *world) {
			w.submit(ip(annotations{
				"security-groups": w.addSecurityGroup("own"), "manage-backend-security-group-rules": "false",
			}))
		}, events.ServingUnhealthy, "security groups"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			test.setUp(w)
			w.Settle()
			w.MustBeReady(web)
			w.MustNotServe(web, test.reason, test.phrase)
			w.MustHaveEvent(web, "NotServing", test.phrase)
		})
	}
}

func TestServingFollowsPodsWithoutASweep(t *testing.T) {
	for _, a := range []annotations{nil, ip(nil)} {
		w := serve(t, a)
		w.Scale(web, 0)
		w.awaitNotServing(3*time.Second, events.ServingNoPods)
		w.Run(time.Hour)
		w.Scale(web, 1)
		w.gate()
		w.mustServe(80)
		w.MustHaveEvent(web, "Serving")
	}
}

func TestTheSweepSeesTargetsFailAndRecover(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(nil))
	w.breakPods(true)
	w.awaitNotServing(70*time.Second, events.ServingUnhealthy)
	w.Run(time.Hour)
	w.breakPods(false)
	equal(w, "serving again", w.RunUntil(70*time.Second, func() bool { return w.IsServing(web) }), true)
	w.MustBeReady(web)
	w.mustLackEvent("DriftRepaired")
}

func TestPollingForAServiceThatNeverTurnsHealthyEnds(t *testing.T) {
	w := newWorld(t, options{})
	w.submit(ip(nil), tcp(80, harness.DeadPort), tcp(81, harness.DeadPort), tcp(82, harness.DeadPort))
	w.Run(20 * time.Minute)
	if reads := w.calls("DescribeTargetHealth"); reads > 15 {
		t.Errorf("health was read %d times", reads)
	}
	w.Calls = nil
	w.Run(time.Hour)
	equal(w, "later calls", len(w.Calls), 0)
}

func TestServingStaysTrueWhilePodsAndNodesComeAndGo(t *testing.T) {
	for _, a := range []annotations{nil, ip(nil)} {
		w := serve(t, a)
		for i := range 4 {
			w.AddPod(harness.Pod{App: web, Node: w.AddNode().Name})
			if i == 2 {
				w.RestartForwarder()
			}
			if w.RunUntil(30*time.Second, func() bool { return !w.IsServing(web) }) {
				t.Fatalf("Serving flapped: %+v", w.Serving(web))
			}
			w.RemoveNode(w.NodeNames()[0])
		}
	}
}

func TestServingStaysTrueWhileTheOldStateServes(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"a tag":           func(w *world) { w.try(annotations{"additional-resource-tags": "a=1"}) },
		"a target port":   func(w *world) { w.try(nil, targetPort("8081")) },
		"a target type":   func(w *world) { w.try(annotations{"nlb-target-type": "instance"}) },
		"a refused edit":  func(w *world) { w.try(annotations{"scheme": "pubic"}) },
		"a dead port":     func(w *world) { w.try(nil, deadPort) },
		"a failing check": func(w *world) { w.try(annotations{checkPort: fmt.Sprint(harness.DeadPort)}) },
		"a passing check": func(w *world) { w.try(annotations{"healthcheck-protocol": "HTTP"}) },
		"a check's port":  func(w *world) { w.try(annotations{checkPort: "8081"}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, ip(nil))
			edit(w)
			if w.RunUntil(10*time.Minute, func() bool { return !w.IsServing(web) }) {
				t.Fatalf("Serving flapped: %+v", w.Serving(web))
			}
		})
	}
}

func TestTheGateStaysShutForAPortThatIsNotServed(t *testing.T) {
	for name, test := range map[string]struct {
		edit           func(*world)
		reason, phrase string
	}{
		"a refused edit with a new port": {func(w *world) {
			w.try(annotations{"scheme": "pubic"}, ports(tcp(80, 8080), tcp(81, 8081)))
		}, events.ServingNotApplied, "scheme"},
		"a refused edit with another protocol": {func(w *world) {
			w.try(annotations{"scheme": "pubic"}, ports(udp(80, 8080)))
		}, events.ServingNotApplied, "scheme"},
		"paused": {func(w *world) {
			w.try(annotations{paused: "true"})
			w.Run(time.Second)
		}, events.ServingUnwatched, "paused"},
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, ip(nil))
			good := w.Service(web)
			test.edit(w)
			w.Run(100 * time.Millisecond)
			equal(w, "the gate opened", w.RunUntil(10*time.Minute, func() bool { return w.IsServing(web) }), false)
			w.MustNotServe(web, test.reason, test.phrase)
			w.Edit(web, func(service *corev1.Service) { service.Annotations, service.Spec = good.Annotations, good.Spec })
			w.gate()
		})
	}
}

func TestServingFollowsPodsUnderARefusedEdit(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(nil))
	w.try(annotations{"scheme": "pubic"})
	w.says("InvalidSpec")
	w.breakPods(true)
	w.awaitNotServing(70*time.Second, events.ServingUnhealthy)
	w.breakPods(false)
	w.gate()
	w.Scale(web, 0)
	w.awaitNotServing(3*time.Second, events.ServingNoPods)
}

func TestServingEndsWithTheService(t *testing.T) {
	w := serve(t, ip(nil))
	w.Kube.EditService(harness.Key(web), func(service *corev1.Service) {
		service.Finalizers = append(service.Finalizers, "example.com/hold")
	})
	w.Delete(web)
	w.awaitNotServing(100*time.Millisecond, events.ServingDeleting)
	w.Run(10 * time.Minute)
	w.MustNotServe(web, events.ServingDeleting)

	w = serve(t, ip(nil))
	w.try(nil, func(spec *serviceSpec) { spec.Type, spec.LoadBalancerClass = corev1.ServiceTypeNodePort, nil })
	w.Settle()
	equal(w, "the condition", w.Serving(web).Type, "")
}

func TestServingIsJudgedAfreshAfterALostTable(t *testing.T) {
	for _, broken := range []bool{false, true} {
		w := newWorld(t, options{Sweep: true})
		w.create(ip(nil))
		w.Messages.EmptyTable()
		w.breakPods(broken)
		w.Run(10 * time.Minute)
		equal(w, "serving", w.IsServing(web), !broken)
	}
}

func TestServingCoversTheUsersOwnGroup(t *testing.T) {
	w, arn := lendGroup(t, options{Sweep: true})
	w.retagGroup(arn, map[string]string{consentTag: "_all"})
	w.admit(w.Network.NodeSecurityGroup, w.Network.SharedSecurityGroup)
	w.Apply(harness.NewService(web, ip(withOwnGroup(0, arn, 1)), tcp(80, 8080)))
	w.gate()
	w.mustServe(80)
	for _, pod := range w.Pods("") {
		pod.Broken = true
	}
	w.awaitNotServing(70*time.Second, events.ServingUnhealthy, arn)
}

func TestAHostnameWaitsForAListener(t *testing.T) {
	refuse := true
	w := newWorld(t, options{Watch: func(_ context.Context, call simcall.Call, perform func() error) error {
		if call.Action == "CreateListener" && refuse {
			return &smithy.GenericAPIError{
				Code: "CertificateNotFound", Message: "no such certificate", Fault: smithy.FaultClient,
			}
		}
		return perform()
	}})
	w.submit(ip(annotations{"ssl-cert": cert(1)}))
	w.Settle()
	equal(w, "hostname", w.Hostname(web), "")
	w.MustNotServe(web, events.ServingNotApplied, "certificate")
	refuse = false
	w.gate()
	w.mustServe(80)
}
