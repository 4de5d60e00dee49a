package serving

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/test/harness"
)

const (
	checkPort   = "healthcheck-port"
	failedCheck = "NewHealthCheckFails"
)

// listenOn gives "web" a pod on each node that answers on those ports alone.
func (w *world) listenOn(numbers ...int32) {
	for _, node := range w.NodeNames() {
		w.AddPod(harness.Pod{App: web, Node: node, Ports: numbers})
	}
}

func TestAFailingHealthCheckNeverReachesTheServingGroup(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.listenOn(8080)
		w.create(ip(nil))
		old := w.group(80).ARN
		w.try(annotations{checkPort: "8008"})
		w.says(failedCheck, "Port 80 keeps its old health check", "TCP on port 8008", "no target passes")
		w.Run(time.Hour)
		same(w, "reached", w.reached(80), w.addresses(web)...)

		// A gap between pods is no reason to give up.
		w.Scale(web, 0)
		w.says(failedCheck, "no target to try it on")
		w.listenOn(8080)
		w.says(failedCheck)
		same(w, "reached", w.reached(80), w.addresses(web)...)

		for _, pod := range w.Pods(web) {
			pod.Ports = nil
		}
		w.recovers()
		equal(w, "group", w.group(80).ARN, old)
		equal(w, "health check port", w.group(80).HealthCheck.Port, "8008")
		w.MustNeedNoException()
		w.MustLeaveNothing()
	})
}

func TestUndoingAFailingHealthCheckRemovesItsTwin(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.listenOn(8080)
		w.create(ip(annotations{"target-group-attributes": "stickiness.enabled=true"}))
		w.try(annotations{checkPort: "8008"})
		w.says(failedCheck)
		w.change(annotations{checkPort: ""})
		equal(w, "changes of a health check", w.calls("ModifyTargetGroup"), 0)
		w.MustNeedNoException()
	})
}

func TestATwinSurvivesALostTable(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.listenOn(8080)
	w.create(ip(nil))
	w.try(annotations{checkPort: "8008"})
	w.says(failedCheck)
	w.Messages.EmptyTable()
	w.Run(10 * time.Minute)
	w.says(failedCheck)
	equal(w, "groups", len(w.Owned(web).TargetGroups), 2)
	same(w, "reached", w.reached(80), w.addresses(web)...)
	w.change(annotations{checkPort: ""})
}

func TestAFailingHealthCheckHoldsUpNoRollout(t *testing.T) {
	w := newWorld(t, options{})
	w.listenOn(8080)
	w.create(ip(nil))
	w.try(annotations{checkPort: "8008"})
	w.says(failedCheck)
	w.awaitGate(w.addGated(web, 8080))
}

func TestPodsThatPassOnlyTheNewCheckBringItIn(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.listenOn(8080, 8001)
		w.create(ip(annotations{checkPort: "8001"}))
		w.try(annotations{checkPort: "8002"})
		w.awaitGate(w.addGated(web, 8080, 8002))
		w.converge()
		w.MustNeedNoException()
	})
}

func TestANewCheckWaitsForARolloutToReachMostTargets(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.listenOn(8080)
		w.create(ip(nil))
		pods := w.Pods(web)
		pods[0].Ports = nil
		w.try(annotations{checkPort: "8008"})
		w.says(failedCheck, "most of the serving targets fail it")
		same(w, "reached", slices.Compact(slices.Sorted(slices.Values(w.reached(80)))), w.addresses(web)...)
		pods[1].Ports = nil
		w.recovers()
	})
}

func TestEachWeightedGroupTriesANewCheck(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.AddBackends()
		w.create(ip(annotations{"/actions.TCP-80": harness.Weights(0, 70, 30)}))
		for _, pod := range w.Pods("green") {
			pod.Ports = []int32{8080}
		}
		w.try(annotations{checkPort: "8008"})
		w.says(failedCheck)
		same(w, "reached", w.reached(80), append(w.addresses("blue"), w.addresses("green")...)...)
		w.Pods("green")[0].Ports = nil
		w.recovers()
	})
}

func TestACheckThatCannotFailIsAppliedInPlace(t *testing.T) {
	for name, edit := range map[string]annotations{
		"another interval":        {"healthcheck-interval": "20"},
		"TCP in place of HTTP":    {"healthcheck-protocol": "TCP"},
		"TCP on the traffic port": {"healthcheck-protocol": "TCP", checkPort: "traffic-port"},
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, ip(annotations{"healthcheck-protocol": "HTTP", checkPort: "8008"}))
			w.Calls = nil
			w.change(edit)
			equal(w, "groups made", w.calls("CreateTargetGroup"), 0)
		})
	}
}

