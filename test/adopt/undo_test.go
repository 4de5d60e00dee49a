package adopt

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/test/harness"
)

func TestUndoingAnUnfinishedEditReturnsToTheKeptValues(t *testing.T) {
	t.Parallel()
	deadPort := fmt.Sprint(harness.DeadPort)
	for name, edit := range map[string]func(*corev1.Service){
		"a health check that fails": func(service *corev1.Service) {
			harness.SetAnnotations(service, annotations{"healthcheck-port": deadPort, "healthcheck-protocol": "TCP"})
		},
		"targets that fail": func(service *corev1.Service) {
			harness.SetAnnotations(service, annotations{"nlb-target-type": "instance", "healthcheck-port": deadPort})
		},
		"a replacement in its overlap": func(service *corev1.Service) {
			harness.SetAnnotations(service, annotations{
				"scheme": "internet-facing", allowReplacement: "true", "nlbsync.dev/replacement-overlap": "1h",
				"ip-address-type": "ipv4", "ssl-negotiation-policy": tls12,
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t)
			s.addTuned(tls13)
			s.adopt("web")
			first, manifest := s.Balancer("web"), s.Service("web").DeepCopy().Annotations
			tuned := s.tuning(first, 443)
			s.Edit("web", edit)
			s.Run(8 * time.Minute)
			s.Edit("web", func(service *corev1.Service) { service.Annotations = manifest })
			s.converge()
			same(t, "the balancer", s.Balancer("web").ARN, first.ARN)
			same(t, "the TLS port", s.tuning(s.Balancer("web"), 443), tuned)
		})
	}
}
