package harness

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/names"
)

// Serving returns the Service's Serving condition, which is empty if it has none.
func (w *World) Serving(name string) metav1.Condition {
	if service := w.Kube.Service(Key(name)); service != nil {
		if condition := meta.FindStatusCondition(service.Status.Conditions, names.ServingCondition); condition != nil {
			return *condition
		}
	}
	return metav1.Condition{}
}

// IsServing reports whether `kubectl wait --for=condition=Serving` would return.
func (w *World) IsServing(name string) bool { return w.Serving(name).Status == metav1.ConditionTrue }

// MustNotServe fails unless Serving is false for that reason, with each of the phrases in its message.
func (w *World) MustNotServe(name, reason string, phrases ...string) {
	w.t.Helper()
	serving := w.Serving(name)
	if serving.Status != metav1.ConditionFalse || serving.Reason != reason || !containsAll(serving.Message, phrases) {
		w.fail("%s should not serve, for %s %q, but has Serving=%s, %s: %s",
			name, reason, phrases, serving.Status, serving.Reason, serving.Message)
	}
}

// MustTellWhoServes compares each Service's Serving condition with the simulator. A change of
// health that no event announces must have had a sweep or a resync.
func (w *World) MustTellWhoServes() {
	w.t.Helper()
	for _, name := range slices.Sorted(maps.Keys(w.applied)) {
		// Healthy targets are not believed until a changed check has had time to fail.
		w.RunUntil(3*time.Minute, func() bool { return w.Serving(name).Reason != events.ServingChecking })
		service, serving := w.Service(name), w.Serving(name)
		if service == nil || w.leader == nil {
			continue
		}
		if w.IsServing(name) {
			for _, port := range service.Spec.Ports {
				if !w.hasHealthyTarget(service, port) {
					w.fail("%s says Serving, but port %d/%s has no healthy target within reach", name, port.Port, port.Protocol)
				}
			}
			continue
		}
		unreached := slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
			return len(w.Paths(name, port.Port, strings.ToLower(string(port.Protocol)))) == 0
		})
		// The simulator's nodes pass their checks without a pod, and an unchecked group serves with no healthy target.
		excused := serving.Reason == events.ServingNoPods && w.lacksReadyPod(service) ||
			serving.Reason == events.ServingUncheckable
		if w.Ready(name).Status == metav1.ConditionTrue && !unreached && !excused {
			w.fail("%s is Ready and every port is reached, but it has Serving=%s, %s: %s", name, serving.Status, serving.Reason,
				serving.Message)
		}
	}
}

// hasHealthyTarget follows Client's connection, unless the Service may keep Client out.
func (w *World) hasHealthyTarget(service *corev1.Service, port corev1.ServicePort) bool {
	var balancer string
	account := w.AWS.Snapshot()
	for _, found := range account.LoadBalancers {
		if strings.EqualFold(found.DNSName, w.Hostname(service.Name)) {
			balancer = found.ARN
		}
	}
	restricted := len(service.Spec.LoadBalancerSourceRanges) > 0
	for key := range service.Annotations {
		restricted = restricted || strings.Contains(key, "source-ranges") || strings.Contains(key, "security-group")
	}
	if !restricted {
		return len(w.AWS.Paths(balancer, port.Port, strings.ToLower(string(port.Protocol)), Client)) > 0
	}
	return slices.ContainsFunc(account.TargetGroups, func(group awssim.TargetGroup) bool {
		return w.AWS.Share(balancer, port.Port, group.ARN) > 0 &&
			slices.ContainsFunc(group.Targets, func(target awssim.Target) bool { return target.State == "healthy" })
	})
}

// lacksReadyPod reports whether the Service, or one that its actions name, has no ready pod.
func (w *World) lacksReadyPod(service *corev1.Service) bool {
	backends := []*corev1.Service{service}
	for name, other := range w.applied {
		for _, value := range service.Annotations {
			if other != nil && strings.Contains(value, `"`+name+`"`) {
				backends = append(backends, other)
			}
		}
	}
	return slices.ContainsFunc(backends, func(backend *corev1.Service) bool {
		return !slices.ContainsFunc(w.byApp[backend.Spec.Selector["app"]], func(pod *Pod) bool {
			return *w.endpoint(pod).Conditions.Ready
		})
	})
}
