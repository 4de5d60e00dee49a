package serving

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/test/harness"
)

type (
	annotations = harness.Annotations
	serviceSpec = corev1.ServiceSpec
	options     = harness.Options
)

const (
	web              = "web"
	allowReplacement = "nlbsync.dev/allow-replacement"
	sourceRanges     = "/load-balancer-source-ranges"
)

var tcp, udp, cert = harness.TCP, harness.UDP, harness.Certificate

// world is a harness World whose shorthands are about the Service "web".
type world struct {
	*harness.World
	t *testing.T
	// customised means that a fresh World lacks something of this one, and cannot be compared.
	customised bool
}

func newWorld(t *testing.T, o options) *world {
	o.Seed = 1
	return &world{World: harness.New(t, o), t: t}
}

// serve starts a world where "web" is Ready.
func serve(t *testing.T, a annotations, ports ...corev1.ServicePort) *world {
	t.Helper()
	w := newWorld(t, options{})
	w.create(a, ports...)
	return w
}

// ip adds ip targets to the annotations.
func ip(more annotations) annotations {
	all := annotations{"nlb-target-type": "ip"}
	maps.Copy(all, more)
	return all
}

// submit applies "web", with port 80 unless told otherwise, and gives it a pod on each node if it has none.
func (w *world) submit(a annotations, ports ...corev1.ServicePort) {
	if len(ports) == 0 {
		ports = append(ports, tcp(80, 8080))
	}
	if len(w.Pods(web)) == 0 {
		for _, node := range w.NodeNames() {
			w.AddPod(harness.Pod{App: web, Node: node})
		}
	}
	w.Apply(harness.NewService(web, a, ports...))
}

func (w *world) create(a annotations, ports ...corev1.ServicePort) {
	w.t.Helper()
	w.submit(a, ports...)
	w.converge()
}

// converge waits for "web" to be Ready, as a fresh create would be, and silent.
func (w *world) converge() {
	w.t.Helper()
	w.Settle()
	w.MustBeReady(web)
	equal(w, "paths cut by a write that a newer change overtook", w.Excused[harness.Overtaken], 0)
	if !w.customised {
		w.MustEqual(w.Fresh())
	}
	w.MustBeSilent()
}

// change makes an edit that must converge and keep the hostname.
func (w *world) change(a annotations, changes ...func(*serviceSpec)) {
	w.t.Helper()
	hostname := w.Hostname(web)
	w.try(a, changes...)
	w.converge()
	equal(w, "hostname", w.Hostname(web), hostname)
}

// try makes an edit, and lets no time pass.
func (w *world) try(a annotations, changes ...func(*serviceSpec)) {
	w.Edit(web, func(service *corev1.Service) {
		harness.SetAnnotations(service, a)
		for _, change := range changes {
			change(&service.Spec)
		}
	})
}

// says waits for "web" to be stuck for that reason.
func (w *world) says(reason string, phrases ...string) {
	w.t.Helper()
	w.Settle()
	w.MustSay(web, reason, phrases...)
}

// refuses is says for a refusal that must come before any write.
func (w *world) refuses(reason string, phrases ...string) {
	w.t.Helper()
	before := w.Writes()
	w.says(reason, phrases...)
	equal(w, "writes of a refused Service", w.Writes()-before, 0)
}

func (w *world) await(what string, done func() bool) {
	w.t.Helper()
	if !w.RunUntil(20*time.Minute, done) {
		w.t.Fatalf("%s never came; the Service says %+v", what, w.Ready(web))
	}
}

func (w *world) awaitMessage(phrase string) {
	w.t.Helper()
	w.await(fmt.Sprintf("the message %q", phrase), func() bool { return strings.Contains(w.Ready(web).Message, phrase) })
}

func targetPort(port string) func(*serviceSpec) {
	return func(spec *serviceSpec) { spec.Ports[0].TargetPort = intstr.Parse(port) }
}

func ports(list ...corev1.ServicePort) func(*serviceSpec) {
	return func(spec *serviceSpec) { spec.Ports = list }
}

func selector(app string) func(*serviceSpec) {
	return func(spec *serviceSpec) { spec.Selector = map[string]string{"app": app} }
}

func policy(name corev1.ServiceExternalTrafficPolicy) func(*serviceSpec) {
	return func(spec *serviceSpec) { spec.ExternalTrafficPolicy = name }
}

func families(list ...corev1.IPFamily) func(*serviceSpec) {
	return func(spec *serviceSpec) { spec.IPFamilies = list }
}

func (w *world) nlb() awssim.LoadBalancer {
	w.t.Helper()
	return w.Balancer(web)
}

func (w *world) listener(port int32) awssim.Listener {
	w.t.Helper()
	listener, _ := w.Listener(web, port)
	return listener
}

// group is the one target group of a port.
func (w *world) group(port int32) awssim.TargetGroup {
	w.t.Helper()
	_, groups := w.Listener(web, port)
	if len(groups) != 1 {
		w.t.Fatalf("port %d forwards to %d groups", port, len(groups))
	}
	return groups[0]
}

// targets lists who is registered on a port and not draining.
func (w *world) targets(port int32) (ids []string) {
	w.t.Helper()
	for _, target := range w.group(port).Targets {
		if target.State != "draining" {
			ids = append(ids, target.ID)
		}
	}
	return ids
}

// reached lists the targets that a TCP client gets to.
func (w *world) reached(port int32) (ids []string) {
	for _, path := range w.Paths(web, port, "tcp") {
		ids = append(ids, path.TargetID)
	}
	return ids
}

func (w *world) mustServe(port int32, protocols ...string) {
	w.t.Helper()
	if len(protocols) == 0 {
		protocols = []string{"tcp"}
	}
	for _, protocol := range protocols {
		if len(w.Paths(web, port, protocol)) == 0 {
			w.t.Fatalf("port %d/%s leads nowhere; the Service says %+v", port, protocol, w.Ready(web))
		}
	}
}

func (w *world) addresses(app string) (list []string) {
	for _, pod := range w.Pods(app) {
		list = append(list, pod.Address)
	}
	return list
}

func (w *world) instances() (ids []string) {
	for _, name := range w.NodeNames() {
		ids = append(ids, w.Node(name).ID)
	}
	return ids
}

// clientRules are those of the NLB's managed security group.
func (w *world) clientRules() []string {
	w.t.Helper()
	groups := w.Owned(web).SecurityGroups
	equal(w, "managed security groups", len(groups), 1)
	return w.Rules(groups[0].ID)
}

func (w *world) nodeRules() []string { return w.Rules(w.Network.NodeSecurityGroup) }

// calls counts the functions' attempts at an action.
func (w *world) calls(action string) (count int) {
	for _, call := range w.Calls {
		if call.Action == action {
			count++
		}
	}
	return count
}

func (w *world) mustLackEvent(reason string) {
	w.t.Helper()
	for _, event := range w.Kube.Events(harness.Key(web)) {
		if event.Reason == reason {
			w.t.Fatalf("unexpected Event %s: %s", reason, event.Message)
		}
	}
}

func equal[T any](w *world, what string, got, want T) {
	w.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		w.t.Fatalf("%s (-want +got):\n%s\nthe Service says %+v", what, diff, w.Ready(web))
	}
}

// same ignores order.
func same(w *world, what string, got []string, want ...string) {
	w.t.Helper()
	equal(w, what, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// has checks some entries, each written as key=value.
func has(w *world, got map[string]string, entries ...string) {
	w.t.Helper()
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry, "=")
		equal(w, key, got[key], value)
	}
}

func list(items ...string) string { return strings.Join(items, ",") }
