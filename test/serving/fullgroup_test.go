package serving

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/test/harness"
)

// Each edit ends with no more rules than the group takes, but needs the old and the new ones on the way.
func TestAnEditWithNoRoomForItsOverlapKeepsServing(t *testing.T) {
	for name, edit := range map[string]func(w *world, service *corev1.Service){
		"other zones": func(w *world, service *corev1.Service) { w.PlaceIn(service, 1, 2) },
		"a replacement": func(w *world, service *corev1.Service) {
			harness.SetAnnotations(service, annotations{"scheme": "internet-facing", allowReplacement: "true"})
			w.PlaceIn(service, 0, 1)
		},
		"getting security groups": func(_ *world, service *corev1.Service) {
			harness.SetAnnotations(service, annotations{"disable-nlb-sg": "", allowReplacement: "true"})
		},
		"ip targets": func(_ *world, service *corev1.Service) { harness.SetAnnotations(service, ip(nil)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, withRuleQuota(3))
			w.submit(annotations{"disable-nlb-sg": "true", sourceRanges: "10.0.200.0/24"})
			w.Edit(web, func(service *corev1.Service) { w.PlaceIn(service, 0, 1) })
			w.converge()
			equal(w, "node rules", len(w.nodeRules()), 3)

			w.Edit(web, func(service *corev1.Service) { edit(w, service) })
			w.Run(20 * time.Minute)
			w.mustServe(80)
			w.MustSay(web, "QuotaExceeded")

			w.SetQuotas(awssim.Quotas{})
			w.Run(time.Hour)
			w.MustBeReady(web)
			w.mustServe(80)
			w.MustNeedNoException()
		})
	}
}
