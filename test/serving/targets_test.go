package serving

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/test/harness"
)

func (w *world) editNode(name string, edit func(*corev1.Node)) {
	node := w.Node(name).Object.DeepCopy()
	edit(node)
	w.Node(name).Object = node
	w.Kube.PutNode(node)
}

func label(key, value string) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Labels[key] = value }
}

func taint(key string) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
	}
}

func readiness(status corev1.ConditionStatus) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Status.Conditions[0].Status = status }
}

// putAddresses writes a slice by hand, for a Service that has no selector.
func (w *world) putAddresses(addresses ...string) {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: harness.Namespace, Name: "by-hand", Labels: map[string]string{discoveryv1.LabelServiceName: web},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{
			{Name: new("tcp-80"), Protocol: new(corev1.ProtocolTCP), Port: new(int32(5432))},
		},
	}
	for _, address := range addresses {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}})
	}
	w.customised = true
	w.Kube.PutSlice(slice)
}

func (w *world) submitWithoutSelector() {
	service := harness.NewService(web, ip(nil), tcp(80, 8080))
	service.Spec.Selector = nil
	w.Apply(service)
}

func TestWhichNodesAreTargets(t *testing.T) {
	w := serve(t, nil)
	want := w.instances()
	for _, edit := range []func(*corev1.Node){
		label("node.kubernetes.io/exclude-from-external-load-balancers", "false"),
		label("alpha.service-controller.kubernetes.io/exclude-balancer", ""),
		label("node-role.kubernetes.io/master", ""), label("eks.amazonaws.com/compute-type", "fargate"),
		taint("ToBeDeletedByClusterAutoscaler"), taint("karpenter.sh/disrupted"), readiness("False"), readiness("Unknown"),
		func(node *corev1.Node) { node.Spec.ProviderID = "kind://docker/one" },
	} {
		w.editNode(w.AddNode().Name, edit)
	}
	for _, edit := range []func(*corev1.Node){label("node-role.kubernetes.io/control-plane", ""), func(node *corev1.Node) {
		node.Spec.Unschedulable = true
	}} {
		node := w.AddNode()
		w.editNode(node.Name, edit)
		want = append(want, node.ID)
	}
	w.customised = true
	w.converge()
	same(w, "reached", w.reached(80), want...)
	w.MustHaveEvent(web, "TargetSkipped", "providerID")
}

func TestTargetsStayWhenEveryNodeTurnsUnknown(t *testing.T) {
	for _, a := range []annotations{nil, ip(nil)} {
		w := serve(t, a)
		before := w.reached(80)
		for _, name := range w.NodeNames() {
			w.editNode(name, readiness("Unknown"))
		}
		w.converge()
		same(w, "reached", w.reached(80), before...)
	}
}

func TestNodeLabelsSelectTargets(t *testing.T) {
	w := serve(t, nil)
	nodes, ids := w.NodeNames(), w.instances()
	w.editNode(nodes[0], label("pool", "edge"))
	w.editNode(nodes[1], label("pool", "batch"))
	w.change(annotations{"target-node-labels": "pool=edge"})
	same(w, "reached", w.reached(80), ids[0])
	w.change(annotations{"target-node-labels": "pool=batch"})
	same(w, "reached", w.reached(80), ids[1])
	w.change(annotations{"target-node-labels": "pool"})
	w.editNode(nodes[2], label("pool", ""))
	w.editNode(nodes[0], func(node *corev1.Node) { delete(node.Labels, "pool") })
	w.converge()
	same(w, "reached", w.reached(80), ids[1:]...)
	w.change(annotations{"target-node-labels": ""})
	same(w, "reached", w.reached(80), ids...)
	w.MustLeaveNothing()
}

func TestLabelsThatSelectNoNodeAreReported(t *testing.T) {
	w := serve(t, annotations{"target-node-labels": "pool=egde"})
	w.MustHaveEvent(web, "NoTargets", "target-node-labels")
}

