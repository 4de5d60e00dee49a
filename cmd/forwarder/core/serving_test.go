package core_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/names"
)

// answerHealthy reports a healthy target among the endpoints that were last published.
func (w *world) answerHealthy() {
	selector := last[*events.Endpoints](w).Selector
	w.answer(web, func(s *events.Status) {
		s.Serving = &events.Serving{Notice: events.Notice{Reason: events.ServingHealthy}, Selector: selector}
	})
}

// expectServing checks the condition as "Status/Reason", which is "" for none.
func (w *world) expectServing(want string) {
	w.t.Helper()
	w.drain()
	got := ""
	if condition := meta.FindStatusCondition(w.GetService(web).Status.Conditions,
		names.ServingCondition); condition != nil {
		got = string(condition.Status) + "/" + condition.Reason
	}
	same(w.t, "Serving", want, got)
}

func TestServingNeedsTheFunctionsWordOnThePresentPorts(t *testing.T) {
	w := serving(t)
	w.expectServing("False/HealthUnknown")
	w.answerHealthy()
	w.expectServing("True/TargetsHealthy")
	w.lead()
	w.expectServing("True/TargetsHealthy")
	w.annotate(web, prefix+"proxy-protocol", "*")
	w.expectServing("True/TargetsHealthy")
	w.EditService(web, func(s *corev1.Service) { s.Spec.Ports[0].Port++ })
	w.expectServing("False/NotApplied")
	w.answerHealthy()
	w.expectServing("True/TargetsHealthy")
}

func TestServingWaitsForEndpointsThatFollowTheSelector(t *testing.T) {
	w := serving(t)
	w.answerHealthy()
	w.EditService(web, func(s *corev1.Service) { s.Spec.Selector = map[string]string{"app": "green"} })
	w.expectServing("False/NotApplied")
	w.answerHealthy()
	w.expectServing("False/NotApplied")
	w.advance(5 * time.Second)
	w.answerHealthy()
	w.expectServing("True/TargetsHealthy")
}

func TestConditionsObserveTheGeneration(t *testing.T) {
	w := serving(t)
	w.answerHealthy()
	w.EditService(web, func(s *corev1.Service) { s.Generation = 7 })
	w.drain()
	for _, condition := range w.GetService(web).Status.Conditions {
		same(t, condition.Type, 7, condition.ObservedGeneration)
	}
}

func TestServingIsNotLeftTrueOnAServiceThatIsLetGo(t *testing.T) {
	w := serving(t)
	w.answerHealthy()
	w.EditService(web, func(s *corev1.Service) { s.Finalizers, s.Spec.LoadBalancerClass = nil, new("example.com/other") })
	w.expectServing("")
}
