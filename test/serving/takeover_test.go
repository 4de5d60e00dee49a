package serving

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/test/harness"
)

func TestTakeOverLeavesANewServiceOfTheCloudProviderAlone(t *testing.T) {
	// The cloud provider steps aside only for the exact words external and nlb-ip.
	for _, kind := range []string{"nlb", "External"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, options{TakeOver: true, Sweep: true})
			w.Apply(classless(annotations{"type": kind}))
			w.refuses("AdoptionRequired", "cloud-provider-aws", "external", names.Class)
			same(w, "finalizers", w.Service(web).Finalizers)

			w.Kube.EditService(harness.Key(web), func(service *corev1.Service) {
				service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "theirs.example.com"}}
			})
			w.refuses("AdoptionRequired", "nlbsync adopt")
			w.try(annotations{"type": "external"})
			w.refuses("AdoptionRequired", "nlbsync adopt")
		})
	}
}

func TestAServiceThatComesBackToTypeNLBIsServedWithAWarning(t *testing.T) {
	w := newWorld(t, options{TakeOver: true})
	w.Apply(classless(annotations{"type": "nlb"}))
	w.refuses("AdoptionRequired")
	w.try(annotations{"type": "external"})
	w.converge()
	w.mustLackEvent("CloudProviderConflict")

	w.customised = true
	w.change(annotations{"type": "nlb"})
	w.MustHaveEvent(web, "CloudProviderConflict", "external")
	w.MustHaveEvent(web, "SchemeNotStated", "internal")
	// `kubectl replace` drops the finalizer.
	w.Kube.EditService(harness.Key(web), func(service *corev1.Service) { service.Finalizers = nil })
	w.AddNode()
	w.converge()
	same(w, "finalizers", w.Service(web).Finalizers, names.Finalizer)
	same(w, "reached", w.reached(80), w.instances()...)
	w.MustLeaveNothing()
}
