package serving

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/test/harness"
)

// reachedBy lists the targets that a client of that transport gets to.
func (w *world) reachedBy(port int32, transport string) (ids []string) {
	for _, path := range w.Paths(web, port, transport) {
		ids = append(ids, path.TargetID)
	}
	return ids
}

func (w *world) healthy(port int32) (ids []string) {
	for _, target := range w.group(port).Targets {
		if target.State == "healthy" {
			ids = append(ids, target.ID)
		}
	}
	return ids
}

func TestProxyProtocolUnderPolicyLocalPassesOnlyNodesWithPods(t *testing.T) {
	for name, on := range map[string]annotations{
		"by annotation": {"proxy-protocol": "*"},
		"by port":       {"proxy-protocol-per-target-group": "80,53"},
		"by attribute":  {"target-group-attributes": proxy + "=true"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			node := w.Node(w.AddPod(harness.Pod{App: web}).Node)
			service := harness.NewService(web, on, tcp(80, 8080), udp(53, 5353))
			service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
			w.Apply(service)
			passes := func() {
				t.Helper()
				same(w, "healthy for TCP", w.healthy(80), node.ID)
				same(w, "healthy for UDP", w.healthy(53), node.ID)
				same(w, "reached by UDP", w.reachedBy(53, "udp"), node.ID)
			}
			w.converge()
			passes()
			off := annotations{}
			for key := range on {
				off[key] = ""
			}
			w.change(off)
			passes()
			equal(w, "protocol of the check", w.group(80).HealthCheck.Protocol, "HTTP")
			w.change(on)
			passes()
			w.MustNeedNoException()
		})
	}
}

func TestProxyProtocolOnUDPNodes(t *testing.T) {
	w := serve(t, annotations{"proxy-protocol": "*"}, udp(53, 5353))
	same(w, "reached", w.reachedBy(53, "udp"), w.instances()...)
}

func TestProxyProtocolOnUDPAloneUnderPolicyLocalRegistersOnlyNodesWithPods(t *testing.T) {
	w := newWorld(t, options{})
	nodes := w.NodeNames()
	first := w.AddPod(harness.Pod{App: web, Node: nodes[0]})
	w.submit(nil, udp(53, 5353))
	w.try(nil, policy(corev1.ServiceExternalTrafficPolicyLocal))
	w.converge()
	w.change(annotations{"proxy-protocol": "*"})
	same(w, "healthy", w.healthy(53), w.Node(nodes[0]).ID)
	w.AddPod(harness.Pod{App: web, Node: nodes[1]})
	w.RemovePod(first.Name)
	w.converge()
	same(w, "healthy", w.healthy(53), w.Node(nodes[1]).ID)
	w.change(annotations{"proxy-protocol": ""})
	same(w, "targets", w.targets(53), w.instances()...)
	w.MustNeedNoException()
}
