package serving

import (
	"testing"
	"time"

	"nlbsync.dev/nlbsync/test/harness"
)

func (w *world) addGated(app string, listens ...int32) *harness.Pod {
	return w.AddPod(harness.Pod{App: app, Gated: true, Ports: listens})
}

func (w *world) awaitGate(pod *harness.Pod) {
	w.t.Helper()
	if !w.RunUntil(2*time.Minute, func() bool { return w.GateOpen(pod) }) {
		w.t.Fatalf("the gate of %s stays shut; the Service says %+v", pod.Name, w.Ready(web))
	}
	w.SyncSlices(pod.App)
}

func (w *world) mustStayGated(pod *harness.Pod) {
	w.t.Helper()
	equal(w, "the gate opened", w.RunUntil(5*time.Minute, func() bool { return w.GateOpen(pod) }), false)
}

func TestAGateWaitsForEveryGroupOfEveryService(t *testing.T) {
	w := serve(t, ip(nil), tcp(80, 8080), tcp(443, 8443))
	admin := harness.NewService("admin", ip(nil), tcp(80, 9000))
	admin.Spec.Selector["app"] = web
	w.Apply(admin)
	w.Settle()
	for _, listens := range [][]int32{{8080, 9000}, {8080, 8443}} {
		pod := w.addGated(web, listens...)
		w.mustStayGated(pod)
		pod.Ports = nil
		w.awaitGate(pod)
	}
	same(w, "reached", w.reached(443), w.addresses(web)...)
	w.MustLeaveNothing()
}

func TestGatesOfWeightedBackends(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.AddBackends()
		w.create(ip(annotations{"/actions.TCP-80": harness.Weights(0, 100, 0)}))
		w.awaitGate(w.addGated("green"))
		w.awaitGate(w.addGated(web))
		blue := w.addGated("blue", 1)
		w.mustStayGated(blue)
		blue.Ports = nil
		w.awaitGate(blue)
	})
}

func TestGatesOfPodsThatNoGroupShouldHoldOpen(t *testing.T) {
	for name, a := range map[string]annotations{
		"instance targets":     nil,
		"invalid from birth":   ip(annotations{"scheme": "public"}),
		"with no such subnets": ip(annotations{"subnets": "nowhere"}),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			w.submit(a)
			w.Settle()
			w.awaitGate(w.addGated(web, 1))
			w.awaitGate(w.addGated("unselected"))
		})
	}
}

func TestGatesKeepWorkingWhileTheSpecIsInvalid(t *testing.T) {
	w := serve(t, ip(nil))
	w.try(annotations{"scheme": "public"})
	pod := w.addGated(web, 1)
	w.mustStayGated(pod)
	pod.Ports = nil
	w.awaitGate(pod)
}

func TestGatesOfANewServiceWaitForItsBalancer(t *testing.T) {
	w := newWorld(t, options{})
	w.submit(ip(nil))
	pod := w.addGated(web)
	w.awaitGate(pod)
	same(w, "reached", w.reached(80), w.addresses(web)...)
}

func TestAPortWithNoListenerBlocksNoGate(t *testing.T) {
	w := serve(t, ip(nil))
	w.AWS.RemoveCertificate(cert(1))
	w.try(annotations{"ssl-cert": cert(1), "ssl-ports": "443"}, ports(tcp(80, 8080), tcp(443, 8443)))
	w.says("CertificateNotFound")
	w.awaitGate(w.addGated(web))
}

// An open gate would let a rollout end the last pod that clients can reach.
func TestAPodInAZoneThatTheBalancerLacksWaitsForThatZone(t *testing.T) {
	w := serve(t, ip(annotations{zonePolicy: "Keep"}))
	node := w.AddNodeIn("node-d", w.addSubnet("d", "10.0.210.0/24", internalRole+"=1"))
	pod := w.AddPod(harness.Pod{App: web, Gated: true, Node: node.Name})
	w.mustStayGated(pod)
	w.MustHaveEvent(web, "ZoneNotEnabled", "readiness gate", "Follow")
	w.try(annotations{zonePolicy: "Follow"})
	w.awaitGate(pod)
}

func TestARolloutThatChangesTheTargetPortAlwaysServes(t *testing.T) {
	eitherWay(t, func(w *world) {
		for range 3 {
			w.AddPod(harness.Pod{App: web, Ports: []int32{8080}})
		}
		w.create(ip(nil))
		w.try(nil, targetPort("8081"))
		for _, old := range w.Pods(web) {
			w.awaitGate(w.addGated(web, 8081))
			w.RemovePod(old.Name)
			w.mustServe(80)
		}
		w.converge()
		same(w, "reached", w.reached(80), w.addresses(web)...)
	})
}

func TestARolloutOfOnePodOntoANewTargetPortAlwaysServes(t *testing.T) {
	eitherWay(t, func(w *world) {
		old := w.AddPod(harness.Pod{App: web, Ports: []int32{8080}})
		w.create(ip(nil))
		w.try(nil, targetPort("8081"))
		w.awaitGate(w.addGated(web, 8081))
		w.RemovePod(old.Name)
		w.mustServe(80)
	})
}

func TestDeletingTheServiceOpensItsGates(t *testing.T) {
	w := serve(t, ip(nil))
	pod := w.addGated(web, 1)
	w.mustStayGated(pod)
	w.Delete(web)
	w.awaitGate(pod)
}

func TestAReplacedBalancerHoldsNoGate(t *testing.T) {
	w := serve(t, ip(nil))
	w.awaitHandOver(w.replace())
	w.try(nil, targetPort("8081"))
	w.awaitGate(w.addGated(web, 8081))
	equal(w, "load balancers", w.balancers(), 2)
}