func TestMendingACheckThatNoTargetPassesDoesNotWait(t *testing.T) {
	w := newWorld(t, options{})
	w.listenOn(8080, 8008)
	w.create(ip(annotations{checkPort: "8080", "healthcheck-protocol": "HTTP"}))
	for _, pod := range w.Pods(web) {
		pod.Ports = []int32{8008}
	}
	w.Calls = nil
	w.change(annotations{checkPort: "8008"})
	equal(w, "groups made", w.calls("CreateTargetGroup"), 0)
}

func TestLeavingPolicyLocalChangesTheCheckAtOnce(t *testing.T) {
	w := newWorld(t, options{AWS: awssim.Options{StaleReads: 15 * time.Second}})
	w.submit(nil, udp(53, 5353))
	w.try(nil, policy(corev1.ServiceExternalTrafficPolicyLocal))
	w.converge()
	w.Calls = nil
	w.change(nil, policy(corev1.ServiceExternalTrafficPolicyCluster))
	equal(w, "groups made", w.calls("CreateTargetGroup"), 0)
}

func TestTheProxyHeaderIsTriedOnAnHTTPCheckOfAnotherPort(t *testing.T) {
	w := serve(t, annotations{checkPort: "10256", "healthcheck-protocol": "HTTP", "healthcheck-path": "/healthz"})
	w.try(annotations{"proxy-protocol": "*"})
	w.says(failedCheck, "proxy protocol header")
	same(w, "reached", w.reached(80), w.instances()...)
	w.change(annotations{"healthcheck-protocol": "TCP", "healthcheck-path": ""})
	has(w, w.group(80).Attributes, "proxy_protocol_v2.enabled=true")
	w.change(annotations{"healthcheck-protocol": "HTTP", "healthcheck-path": "/healthz", "proxy-protocol": ""})
	w.MustNeedNoException()
}

func TestAnUntriedCheckIsTakenBackWhenItFails(t *testing.T) {
	w := newWorld(t, options{AWS: awssim.Options{SlowVerdicts: true, Unsure: awssim.Unsure{GroupsPerAction: 1}}})
	w.listenOn(8080)
	w.create(ip(nil))
	w.try(annotations{checkPort: "8008"})
	w.says(failedCheck, "taken back", "port 8008")
	w.Run(time.Hour)
	w.Scale(web, 2)
	w.says(failedCheck)
	equal(w, "changes of the health check", w.calls("ModifyTargetGroup"), 2)
	same(w, "reached", w.reached(80), w.addresses(web)...)
	equal(w, "groups", len(w.Owned(web).TargetGroups), 1)

	for _, pod := range w.Pods(web) {
		pod.Ports = nil
	}
	w.change(annotations{"additional-resource-tags": "try=2"})
	equal(w, "health check port", w.group(80).HealthCheck.Port, "8008")
}

func TestACheckOnAnotherPortDoesNotVouchForADeadTargetPort(t *testing.T) {
	for name, edit := range map[string]annotations{
		"on the same load balancer": nil,
		"on a replacement":          {"scheme": "internet-facing", allowReplacement: "true"},
	} {
		t.Run(name, func(t *testing.T) {
			eitherWay(t, func(w *world) {
				w.create(ip(annotations{checkPort: "8008"}))
				w.try(edit, deadPort)
				w.says("NewTargetsUnhealthy", fmt.Sprint(harness.DeadPort), "none takes a connection")
				same(w, "reached", w.reached(80), w.addresses(web)...)
				w.try(nil, targetPort("8081"))
				w.converge()
				equal(w, "health check port", w.group(80).HealthCheck.Port, "8008")
				w.MustNeedNoException()
			})
		})
	}
}

func TestALiveTargetPortDoesNotVouchForADeadCheck(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.create(ip(nil))
		w.try(annotations{checkPort: fmt.Sprint(harness.DeadPort)}, targetPort("8081"))
		w.says("NewTargetsUnhealthy", "none passes its health check")
		same(w, "reached", w.reached(80), w.addresses(web)...)
	})
}

// The writer's pass for any Service can open a claimed rule, so targets that fail for want of it may serve a moment
// later.
func TestTargetsThatAwaitTheirRuleAreNotLeftForAnEmptyGroup(t *testing.T) {
	w := newWorld(t, options{})
	w.HoldRuleWriter(2 * time.Minute)
	w.submit(ip(nil))
	w.Run(time.Minute)
	w.try(nil, targetPort("htpp"))
	w.says("NewTargetsUnhealthy")
	same(w, "reached", w.reached(80), w.addresses(web)...)
}
