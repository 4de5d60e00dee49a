package core_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/cmd/forwarder/memcluster"
	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/convert"
	"nlbsync.dev/nlbsync/shared/names"
)

const (
	changed   = events.TypeServiceChanged
	deleted   = events.TypeServiceDeleted
	endpoints = events.TypeEndpointsChanged
	nodes     = events.TypeNodesChanged
)

func release(status *events.Status) {
	status.Ready, status.Reason, status.Released, status.Ingress = false, "Deleting", true, &events.Address{}
}

func TestFinalizerAndConditionPrecedeEveryServiceEvent(t *testing.T) {
	w := newWorld(t)
	w.lead()
	w.expect(nodes)
	w.onPublish = func(event events.Event) error {
		if event.Payload.Type() == changed {
			same(t, "finalizers", []string{names.Finalizer}, w.GetService(web).Finalizers)
			same(t, "reason", "Reconciling", w.condition(web).Reason)
		}
		return nil
	}
	w.BeforeWrite = func(memcluster.Write) error { return errors.New("denied by a webhook") }
	w.PutService(loadBalancer("web"))
	w.advance(time.Minute)
	w.echo(events.InventoryChecked{ResendServices: []events.Key{web}, ResendEndpoints: []events.Key{web}})
	w.expect()
	w.expectEvents(web, "Warning UpdateFailed")

	w.BeforeWrite = nil
	w.advance(15 * time.Second)
	w.expect(changed, endpoints)
	w.answer(web, nil)
	w.expectReady(web, "True/Reconciled")
	w.annotate(web, prefix+"scheme", "internal")
	w.expect(changed)

	for i, event := range w.all[1:] {
		if !event.Version.After(w.all[i].Version) || event.ChangeID == w.all[i].ChangeID {
			t.Errorf("%+v follows %+v", event.Header, w.all[i].Header)
		}
	}
}

func TestIrrelevantChangesCostNothing(t *testing.T) {
	w := serving(t)
	writes := w.Writes()
	w.annotate(web, "example.com/owner", "ann")
	w.EditService(web, func(s *corev1.Service) { s.Labels = map[string]string{"a": "b"} })
	annotated := clusterIP("internal")
	annotated.Annotations = map[string]string{prefix + "type": "external", prefix + "nlb-target-type": "ip"}
	w.PutService(annotated)
	otherClass := loadBalancer("other")
	otherClass.Spec.LoadBalancerClass = new("service.k8s.aws/nlb")
	w.PutService(otherClass)
	same(t, "inventory entries", 1, len(w.inventory()))
	w.expect()
	same(t, "writes", writes, w.Writes())
}

func TestMissingFinalizerIsPutBack(t *testing.T) {
	w := serving(t)
	w.EditService(web, func(s *corev1.Service) { s.Finalizers = []string{"example.com/keep"} })
	w.expect()
	same(t, "finalizers", []string{"example.com/keep", names.Finalizer}, w.GetService(web).Finalizers)
}

func TestAnotherControllersServiceWaitsForAdoption(t *testing.T) {
	shown := corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{{Hostname: "theirs.example.com"}}}
	for name, mark := range map[string]func(*corev1.Service){
		"hostname":  func(s *corev1.Service) { s.Status.LoadBalancer = shown },
		"finalizer": func(s *corev1.Service) { s.Finalizers = []string{lbcFinalizer} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			service := loadBalancer("web")
			mark(service)
			w.PutService(service)
			w.lead()
			w.lead()
			w.expect(nodes, nodes)
			w.expectReady(web, "False/AdoptionRequired", "nlbsync adopt shop/web")
			w.expectEvents(web, "Warning AdoptionRequired")
			same(t, "finalizers", service.Finalizers, w.GetService(web).Finalizers)
			same(t, "inventory", nil, w.inventory())

			w.EditService(web, func(s *corev1.Service) { s.Finalizers = []string{names.Finalizer} })
			w.expect(changed, endpoints)
			w.expectReady(web, "False/Reconciling")
		})
	}
}

func TestCloudProviderFinalizerAloneIsNoClaim(t *testing.T) {
	w := newWorld(t)
	service := loadBalancer("web")
	service.Finalizers = []string{"service.kubernetes.io/load-balancer-cleanup"}
	w.PutService(service)
	w.lead()
	w.expect(nodes, changed, endpoints)
}