func TestWhichEndpointsAreTargets(t *testing.T) {
	w := serve(t, ip(nil))
	want := append(w.addresses(web), w.AddPod(harness.Pod{App: web, Gated: true}).Address)
	for _, pod := range []harness.Pod{{Unready: true}, {Unready: true, Gated: true}, {Terminating: true}, {IPv6: true}} {
		pod.App = web
		w.AddPod(pod)
	}
	w.converge()
	same(w, "targets", w.targets(80), want...)
	w.MustLeaveNothing()
}

func TestATerminatingPodLeavesAtOnceEvenIfItIsTheLast(t *testing.T) {
	w := serve(t, ip(nil))
	for _, pod := range w.Pods(web) {
		pod.Terminating = true
		w.UpdatePod(pod)
		w.Run(2 * time.Second)
		equal(w, "still registered", slices.Contains(w.targets(80), pod.Address), false)
	}
	w.MustBeReady(web)
}

func TestANamedPortRegistersEachPodOnItsOwnNumber(t *testing.T) {
	w := serve(t, ip(nil))
	w.change(nil, targetPort("http"))
	w.Scale(web, 1)
	w.AddPod(harness.Pod{App: web, NamedPorts: map[string]int32{"http": 9090}})
	w.converge()
	var numbers []string
	for _, path := range w.Paths(web, 80, "tcp") {
		numbers = append(numbers, fmt.Sprint(path.TargetPort))
	}
	same(w, "ports", numbers, "8004", "9090")
	equal(w, "the group's port", w.group(80).Port, 1)
	w.change(nil, targetPort("metrics"))
	w.change(nil, targetPort("8080"))
	w.MustLeaveNothing()
}

func TestIPTargetsNeedNoNodePorts(t *testing.T) {
	w := serve(t, ip(nil))
	w.change(nil, func(spec *serviceSpec) { spec.AllocateLoadBalancerNodePorts, spec.Ports[0].NodePort = new(false), 0 })
	w.try(annotations{"nlb-target-type": "instance"})
	w.refuses("InvalidSpec", "nodePort")
	w.mustServe(80)
}

func TestAMultiClusterGroupKeepsOthersTargets(t *testing.T) {
	w := serve(t, ip(annotations{"multi-cluster-target-group": "true"}))
	w.Scale("elsewhere", 1)
	w.register(w.group(80).ARN, w.addresses("elsewhere")...)
	w.Scale(web, 1)
	w.Scale(web, 2)
	w.converge()
	same(w, "targets", w.targets(80), append(w.addresses(web), w.addresses("elsewhere")...)...)
	w.change(annotations{"multi-cluster-target-group": ""})
	same(w, "targets", w.targets(80), w.addresses(web)...)
	w.MustLeaveNothing()
}

func TestAGroupThatTurnsMultiClusterStillDropsItsOwnNodes(t *testing.T) {
	w := serve(t, nil)
	w.change(annotations{"multi-cluster-target-group": "true"})
	foreign := w.AWS.LaunchInstance(w.privateSubnets()[0], w.Network.NodeSecurityGroup).ID
	w.register(w.group(80).ARN, foreign)
	w.RemoveNode(w.NodeNames()[0])
	w.converge()
	same(w, "targets", w.targets(80), append(w.instances(), foreign)...)
}

func TestAddressesOutsideTheVPCAndOneThatAWSRefuses(t *testing.T) {
	w := newWorld(t, options{})
	w.submitWithoutSelector()
	w.putAddresses("192.168.1.10", "203.0.113.9", "100.64.0.7", "10.0.70.9")
	w.converge()
	var got []string
	for _, target := range w.group(80).Targets {
		got = append(got, fmt.Sprint(target.ID, ":", target.Port, " ", target.Zone))
	}
	same(w, "targets", got, "192.168.1.10:5432 all", "100.64.0.7:5432 all", "10.0.70.9:5432 us-east-1a")
	w.MustHaveEvent(web, "TargetRefused", "203.0.113.9")
	w.putAddresses("100.64.0.7")
	w.converge()
	same(w, "targets", w.targets(80), "100.64.0.7")
	w.MustLeaveNothing()
}

