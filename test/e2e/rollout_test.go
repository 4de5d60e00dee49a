package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/sandbox/kubelet"
	"nlbsync.dev/nlbsync/shared/names"
)

func TestRolloutRestartAlwaysHasAHealthyTarget(t *testing.T) {
	u := busy.enter(t)
	u.apply(balanced("web", ipTargets))
	nlb := u.awaitServing("web", nil).nlb()
	gated := app("web", 2)
	template := &gated.Spec.Template
	// Pods fail the NLB's checks until the test says, so that no lucky timing can stand in for the gate.
	template.Annotations = map[string]string{kubelet.HealthyAnnotation: "false"}
	template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: names.ReadinessGate}}
	template.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{
		PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}},
	}
	u.apply(gated)
	u.rollOut(2)

	verdict := u.guardTraffic(nlb)
	u.kubectl("rollout", "restart", "deployment/web")
	fresh := u.rollOut(2)
	u.awaitServing("web", webRoutes(fresh))
	u.check(verdict())
}

// rollOut lets new pods turn healthy one by one, and returns their addresses once the Deployment is done.
func (u *user) rollOut(replicas int) (addresses []string) {
	for range replicas {
		pod := u.awaitUnhealthyPod()
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			u.t.Fatalf("%s is Ready while the NLB finds it unhealthy", pod.Name)
		}
		u.kubectl("annotate", "pod", pod.Name, kubelet.HealthyAnnotation+"-")
		addresses = append(addresses, pod.Status.PodIP)
	}
	u.kubectl("rollout", "status", "deployment/web", "--timeout="+patience.String())
	return addresses
}

// awaitUnhealthyPod returns a new pod, as it is after both target groups have found it unhealthy.
func (u *user) awaitUnhealthyPod() (pod corev1.Pod) {
	u.t.Helper()
	u.eventually(func() error {
		verdicts := map[string]int{}
		for _, group := range u.inAWS("web").TargetGroups {
			for _, target := range group.Targets {
				verdicts[fmt.Sprint(target.ID, target.State)]++
			}
		}
		list, err := u.Kube.Client.CoreV1().Pods(u.namespace).List(ctx, metav1.ListOptions{})
		u.check(err)
		for _, pod = range list.Items {
			if pod.Annotations[kubelet.HealthyAnnotation] == "false" && verdicts[pod.Status.PodIP+"unhealthy"] == 2 {
				return nil
			}
		}
		return errors.New("no new pod is registered and unhealthy")
	})
	return pod
}
