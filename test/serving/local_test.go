package serving

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/test/harness"
)

// serveLocally gives "web" policy Local, and a pod on each of the first nodes.
func serveLocally(t *testing.T, pods int) *world {
	w := newWorld(t, options{Sweep: true})
	for _, node := range w.NodeNames()[:pods] {
		w.AddPod(harness.Pod{App: web, Node: node})
	}
	w.create(nil)
	w.change(nil, policy("Local"))
	return w
}

func TestUnderPolicyLocalANodeStaysUntilItsPodsHaveLeft(t *testing.T) {
	for name, mark := range map[string]func(*corev1.Node){
		"Karpenter":  taint("karpenter.sh/disrupted"),
		"autoscaler": taint("ToBeDeletedByClusterAutoscaler"),
		"cordon":     func(node *corev1.Node) { node.Spec.Unschedulable = true },
		"not ready":  readiness("False"),
		"unknown":    readiness("Unknown"),
	} {
		t.Run(name, func(t *testing.T) {
			w := serveLocally(t, 1)
			nodes, ids, old := w.NodeNames(), w.instances(), w.Pods(web)[0]
			w.editNode(nodes[0], mark)
			w.Run(30 * time.Minute)
			same(w, "reached", w.reached(80), ids[0])
			equal(w, "serving", w.IsServing(web), true)

			w.AddPod(harness.Pod{App: web, Node: nodes[1]})
			w.converge()
			same(w, "reached", w.reached(80), ids[:2]...)

			w.RemovePod(old.Name)
			w.converge()
			if name != "cordon" {
				ids = ids[1:]
			}
			same(w, "targets", w.targets(80), ids...)
			w.MustNeedNoException()
		})
	}
}

func TestUnderPolicyLocalAnExclusionLabelIsObeyed(t *testing.T) {
	w := serveLocally(t, 2)
	w.editNode(w.NodeNames()[0], label(corev1.LabelNodeExcludeBalancers, ""))
	w.converge()
	same(w, "targets", w.targets(80), w.instances()[1:]...)
}

func TestALeavingNodeGetsItsRulesAndOutlivesTheTable(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.customised = true
	node := w.AddNode(w.addSecurityGroup("apart"))
	w.editNode(node.Name, taint("karpenter.sh/disrupted"))
	w.AddPod(harness.Pod{App: web, Node: node.Name})
	w.create(nil)
	w.change(nil, policy("Local"))
	same(w, "reached", w.reached(80), node.ID)
	w.Messages.EmptyTable()
	w.Run(20 * time.Minute)
	same(w, "reached", w.reached(80), node.ID)
	w.MustNeedNoException()
}

func TestUnderPolicyLocalPodsThatMoveCostNoWrite(t *testing.T) {
	w := serveLocally(t, 2)
	w.Sweep, w.Calls = false, nil
	w.AddPod(harness.Pod{App: web, Node: w.NodeNames()[2]})
	w.Settle()
	equal(w, "calls", len(w.Calls), 0)
	for _, pod := range w.Pods(web)[:2] {
		w.RemovePod(pod.Name)
	}
	w.Settle()
	equal(w, "writes", w.Writes(), 0)
	equal(w, "serving", w.IsServing(web), true)
}