func TestAStoppedInstanceBlocksNoOtherNode(t *testing.T) {
	w := newWorld(t, options{})
	ids := w.instances()
	w.submit(nil)
	w.AWS.TerminateInstance(ids[1])
	w.customised = true
	w.converge()
	same(w, "reached", w.reached(80), ids[0], ids[2])
	w.MustHaveEvent(web, "TargetRefused", ids[1])
	w.MustLeaveNothing()
}

func TestAStrayTargetIsRemoved(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(nil))
	w.register(w.group(80).ARN, "10.0.70.9")
	w.await("the repair", func() bool { return len(w.targets(80)) == 3 })
	same(w, "reached", w.reached(80), w.addresses(web)...)
}

func TestPastTheTargetQuotaAStableSubsetServesEveryPort(t *testing.T) {
	w := newWorld(t, options{Nodes: 350, Unchecked: true})
	w.customised = true
	w.Scale(web, 1)
	w.create(annotations{"attributes": crossZone + "=true"})
	equal(w, "targets", len(w.reached(80)), 350)
	w.change(nil, ports(tcp(80, 8080), tcp(81, 8080), tcp(82, 8080)))
	w.MustHaveEvent(web, "TargetQuota", "subset")
	for port := int32(80); port <= 82; port++ {
		if count := len(w.reached(port)); count < 160 {
			t.Fatalf("port %d reaches %d nodes", port, count)
		}
	}
	before := w.targets(80)
	w.AddNode()
	w.converge()
	if left := slices.DeleteFunc(before,
		func(id string) bool { return slices.Contains(w.targets(80), id) }); len(left) > 1 {
		t.Fatalf("one new node displaced %d", len(left))
	}
	w.MustLeaveNothing()
}

func TestCrossZoneCanBeTurnedOnPastItsTargetQuota(t *testing.T) {
	w := newWorld(t, options{
		Nodes: 9, AWS: awssim.Options{Quotas: awssim.Quotas{TargetsPerZone: 5}}, Configure: func(c *config.Config) {
			c.Quotas.TargetsPerZone = 5
		},
	})
	w.create(nil)
	equal(w, "targets", len(w.reached(80)), 9)
	w.customised = true
	w.change(annotations{"attributes": crossZone + "=true"})
	equal(w, "targets", len(w.reached(80)), 5)
	w.change(annotations{"attributes": ""})
	equal(w, "targets", len(w.reached(80)), 9)
}

func TestFiveThousandEndpointsTravelWhole(t *testing.T) {
	w := newWorld(t, options{
		Unchecked: true, AWS: awssim.Options{
			Quotas: awssim.Quotas{TargetsPerGroup: 5000, TargetsPerZone: 5000, TargetsPerLoadBalancer: 5000},
		},
		Configure: func(c *config.Config) {
			c.Quotas = config.Quotas{TargetsPerGroup: 5000, TargetsPerZone: 5000, TargetsPerLoadBalancer: 5000}
		},
	})
	w.customised = true
	w.Scale(web, 5000)
	w.create(ip(nil))
	equal(w, "targets", len(w.reached(80)), 5000)
	w.MustLeaveNothing()
}

func TestTooManyEndpointsAreRefusedForThatServiceAlone(t *testing.T) {
	w := newWorld(t, options{})
	w.submitWithoutSelector()
	w.Apply(harness.NewService("other", nil, tcp(80, 8080)))
	var addresses []string
	for i := range 20001 {
		addresses = append(addresses, fmt.Sprintf("192.168.%d.%d", i/250, 1+i%250))
	}
	w.putAddresses(addresses...)
	w.Run(time.Minute)
	w.MustSay(web, "TooLarge", "20000")
	w.MustBeReady("other")
	w.putAddresses(addresses[0])
	w.recovers()
}