func TestReleasedServiceIsForgottenAndNeverDeleted(t *testing.T) {
	w := serving(t)
	w.EditService(web, func(s *corev1.Service) { s.Status.Conditions[0].Reason = names.ReasonAdoptionRequired })
	w.drain()
	w.EditService(web, func(s *corev1.Service) { s.Finalizers = nil })
	w.expectReady(web, "False/AdoptionRequired")
	same(t, "inventory", nil, w.inventory())
	w.DeleteService(web)
	w.expect()
}

func TestServiceNoLongerServedIsRefusedAndStaysInTheInventory(t *testing.T) {
	w := newWorld(t)
	service := loadBalancer("web")
	service.Spec.LoadBalancerClass = new("service.k8s.aws/nlb")
	w.PutService(service)
	w.config.TakeOver = true
	w.lead()
	same(t, "refusal", nil, last[*events.Service](w).Refusal)
	w.config.TakeOver = false
	w.lead()
	w.echo(events.InventoryChecked{ResendServices: []events.Key{web}})
	refused := last[*events.Service](w)
	same(t, "reason", "NotServed", refused.Refusal.Reason)
	same(t, "hash", refused.ContentHash(), w.inventory()[0].Hash)
}

func TestOversizedServiceIsRefusedAloneAndCanStillBeDeleted(t *testing.T) {
	w := serving(t)
	w.annotate(web, "nlbsync.dev/deletion-policy", "Retain")
	w.annotate(web, prefix+"additional-resource-tags", strings.Repeat("x", events.MaxAnnotationBytes))
	event := last[*events.Service](w)
	same(t, "event", &events.Service{Ref: event.Ref, Hash: event.ContentHash(),
		Refusal: &events.Notice{Reason: "TooLarge", Message: event.Refusal.Message}}, event)
	w.DeleteService(web)
	same(t, "policy", "Retain", last[*events.Deletion](w).Annotations["nlbsync.dev/deletion-policy"])
}

func TestBackendChangeReachesEveryServiceThatNamesIt(t *testing.T) {
	w := newWorld(t)
	w.PutService(weighted("web", "blue"))
	w.PutService(weighted("internal", "blue"))
	w.lead()
	same(t, "backends", nil, last[*events.Service](w).Backends)
	w.take()
	w.PutService(clusterIP("blue"))
	sent := payloads[*events.Service](w.take())
	same(t, "events", 2, len(sent))
	for _, service := range sent {
		same(t, "backends",
			[]events.Backend{
				{Name: "blue", Ports: []events.Port{{Name: "http", Protocol: "TCP", Port: 80, TargetPort: "8080"}}},
			}, service.Backends)
	}
	w.run("blue", "10.0.0.1")
	w.expect(endpoints, endpoints)
}

func TestDeletionHoldsTheFinalizerUntilReleased(t *testing.T) {
	w := serving(t)
	living := w.readyStatus(web)
	w.DeleteService(web)
	w.expect(deleted)
	entry := w.inventory()[0]
	same(t, "entry", events.InventoryEntry{Ref: living.Ref, Hash: last[*events.Deletion](w).Hash, StatusSeq: 1}, entry)
	w.answer(web, func(s *events.Status) { release(s); s.InputHash = living.InputHash })
	w.answer(web, func(s *events.Status) { release(s); s.UID = "another" })
	w.expectReady(web, "False/Reconciling")
	w.answer(web, release)
	same(t, "Service", nil, w.GetService(web))
	same(t, "inventory", nil, w.inventory())
	w.expect()
}

func TestChangingTheTypeDeletesAndLeavesNoTrace(t *testing.T) {
	for _, finalizers := range [][]string{{names.Finalizer, "example.com/keep"}, {"example.com/keep"}} {
		w := serving(t)
		theirs := metav1.Condition{Type: "example.com/Checked", Status: metav1.ConditionTrue, Reason: "Fine"}
		w.EditService(web, func(s *corev1.Service) {
			s.Spec, s.Finalizers, s.Status.Conditions = clusterIP("web").Spec, finalizers, append(s.Status.Conditions, theirs)
		})
		w.expect(deleted)
		w.answer(web, release)
		same(t, "finalizers", []string{"example.com/keep"}, w.GetService(web).Finalizers)
		same(t, "status", corev1.ServiceStatus{Conditions: []metav1.Condition{theirs}}, w.GetService(web).Status)
		same(t, "inventory", nil, w.inventory())
		w.expect()
	}
}

