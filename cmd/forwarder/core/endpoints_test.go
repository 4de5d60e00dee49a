package core_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/names"
)

const one, two, three = "10.0.0.1", "10.0.0.2", "10.0.0.3"

type addresses struct{ Targets, Lingering, Gone []string }

func list(items ...string) []string { return items }

// expectAddresses checks the last backend of the last endpoints event.
func (w *world) expectAddresses(want addresses) {
	w.t.Helper()
	backends := last[*events.Endpoints](w).Backends
	backend := backends[len(backends)-1]
	got := addresses{Lingering: backend.Lingering, Gone: backend.Gone}
	for _, set := range backend.Sets {
		for _, endpoint := range set.Endpoints {
			got.Targets = append(got.Targets, endpoint.Address)
		}
	}
	same(w.t, "addresses", want, got)
}

func manyAddresses(count int) (addresses []string) {
	for i := range count {
		addresses = append(addresses, fmt.Sprintf("10.1.%d.%d", i/256, i%256))
	}
	return addresses
}

func TestWhichEndpointsAreTargets(t *testing.T) {
	gate := func(p *corev1.Pod) {
		p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: names.ReadinessGate}}
	}
	for name, test := range map[string]struct {
		ready, target bool
		node          corev1.ConditionStatus
		edit          func(*corev1.Pod)
	}{
		"ready":                       {true, true, "True", func(*corev1.Pod) {}},
		"ready on a failed node":      {true, true, "False", func(*corev1.Pod) {}},
		"ready but terminating":       {true, false, "True", func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }},
		"ready but finished":          {true, false, "True", func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }},
		"ready but replaced":          {true, false, "True", func(p *corev1.Pod) { p.UID = "successor" }},
		"not ready":                   {false, false, "True", func(*corev1.Pod) {}},
		"gated":                       {false, true, "True", gate},
		"gated on a failed node":      {false, false, "False", gate},
		"gated, containers not ready": {false, false, "True", func(p *corev1.Pod) { gate(p); p.Status.Conditions = nil }},
		"alone on an unknown node":    {false, true, "Unknown", func(*corev1.Pod) {}},
	} {
		t.Run(name, func(t *testing.T) {
			w := serving(t)
			w.PutNode(node("a", test.node))
			w.PutPod(pod("web", one))
			w.PutSlice(w.slice("web", map[bool]string{false: "!"}[test.ready]+one))
			w.EditPod(podKey(one), test.edit)
			w.expectAddresses(addresses{Targets: map[bool][]string{true: {one}}[test.target]})
		})
	}
}

func TestUnknownNodeIsALastResortPerAddressFamily(t *testing.T) {
	w := serving(t)
	w.PutNode(node("a", corev1.ConditionUnknown))
	w.PutPod(pod("web", one))
	w.PutPod(pod("web", "fd00::1"))
	w.PutSlice(w.slice("web", "!"+one, "!fd00::1", two))
	w.expectAddresses(addresses{Targets: list(two, "fd00::1")})
	w.DeleteNode("a")
	w.expectAddresses(addresses{Targets: list(two), Lingering: list("fd00::1")})
}

func TestHashIgnoresOrderSlicingAndPodsThatWereNeverTargets(t *testing.T) {
	w := serving(t)
	w.run("web", one, two)
	w.take()
	w.PutPod(pod("web", three))
	second := w.slice("web", one, two)
	second.Name = "web-0"
	w.PutSlice(second)
	w.PutSlice(w.slice("web", "!"+three, two))
	w.expect()
	w.DeletePod(podKey(three))
	w.expect()
}

