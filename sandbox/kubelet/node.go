package kubelet

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// ReadyCondition is the condition of a node whose kubelet has reported in.
func ReadyCondition() corev1.NodeCondition {
	now := metav1.Now()
	return corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: now,
		LastTransitionTime: now,
	}
}

func readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return ""
}

// syncNode makes a new node Ready, but never overrules what a user has set.
func (k *Kubelet) syncNode(ctx context.Context, name string) error {
	for _, pod := range slices.Concat(find[*corev1.Pod](k.pods, name), find[*corev1.Pod](k.pods, "")) {
		k.queue.Add(task{pod: pod.Namespace + "/" + pod.Name})
	}
	node := get[corev1.Node](k.nodes, name)
	if node == nil || readiness(node) != "" {
		return nil
	}
	node = node.DeepCopy()
	node.Status.Conditions = append(node.Status.Conditions, ReadyCondition())
	_, err := k.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}

// schedule takes the fitting nodes in turn, EC2 instances first. A pod that fits
// none is looked at again when a node changes.
func (k *Kubelet) schedule(ctx context.Context, pod *corev1.Pod) error {
	if len(pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	var instances, others []string
	for _, object := range k.nodes.GetStore().List() {
		switch node := object.(*corev1.Node); {
		case !fits(pod, node):
		case Instance(node) != "":
			instances = append(instances, node.Name)
		default:
			others = append(others, node.Name)
		}
	}
	candidates := instances
	if len(candidates) == 0 {
		candidates = others
	}
	if len(candidates) == 0 {
		return nil
	}
	slices.SortFunc(candidates, strings.Compare)
	return k.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: candidates[k.turn.Add(1)%uint64(len(candidates))]},
	}, metav1.CreateOptions{})
}

func fits(pod *corev1.Pod, node *corev1.Node) bool {
	if node.Spec.Unschedulable || readiness(node) != corev1.ConditionTrue || !namedByAffinity(pod, node.Name) {
		return false
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, taint) {
			return false
		}
	}
	return labels.SelectorFromValidatedSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels))
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == taint.Key) && (t.Effect == "" || t.Effect == taint.Effect) &&
			(t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
	})
}

// namedByAffinity honours the one kind of affinity by which a DaemonSet picks its pod's node.
func namedByAffinity(pod *corev1.Pod, node string) bool {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil ||
		affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && !slices.Contains(field.Values, node) {
				return false
			}
		}
	}
	return true
}
