package faults

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/infra/sandbox/simcall"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

// nodeIn names a node of that zone, by number.
func nodeIn(w *World, zone int) (name string) {
	for _, name = range w.NodeNames() {
		if w.Node(name).Zone == w.Network.Zones[zone].Name {
			break
		}
	}
	return name
}

// servingFromFirstZone starts a Service in three zones whose only pod is in the first.
func servingFromFirstZone(t *testing.T, annotations Annotations) *World {
	w := guarded(t, Options{})
	w.AddPod(Pod{App: "web", Node: nodeIn(w, 0)})
	service := NewService("web", annotations, TCP(80, 8080))
	service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	w.Apply(service)
	w.Settle()
	return w
}

func mustBeInZones(t *testing.T, w *World, count int) {
	t.Helper()
	if subnets := w.Balancer("web").Subnets; len(subnets) != count || len(w.Paths("web", 80, "tcp")) == 0 || len(w.Excused) > 0 {
		t.Fatalf("want %d zones and a path; got %v, paths %v, exceptions %v", count, subnets, w.Paths("web", 80, "tcp"), w.Excused)
	}
}

func TestAZoneWithEveryHealthyTargetStaysUntilAnotherHasOne(t *testing.T) {
	for _, annotations := range []Annotations{nil, ip} {
		w := servingFromFirstZone(t, annotations)
		w.Edit("web", func(service *corev1.Service) { w.PlaceIn(service, 1, 2) })
		w.Settle()
		w.MustSay("web", "NewTargetsUnhealthy", "stays in us-east-1a", "port 80")
		mustBeInZones(t, w, 3)
		w.AddPod(Pod{App: "web", Node: nodeIn(w, 1)})
		w.Run(time.Minute)
		w.MustBeReady("web")
		mustBeInZones(t, w, 2)
		w.Finish()
	}
}

func TestAZoneStaysForAGroupThatIsTakingOver(t *testing.T) {
	w := guarded(t, Options{})
	for zone, app := range Apps {
		w.AddPod(Pod{App: app, Node: nodeIn(w, zone)})
		w.Apply(NewBackend(app, TCP(80, 8080)))
	}
	w.Apply(NewService("web", Annotations{"nlb-target-type": "ip", "/actions.TCP-80": Weights(0, 100, 0)}, TCP(80, 8080)))
	w.Settle()
	// Blue's pod alone would allow the first zone alone, but green is healthy and takes over at once.
	w.Edit("web", func(service *corev1.Service) {
		SetAnnotations(service, Annotations{"/actions.TCP-80": Weights(0, 0, 100)})
		w.PlaceIn(service, 0)
	})
	w.Settle()
	w.MustSay("web", "NewTargetsUnhealthy", "stays in us-east-1b")
	mustBeInZones(t, w, 3)
}

func TestAHeldTargetIsNoReasonToLeaveAZone(t *testing.T) {
	w := servingFromFirstZone(t, ip)
	w.AddPod(Pod{App: "next", Node: nodeIn(w, 1)})
	w.Edit("web", func(service *corev1.Service) { service.Spec.Selector["app"] = "next" })
	w.Run(time.Second)
	w.Edit("web", func(service *corev1.Service) { w.PlaceIn(service, 0) })
	// The old target in the first zone outlasts the new one's first checks.
	w.Chaos.At = func(call simcall.Call) Fault {
		if call.Action == "DeregisterTargets" {
			return Throttle
		}
		return NoFault
	}
	w.Run(time.Minute)
	w.Chaos.At = nil
	w.Run(20 * time.Minute)
	w.MustSay("web", "NewTargetsUnhealthy", "stays in us-east-1b")
	mustBeInZones(t, w, 3)
}
