package core_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/cmd/forwarder/core"
	"nlbsync.dev/nlbsync/cmd/forwarder/memcluster"
	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/names"
)

const (
	prefix       = "service.beta.kubernetes.io/aws-load-balancer-"
	lbcFinalizer = "service.k8s.aws/resources"
	web          = events.Key("shop/web")
	hostname     = "web-1.elb.us-east-1.amazonaws.com"
)

// world is a cluster with a forwarder, in which the test plays the functions.
type world struct {
	*memcluster.Cluster
	t      testing.TB
	now    time.Time
	config core.Config
	driver *memcluster.Driver
	// onPublish sees each event first, and may fail it.
	onPublish func(events.Event) error
	// mute stops the world from answering each inventory as it is published.
	mute bool
	// sent is what has been published since take, and all is everything.
	sent, all []events.Event
	seq       int64
}

// newWorld has one node and no leader yet.
func newWorld(t testing.TB) *world {
	w := &world{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		config: core.Config{ClusterName: "prod", ClusterUID: "cluster-uid", Term: 100, Bus: "nlbsync-prod"}}
	w.Cluster = memcluster.New(func() time.Time { return w.now })
	w.PutNode(node("a", corev1.ConditionTrue))
	return w
}

// serving returns a world in which shop/web has ip targets and is Ready.
func serving(t testing.TB) *world {
	w := newWorld(t)
	w.lead()
	w.PutService(loadBalancer("web"))
	w.drain()
	w.answer(web, nil)
	w.take()
	return w
}

// lead starts a new term.
func (w *world) lead() {
	if w.driver != nil {
		w.driver.Stop()
	}
	w.config.Term++
	w.driver = memcluster.Start(w.Cluster, w.config, w)
	w.drain()
}

func (w *world) Publish(_ context.Context, envelopes []events.Envelope) []error {
	errs := make([]error, len(envelopes))
	for i, envelope := range envelopes {
		event, err := envelope.Decode()
		if err != nil {
			w.t.Fatal(err)
		}
		if w.onPublish != nil {
			errs[i] = w.onPublish(event)
		}
		if errs[i] == nil {
			w.sent, w.all = append(w.sent, event), append(w.all, event)
			if event.Payload.Type() == events.TypeInventory && !w.mute {
				w.receive(event.Header, &events.InventoryChecked{})
			}
		}
	}
	return errs
}

func (w *world) drain() { w.driver.Drain(w.t.Context()) }

func (w *world) advance(duration time.Duration) {
	end := w.now.Add(duration)
	for w.drain(); !w.driver.NextDue().After(end); w.drain() {
		w.now = w.driver.NextDue()
	}
	w.now = end
}

// take drains, and returns what has been published since it was last called.
func (w *world) take() []events.Event {
	w.drain()
	sent := w.sent
	w.sent = nil
	return sent
}

// expect checks the types of what take returns, inventories aside.
func (w *world) expect(want ...events.Type) {
	w.t.Helper()
	var got []events.Type
	for _, event := range w.take() {
		if kind := event.Payload.Type(); kind != events.TypeInventory {
			got = append(got, kind)
		}
	}
	same(w.t, "published", want, got)
}

func payloads[P events.Payload](sent []events.Event) (found []P) {
	for _, event := range sent {
		if payload, ok := event.Payload.(P); ok {
			found = append(found, payload)
		}
	}
	return found
}

// last drains, and returns the newest payload of a type.
func last[P events.Payload](w *world) P {
	w.t.Helper()
	w.drain()
	found := payloads[P](w.all)
	if len(found) == 0 {
		w.t.Fatalf("no %T was published", *new(P))
	}
	return found[len(found)-1]
}

// inventory waits for the next one.
func (w *world) inventory() []events.InventoryEntry {
	w.advance(time.Minute)
	return last[*events.Inventory](w).Entries
}

func (w *world) header(counter int64) events.Header {
	return events.Header{
		Cluster: "prod", ClusterUID: "cluster-uid", Version: events.Version{Term: w.config.Term, Counter: counter},
	}
}

func (w *world) deliver(header events.Header, payload events.Payload) {
	w.t.Helper()
	w.receive(header, payload)
	w.drain()
}

