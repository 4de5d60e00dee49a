package faults

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

func TestTheRolesSufficeForIPv6Targets(t *testing.T) {
	t.Parallel()
	w := guarded(t, Options{Seed: 1})
	pod := w.AddPod(Pod{App: "web", IPv6: true})
	service := NewService("web", Annotations{"nlb-target-type": "ip", "ip-address-type": "dualstack"}, TCP(80, 8080))
	service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv6Protocol}
	w.Apply(service)
	w.Settle()
	w.MustBeReady("web")
	if _, groups := w.Listener("web", 80); len(groups[0].Targets) != 1 || groups[0].Targets[0].ID != pod.Address {
		t.Errorf("the targets are %+v, want %s", groups[0].Targets, pod.Address)
	}
	w.MustLeaveNothing()
}