func TestEndpointCarriesWhatRegistrationNeeds(t *testing.T) {
	w := serving(t)
	p := pod("web", one, names.ReadinessGate)
	p.UID = "pod-uid"
	p.Annotations = map[string]string{
		"vpc.amazonaws.com/pod-eni":        `[{"eniId":"eni-1","privateIp":"10.0.0.1"}]`,
		prefix + "quic-enabled-containers": "absent, server",
	}
	p.Spec.Containers = []corev1.Container{
		{Name: "unlisted", Env: []corev1.EnvVar{{Name: "AWS_LBC_QUIC_SERVER_ID", Value: "AAAAAAAAAAA="}}},
		{Name: "server", Env: []corev1.EnvVar{{Name: "AWS_LBC_QUIC_SERVER_ID", Value: "AQIDBAUGB/8="}}},
	}
	w.PutPod(p)
	w.PutSlice(w.slice("web", "!"+one))
	same(t, "sets", []events.EndpointSet{{
		Ports: []events.ResolvedPort{{Protocol: "TCP", Port: 80, Target: 8080}},
		Endpoints: []events.Endpoint{{Address: one, Zone: "us-east-1a", Instance: "i-0a", Interface: "eni-1",
			GatedPod: "pod-uid", QUICServerID: "0x01020304050607ff"}},
	}}, last[*events.Endpoints](w).Backends[0].Sets)
}

func TestManualSlicesKeepTheirOwnPorts(t *testing.T) {
	w := serving(t)
	w.EditService(web, func(s *corev1.Service) { s.Spec.Selector = nil })
	other := w.slice("web", "FD00:0::2", "db.example.com")
	other.Name, other.Ports[0].Port = "web-2", new(int32(81))
	w.PutSlice(other)
	w.PutSlice(w.slice("web", one))
	backend := last[*events.Endpoints](w).Backends[0]
	same(t, "manual", true, backend.Manual)
	same(t, "sets", []events.EndpointSet{
		{Ports: []events.ResolvedPort{{Protocol: "TCP", Port: 80, Target: 81}},
			Endpoints: []events.Endpoint{{Address: "fd00::2", HandWritten: true}}},
		{Ports: []events.ResolvedPort{{Protocol: "TCP", Port: 80, Target: 8080}},
			Endpoints: []events.Endpoint{{Address: one, HandWritten: true}}},
	}, backend.Sets)
	w.DeleteSlice("shop/web-2")
	w.expectAddresses(addresses{Targets: list(one), Gone: list("fd00::2")})
}

func TestAnotherNamespacesPodCountsAsHandWritten(t *testing.T) {
	w := serving(t)
	stranger := pod("web", one)
	stranger.Namespace, stranger.Status.PodIPs = "bank", []corev1.PodIP{{IP: one}}
	w.PutPod(stranger)
	slice := w.slice("web", one)
	slice.Endpoints[0].TargetRef = &corev1.ObjectReference{
		Kind: "Pod", Namespace: "bank", Name: stranger.Name, UID: stranger.UID,
	}
	w.PutSlice(slice)
	same(t, "hand-written", true, last[*events.Endpoints](w).Backends[0].Sets[0].Endpoints[0].HandWritten)
}

func TestRenamedPortKeepsItsTargetsWhileSlicesCatchUp(t *testing.T) {
	w := serving(t)
	w.run("web", one)
	before := last[*events.Endpoints](w).Backends[0].Sets
	w.EditService(web, func(s *corev1.Service) { s.Spec.Ports[0].Name = "www" })
	same(t, "sets", before, last[*events.Endpoints](w).Backends[0].Sets)
}

func TestDepartedAddressLingersUntilItsPodEnds(t *testing.T) {
	w := serving(t)
	w.run("web", one, two, three)
	w.PutSlice(w.slice("web", "!"+one, three))
	w.expectAddresses(addresses{Targets: list(three), Lingering: list(one, two)})
	w.terminate(two)
	w.expectAddresses(addresses{Targets: list(three), Lingering: list(one), Gone: list(two)})
	w.terminate(three)
	w.expectAddresses(addresses{Lingering: list(one), Gone: list(two, three)})
	w.take()
	w.advance(29 * time.Minute)
	w.expect()
	w.advance(time.Minute)
	w.expectAddresses(addresses{})
}

func TestReusedAddressIsATargetAgain(t *testing.T) {
	w := serving(t)
	w.run("web", one)
	w.DeletePod(podKey(one))
	w.expectAddresses(addresses{Gone: list(one)})
	w.run("web", one)
	w.expectAddresses(addresses{Targets: list(one)})
}