func (w *world) receive(header events.Header, payload events.Payload) {
	w.t.Helper()
	body, err := events.Event{Header: header, Payload: payload}.Marshal()
	if err == nil {
		err = w.driver.Receive(body)
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

// readyStatus describes the last event about a Service.
func (w *world) readyStatus(key events.Key) *events.Status {
	w.drain()
	status := &events.Status{
		Ready: true, Reason: "Reconciled", Message: "Serving.", Ingress: &events.Address{Hostname: strings.ToUpper(hostname)},
	}
	for _, event := range w.all {
		if service, ok := event.Payload.(*events.Service); ok && service.Key == key {
			status.Ref, status.InputHash = service.Ref, service.Hash
		} else if deletion, ok := event.Payload.(*events.Deletion); ok && deletion.Key == key {
			status.Ref, status.InputHash = deletion.Ref, deletion.Hash
		}
	}
	return status
}

func (w *world) answer(key events.Key, edit func(*events.Status)) {
	w.t.Helper()
	status := w.readyStatus(key)
	if edit != nil {
		edit(status)
	}
	w.seq++
	w.deliver(w.header(w.seq), status)
}

// echo answers the last inventory.
func (w *world) echo(checked events.InventoryChecked) {
	for _, event := range slices.Backward(w.all) {
		if event.Payload.Type() == events.TypeInventory {
			w.deliver(event.Header, &checked)
			return
		}
	}
}

func (w *world) condition(key events.Key) metav1.Condition {
	if condition := meta.FindStatusCondition(w.GetService(key).Status.Conditions, names.ReadyCondition); condition != nil {
		return *condition
	}
	return metav1.Condition{}
}

// expectReady checks the condition as "Status/Reason", which is "/" for none, and parts of its message.
func (w *world) expectReady(key events.Key, want string, mentions ...string) {
	w.t.Helper()
	w.drain()
	condition := w.condition(key)
	same(w.t, "Ready", want, string(condition.Status)+"/"+condition.Reason)
	for _, text := range mentions {
		if !strings.Contains(condition.Message, text) {
			w.t.Errorf("message %q lacks %q", condition.Message, text)
		}
	}
}

func (w *world) expectEvents(key events.Key, want ...string) {
	w.t.Helper()
	w.drain()
	var got []string
	for _, event := range w.Events(key) {
		got = append(got, map[bool]string{true: "Warning ", false: "Normal "}[event.Warning]+event.Reason)
	}
	same(w.t, "Events", want, got)
}

func (w *world) annotate(key events.Key, name, value string) {
	w.EditService(key, func(s *corev1.Service) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, name, value) })
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func clusterIP(name string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeClusterIP, Selector: map[string]string{"app": name},
			Ports: []corev1.ServicePort{
				{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80, TargetPort: intstr.FromInt32(8080)},
			},
		},
	}
}

func loadBalancer(name string) *corev1.Service {
	service := clusterIP(name)
	service.Annotations = map[string]string{prefix + "nlb-target-type": "ip"}
	service.Spec.Type, service.Spec.LoadBalancerClass = corev1.ServiceTypeLoadBalancer, new(names.Class)
	return service
}

func weighted(name, backend string) *corev1.Service {
	service := loadBalancer(name)
	service.Annotations["service.beta.kubernetes.io/actions.TCP-80"] = fmt.Sprintf(
		`{"type":"forward","forwardConfig":{"baseServiceWeight":0,"targetGroups":[{"serviceName":%q,"servicePort":80,`+
			`"weight":1}]}}`, backend)
	return service
}

func node(name string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{corev1.LabelTopologyZone: "us-east-1a", "pool": "edge"},
		},
		Spec:   corev1.NodeSpec{ProviderID: "aws:///us-east-1a/i-0" + name},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
}

// pod runs on node a with its containers ready, and is named after its address.
func pod(app, address string, gates ...corev1.PodConditionType) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: address, Labels: map[string]string{"app": app, "tier": "front"},
		},
		Spec: corev1.PodSpec{NodeName: "a"},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address,
			Conditions: []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}},
	}
	for _, gate := range gates {
		p.Spec.ReadinessGates = append(p.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate})
	}
	return p
}

func podKey(address string) events.Key { return events.KeyOf("shop", address) }

// slice lists pods by address. A leading "!" marks one that is not ready.
func (w *world) slice(service string, addresses ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: service + "-1", Labels: map[string]string{discoveryv1.LabelServiceName: service},
		},
		Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	}
	for _, text := range addresses {
		address, notReady := strings.CutPrefix(text, "!")
		endpoint := discoveryv1.Endpoint{
			Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(!notReady)},
		}
		if p := w.Pod(podKey(address)); p != nil {
			endpoint.TargetRef = &corev1.ObjectReference{Kind: "Pod", Name: address, UID: w.GetPod(p.Key).UID}
		}
		slice.Endpoints = append(slice.Endpoints, endpoint)
	}
	return slice
}

// run puts ready pods and their slice.
func (w *world) run(service string, addresses ...string) {
	for _, address := range addresses {
		w.PutPod(pod(service, address))
	}
	w.PutSlice(w.slice(service, addresses...))
	w.drain()
}

func (w *world) terminate(address string) {
	w.EditPod(podKey(address), func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.NewTime(w.now)) })
}
