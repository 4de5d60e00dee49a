package core_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/cmd/forwarder/memcluster"
	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/names"
)

const lbcGate = "target-health.elbv2.k8s.aws/k8s-shop-web-0123456789"

func (w *world) expectGate(address string, want corev1.ConditionStatus, mention string) {
	w.t.Helper()
	w.drain()
	gate := w.Pod(podKey(address)).Gates[0]
	if gate.Status != want || !strings.Contains(gate.Message, mention) {
		w.t.Errorf("gate is %+v, want %q mentioning %q", gate, want, mention)
	}
}

func (w *world) clearing(address string) func(*events.Status) {
	return func(s *events.Status) {
		s.InputHash, s.ClearedPods = "older", list("zzz", w.Pod(podKey(address)).UID, "aaa")
	}
}

func TestGateWaitsForEveryServiceThatShouldHoldThePod(t *testing.T) {
	w := serving(t)
	w.PutService(weighted("edge", "web"))
	w.PutService(loadBalancer("unrelated"))
	w.PutPod(pod("web", one, names.ReadinessGate))
	w.PutSlice(w.slice("web", "!"+one))
	w.expectGate(one, "False", "shop/edge")
	w.answer("shop/edge", w.clearing(one))
	w.expectGate(one, "False", "shop/web")
	w.answer("shop/edge", nil)
	w.answer(web, w.clearing(one))
	w.expectGate(one, "False", "shop/edge")
	w.answer("shop/edge", w.clearing(one))
	w.expectGate(one, "True", "")

	// It stays a target while its slice still says that it is not ready.
	same(t, "endpoints", []events.Endpoint{{Address: one, Zone: "us-east-1a", Instance: "i-0a"}},
		last[*events.Endpoints](w).Backends[0].Sets[0].Endpoints)
	w.answer(web, nil)
	w.expectGate(one, "True", "")
}

func TestGateNeverBlocksAPodThatNoGroupShouldHold(t *testing.T) {
	for name, letGo := range map[string]func(*world){
		"instance targets": func(w *world) { w.annotate(web, prefix+"nlb-target-type", "instance") },
		"deleted":          func(w *world) { w.DeleteService(web) },
		"vanished":         func(w *world) { w.forceDelete(web) },
		"narrowed": func(w *world) {
			w.EditService(web, func(s *corev1.Service) { s.Spec.Selector["tier"] = "back" })
		},
		"relabelled": func(w *world) { w.EditPod(podKey(one), func(p *corev1.Pod) { p.Labels = nil }) },
	} {
		t.Run(name, func(t *testing.T) {
			w := serving(t)
			w.PutPod(pod("web", one, names.ReadinessGate))
			w.PutPod(pod("batch", two, names.ReadinessGate))
			w.lead()
			w.expectGate(one, "False", "shop/web")
			w.expectGate(two, "True", "")
			letGo(w)
			w.expectGate(one, "True", "")
		})
	}
}

func TestLBCGateIsOursOnlyOnceNoServiceOfLBCSelectsThePod(t *testing.T) {
	w := serving(t)
	theirs := loadBalancer("theirs")
	theirs.Finalizers, theirs.Spec.Selector = list(lbcFinalizer), map[string]string{"app": "web", "tier": "front"}
	w.PutService(theirs)
	w.PutPod(pod("web", one, lbcGate))
	w.PutPod(pod("ingress-backend", two, lbcGate))
	w.PutSlice(w.slice("web", "!"+one))
	gatedPod := func() string { return last[*events.Endpoints](w).Backends[0].Sets[0].Endpoints[0].GatedPod }
	w.expectGate(one, "", "")
	same(t, "gated pod", "", gatedPod())

	w.forceDelete("shop/theirs")
	w.expectGate(one, "False", "shop/web")
	same(t, "gated pod", w.Pod(podKey(one)).UID, gatedPod())
	w.answer(web, w.clearing(one))
	w.expectGate(one, "True", "")
	w.expectGate(two, "", "")
}

func TestNewLeaderKeepsGatesShutForGroupsThatTheSpecNoLongerNames(t *testing.T) {
	for name, open := range map[string]func(*world){
		"cleared": func(w *world) {
			w.answer(web, func(s *events.Status) { s.Needs.Backends = list("web"); w.clearing(one)(s) })
		},
		"no group is left": func(w *world) { w.answer(web, nil) },
		"vanished":         func(w *world) { w.forceDelete(web) },
	} {
		t.Run(name, func(t *testing.T) {
			w := serving(t)
			w.annotate(web, prefix+"nlb-target-type", "instance")
			w.answer(web, func(s *events.Status) { s.Ready, s.Reason, s.Needs.Backends = false, "Switching", list("web") })
			w.PutPod(pod("web", one, names.ReadinessGate))
			w.expectGate(one, "False", "shop/web")
			w.lead()
			w.expectGate(one, "False", "shop/web")
			open(w)
			w.expectGate(one, "True", "")
		})
	}
}

// Pods on a node's network share its address, as when a DaemonSet surges.
func TestGatedPodsThatShareAnAddressAreEachReported(t *testing.T) {
	w := serving(t)
	w.PutPod(pod("web", one))
	w.PutPod(pod("web", two, names.ReadinessGate))
	w.PutPod(pod("web", three, names.ReadinessGate))
	slice := w.slice("web", one, "!"+two, "!"+three)
	for i := range slice.Endpoints {
		slice.Endpoints[i].Addresses = list(one)
	}
	w.PutSlice(slice)
	for range 2 {
		w.expectAddresses(addresses{Targets: list(one)})
		reported := last[*events.Endpoints](w).Backends[0].Sets[0].Endpoints[0].GatedPod
		w.answer(web, func(s *events.Status) { s.ClearedPods = list(reported) })
	}
	w.expectGate(two, "True", "")
	w.expectGate(three, "True", "")
}

func TestOurGateDoesNotOverrideAnotherControllersGate(t *testing.T) {
	const theirs = "example.com/in-service"
	w := serving(t)
	w.PutPod(pod("web", one, names.ReadinessGate, theirs))
	w.PutSlice(w.slice("web", "!"+one))
	w.expectAddresses(addresses{})
	w.EditPod(podKey(one), func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: theirs, Status: corev1.ConditionTrue})
	})
	w.expectAddresses(addresses{Targets: list(one)})
	w.EditPod(podKey(one), func(p *corev1.Pod) {
		p.Status.Conditions[len(p.Status.Conditions)-1].Status = corev1.ConditionFalse
	})
	w.expectAddresses(addresses{Lingering: list(one)})
}

func TestGateThatCannotBeWrittenShowsOnTheService(t *testing.T) {
	w := serving(t)
	w.BeforeWrite = func(memcluster.Write) error { return errors.New("denied by a webhook") }
	w.PutPod(pod("web", one, names.ReadinessGate))
	w.advance(5 * time.Minute)
	w.expectEvents(web, "Normal Reconciled", "Warning UpdateFailed")
	w.expectReady(web, "True/Reconciled")
}
