package core_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/events"
)

func TestNodeStates(t *testing.T) {
	label := func(key string) func(*corev1.Node) { return func(n *corev1.Node) { n.Labels[key] = "false" } }
	taint := func(key string, effect corev1.TaintEffect) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}} }
	}
	for want, edits := range map[events.NodeState][]func(*corev1.Node){
		events.NodeReady: {
			func(n *corev1.Node) { n.Spec.Unschedulable = true },
			label("node-role.kubernetes.io/control-plane"),
			taint("karpenter.sh/disrupted", corev1.TaintEffectPreferNoSchedule),
		},
		events.NodeUnknown: {func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown }},
		events.NodeExcluded: {
			func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionFalse },
			func(n *corev1.Node) { n.Status.Conditions = nil },
			label("node-role.kubernetes.io/master"),
			label("node.kubernetes.io/exclude-from-external-load-balancers"),
			label("alpha.service-controller.kubernetes.io/exclude-balancer"),
			taint("ToBeDeletedByClusterAutoscaler", corev1.TaintEffectNoSchedule),
			taint("karpenter.sh/disrupted", corev1.TaintEffectNoSchedule),
		},
	} {
		for _, edit := range edits {
			w, n := serving(t), node("a", corev1.ConditionTrue)
			edit(n)
			w.PutNode(n)
			same(t, n.String(), []events.Node{{Name: "a", Instance: "i-0a", Zone: "us-east-1a", State: want}},
				last[*events.Nodes](w).Nodes)
		}
	}
}

func TestNodeWithNoInstanceDoesNotHideTheOthers(t *testing.T) {
	w, hybrid := serving(t), node("b", corev1.ConditionTrue)
	hybrid.Spec.ProviderID = "eks-hybrid:///us-east-1/prod/mi-0123"
	w.PutNode(hybrid)
	sent := last[*events.Nodes](w).Nodes
	same(t, "instances", list("i-0a", ""), list(sent[0].Instance, sent[1].Instance))
}

func TestHeartbeatsUnusedLabelsAndFargatePublishNothing(t *testing.T) {
	w := serving(t)
	beat, fargate := node("a", corev1.ConditionTrue), node("f", corev1.ConditionTrue)
	beat.Status.Conditions[0].LastHeartbeatTime, beat.Labels["pool"] = metav1.NewTime(w.now), "batch"
	fargate.Labels["eks.amazonaws.com/compute-type"] = "fargate"
	w.PutNode(beat)
	w.PutNode(fargate)
	w.expect()
}

func TestNodeLabelsAreThoseThatSpecsAndStatusesNeed(t *testing.T) {
	w := serving(t)
	expect := func(labels map[string]string, keys ...string) {
		t.Helper()
		sent := last[*events.Nodes](w)
		same(t, "keys", keys, sent.LabelKeys)
		same(t, "labels", labels, sent.Nodes[0].Labels)
	}
	pool := map[string]string{"pool": "edge"}
	w.annotate(web, prefix+"target-node-labels", "pool=edge")
	expect(pool, "pool")
	w.answer(web, func(s *events.Status) { s.Needs.NodeLabels = list("pool") })
	w.annotate(web, prefix+"target-node-labels", "gpu=yes")
	expect(pool, "gpu", "pool")
	w.answer(web, nil)
	expect(nil, "gpu")
	w.forceDelete(web)
	expect(nil)
}