func TestNewLeaderKnowsWhichAddressesWereSent(t *testing.T) {
	w := serving(t)
	w.run("web", one, two)
	w.lead()
	w.terminate(one)
	w.expectAddresses(addresses{Targets: list(two), Gone: list(one)})
}

func TestAskedAddressesAreAnsweredEvenWhenNothingChanged(t *testing.T) {
	w := serving(t)
	w.run("web", one)
	w.PutPod(pod("other", two))
	elsewhere := pod("web", three)
	elsewhere.Namespace = "elsewhere"
	w.PutPod(elsewhere)
	ask := func(s *events.Status) { s.Needs.Addresses = list(one, two, three, "nonsense") }
	w.answer(web, ask)
	w.expectAddresses(addresses{Targets: list(one), Lingering: list(two), Gone: list(three)})
	w.take()
	w.answer(web, ask)
	w.expect(endpoints)
	w.terminate(two)
	w.expectAddresses(addresses{Targets: list(one), Gone: list(two, three)})
}

func TestGoneIsCappedButAnswersAreNot(t *testing.T) {
	w := serving(t)
	all := manyAddresses(1500)
	w.PutSlice(w.slice("web", all...))
	w.drain()
	w.DeleteSlice("shop/web-1")
	same(t, "gone", 1000, len(last[*events.Endpoints](w).Backends[0].Gone))
	w.answer(web, func(s *events.Status) { s.Needs.Addresses = all })
	same(t, "gone", 1500, len(last[*events.Endpoints](w).Backends[0].Gone))
}

func TestEndpointsFollowWhatTargetGroupsStillNeed(t *testing.T) {
	w := serving(t)
	w.PutService(clusterIP("blue"))
	w.annotate(web, prefix+"nlb-target-type", "instance")
	w.run("web", two)
	same(t, "backends", 0, len(last[*events.Endpoints](w).Backends))
	w.take()
	w.run("blue", one)
	w.expect()

	w.answer(web, func(s *events.Status) { s.Needs.Backends = list("blue", "Not A Name") })
	same(t, "backends", 1, len(last[*events.Endpoints](w).Backends))
	w.DeleteService(web)
	w.terminate(one)
	w.expectAddresses(addresses{Gone: list(one)})
	w.answer(web, fail("Deleting"))
	same(t, "hash", "", w.inventory()[0].EndpointsHash)
}

func TestTooManyEndpointsShowUntilThereAreFewer(t *testing.T) {
	w := serving(t)
	w.PutSlice(w.slice("web", manyAddresses(events.MaxEndpoints+1)...))
	w.expect()
	w.expectReady(web, "False/TooLarge", "20000")
	w.PutSlice(w.slice("web", manyAddresses(5000)...))
	same(t, "endpoints", 5000, len(last[*events.Endpoints](w).Backends[0].Sets[0].Endpoints))
	w.expectEvents(web, "Normal Reconciled", "Warning TooLarge", "Normal Reconciled")
}

func TestUnpublishedEndpointsWarnWithoutFlappingReady(t *testing.T) {
	w := serving(t)
	w.onPublish = func(events.Event) error { return errors.New("no route") }
	w.run("web", one)
	w.advance(2 * time.Minute)
	w.expectEvents(web, "Normal Reconciled", "Warning PublishFailed")
	w.expectReady(web, "True/Reconciled")
	w.onPublish = nil
	w.advance(15 * time.Second)
	w.expectAddresses(addresses{Targets: list(one)})
}

func TestPodPortsAreSentOnlyWhereAUDPPortNeedsOneToCheck(t *testing.T) {
	w := serving(t)
	probed := pod("web", one)
	probed.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 8181}}}}
	w.PutPod(probed)
	w.PutSlice(w.slice("web", one))
	w.drain()
	same(t, "a TCP Service's", nil, last[*events.Endpoints](w).Backends[0].Sets[0].TCPPorts)
	w.EditService(web, func(service *corev1.Service) { service.Spec.Ports[0].Protocol = corev1.ProtocolUDP })
	w.drain()
	same(t, "a UDP Service's", []int32{8181}, last[*events.Endpoints](w).Backends[0].Sets[0].TCPPorts)
}