func (w *world) forceDelete(key events.Key) {
	w.EditService(key, func(s *corev1.Service) { s.Finalizers, s.DeletionTimestamp = nil, new(metav1.NewTime(w.now)) })
}

func TestVanishedServiceIsReportedHoweverLongItTakes(t *testing.T) {
	w := serving(t)
	w.annotate(web, "nlbsync.dev/deletion-policy", "Retain")
	w.expect(changed)
	w.onPublish = func(events.Event) error { return errors.New("no route") }
	w.forceDelete(web)
	w.advance(time.Hour)
	w.onPublish = nil
	w.advance(time.Minute)
	w.expect(deleted)
	same(t, "policy", "Retain", last[*events.Deletion](w).Annotations["nlbsync.dev/deletion-policy"])
	same(t, "failing tasks", 0, w.driver.Stats().FailingTasks)
}

func TestRecreatedServiceSupersedesTheDeletion(t *testing.T) {
	w := serving(t)
	old := w.readyStatus(web)
	w.forceDelete(web)
	w.PutService(loadBalancer("web"))
	w.expect(changed, endpoints)
	w.deliver(w.header(50), old)
	w.expectReady(web, "False/Reconciling")

	w.forceDelete(web)
	w.PutService(clusterIP("web"))
	w.expect(deleted)
}

func TestFailedPublishShowsAndIsRetriedWithTheNewestState(t *testing.T) {
	w := serving(t)
	attempts := 0
	w.onPublish = func(event events.Event) error {
		if event.Payload.Type() != changed {
			return nil
		}
		attempts++
		return fmt.Errorf("AccessDeniedException, request %d", attempts)
	}
	w.annotate(web, prefix+"scheme", "first")
	w.advance(10 * time.Second)
	w.expectReady(web, "False/Reconciling")
	w.advance(2 * time.Minute)
	w.expectReady(web, "False/PublishFailed", "AccessDeniedException", "events:PutEvents")
	w.expectEvents(web, "Normal Reconciled", "Warning PublishFailed")
	if attempts > 20 {
		t.Errorf("%d attempts: want backoff", attempts)
	}
	w.onPublish = nil
	w.annotate(web, prefix+"scheme", "second")
	w.advance(20 * time.Second)
	w.expect(changed)
	same(t, "scheme", "second", last[*events.Service](w).Annotations[prefix+"scheme"])
	w.expectReady(web, "False/Reconciling")
}

func TestUndoneEditDoesNotStayReconciling(t *testing.T) {
	w := serving(t)
	original := w.readyStatus(web)
	w.annotate(web, prefix+"nlb-target-type", "instance")
	w.annotate(web, prefix+"nlb-target-type", "ip")
	w.expect()
	w.expectReady(web, "True/Reconciled")

	// This time the edit is sent, but the functions miss it and so see no change.
	w.annotate(web, prefix+"nlb-target-type", "instance")
	w.drain()
	w.annotate(web, prefix+"nlb-target-type", "ip")
	w.expectReady(web, "False/Reconciling")
	same(t, "statusSeq", 0, w.inventory()[0].StatusSeq)
	w.deliver(w.header(1), original)
	w.expectReady(web, "True/Reconciled")
}

func TestServiceEventAcceptsAManifestThatWasNeverApplied(t *testing.T) {
	service := loadBalancer("web")
	service.Spec.Ports = []corev1.ServicePort{{Port: 443}}
	service.Annotations["example.com/owner"] = "ann"
	event := convert.ServiceEvent(service, func(string) *corev1.Service { return nil })
	same(t, "event", &events.Service{
		Ref: events.Ref{Key: web}, Hash: event.ContentHash(), Class: names.Class,
		Annotations: map[string]string{prefix + "nlb-target-type": "ip"},
		Ports:       []events.Port{{Protocol: "TCP", Port: 443, TargetPort: "443"}},
	}, event)
}
