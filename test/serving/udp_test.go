package serving

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/test/harness"
)

// undeclared takes away the ports that the harness's pods usually name.
var undeclared = map[string]int32{"web": 0, "http": 0, "admin": 0, "metrics": 0}

// udpPod takes UDP on 5353 and 5354, and TCP only on the port of its readiness probe, if that is not 0.
func udpPod(app string, probed int32, gated bool) harness.Pod {
	container := corev1.Container{Name: "dns", Ports: []corev1.ContainerPort{
		{ContainerPort: 5353, Protocol: corev1.ProtocolUDP}, {ContainerPort: 5354, Protocol: corev1.ProtocolUDP},
	}}
	if probed != 0 {
		container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(probed)},
		}}
	}
	return harness.Pod{
		App: app, Gated: gated, Containers: []corev1.Container{container}, NamedPorts: undeclared, Ports: []int32{
			5353, 5354, probed,
		},
	}
}

func serveUDP(t *testing.T, probed int32) *world {
	t.Helper()
	w := newWorld(t, options{})
	for range 3 {
		w.AddPod(udpPod(web, probed, false))
	}
	w.create(ip(nil), udp(53, 5353))
	equal(w, "changes of a new group's check", w.calls("ModifyTargetGroup"), 0)
	return w
}

// rollOut replaces the pods one at a time, each once its successor's gate has opened.
func (w *world) rollOut(next harness.Pod) {
	w.t.Helper()
	for _, old := range w.Pods(web) {
		w.awaitGate(w.AddPod(next))
		w.RemovePod(old.Name)
	}
	w.Settle()
	w.MustBeReady(web)
}

func TestUDPPodsAreCheckedOnATCPPortOfTheService(t *testing.T) {
	w := serve(t, ip(nil), udp(53, 5353), tcp(80, 8080))
	equal(w, "port of the check", w.group(53).HealthCheck.Port, "8080")
	equal(w, "changes of the check", w.calls("ModifyTargetGroup"), 0)
	same(w, "reached", w.reachedBy(53, "udp"), w.addresses(web)...)
	w.change(nil, func(spec *serviceSpec) { spec.Ports[1].TargetPort = intstr.FromString("admin") })
	equal(w, "port of the check", w.group(53).HealthCheck.Port, "8005")
}

func TestUDPPodsAreCheckedWhereTheyAreProbed(t *testing.T) {
	w := newWorld(t, options{})
	w.Apply(harness.NewService(web, ip(nil), udp(53, 5353)))
	w.converge()
	pod := w.AddPod(udpPod(web, 8181, true))
	pod.Broken = true
	w.mustStayGated(pod)
	pod.Broken = false
	w.awaitGate(pod)
	w.converge()
	equal(w, "port of the check", w.group(53).HealthCheck.Port, "8181")
	same(w, "reached", w.reachedBy(53, "udp"), pod.Address)
	w.mustLackEvent("UnreliableHealthCheck")
	w.MustLeaveNothing()
}

func TestTheCheckOfUDPPodsOutlastsRolloutsGapsAndLeaders(t *testing.T) {
	w := serveUDP(t, 8181)
	changes := w.calls("ModifyTargetGroup") + w.calls("CreateTargetGroup")
	better := udpPod(web, 8080, true)
	better.NamedPorts = map[string]int32{"old": 8181}
	better.Ports = append(better.Ports, 8181)
	for name := range undeclared {
		better.NamedPorts[name] = 0
	}
	w.rollOut(better)
	w.Scale(web, 0)
	w.Settle()
	w.StopForwarder()
	w.RestartForwarder()
	w.Run(5 * time.Minute)
	w.awaitGate(w.AddPod(better))
	equal(w, "port of the check", w.group(53).HealthCheck.Port, "8181")
	equal(w, "writes to target groups", w.calls("ModifyTargetGroup")+w.calls("CreateTargetGroup"), changes)
}

func TestTheCheckOfUDPPodsFollowsARolloutThatChangesTheirPorts(t *testing.T) {
	w := serveUDP(t, 8181)
	w.rollOut(udpPod(web, 9191, true))
	equal(w, "port of the check", w.group(53).HealthCheck.Port, "9191")
	same(w, "reached", w.reachedBy(53, "udp"), w.addresses(web)...)
	w.MustLeaveNothing()
}

func TestARolloutToUDPPodsWithoutATCPPortIsNotLeftToTheLastOldPod(t *testing.T) {
	// The checker counts only healthy targets as paths, and here all end up unhealthy so that all get traffic.
	w := newWorld(t, options{Unchecked: true})
	last := w.AddPod(udpPod(web, 8181, false))
	w.create(ip(nil), udp(53, 5353))
	w.awaitGate(w.AddPod(udpPod(web, 0, true)))
	same(w, "healthy", w.healthy(53), last.Address)
	w.MustHaveEvent(web, "UnreliableHealthCheck", "Only some pods", "8181")
	w.awaitGate(w.AddPod(udpPod(web, 0, true)))
	w.converge()
	same(w, "healthy", w.healthy(53))
	same(w, "targets", w.targets(53), w.addresses(web)...)
	w.rollOut(udpPod(web, 8181, true))
	same(w, "reached", w.reachedBy(53, "udp"), w.addresses(web)...)
}

func TestNothingWaitsForUDPPodsWithoutATCPPort(t *testing.T) {
	w := serveUDP(t, 0)
	w.MustHaveEvent(web, "UnreliableHealthCheck", "No TCP port is known", "readiness probe")
	same(w, "healthy", w.healthy(53))
	equal(w, "Serving", meta.FindStatusCondition(w.Service(web).Status.Conditions, "Serving").Reason,
		"HealthCheckCannotPass")
	w.rollOut(udpPod(web, 0, true))

	w.change(nil, targetPort("5354"))
	equal(w, "target port", w.group(53).Port, 5354)

	w.AddPod(udpPod("next", 0, false))
	w.try(nil, selector("next"))
	w.Run(3 * time.Minute)
	same(w, "targets", w.targets(53), w.addresses("next")...)
	w.mustLackEvent("NewTargetsUnhealthy")

	w.change(annotations{"scheme": "internal", "subnets": w.Network.Zones[0].PrivateSubnet + "," +
		w.Network.Zones[1].PrivateSubnet + "," + w.Network.Zones[2].PrivateSubnet})
	hostname := w.Hostname(web)
	w.try(annotations{"scheme": "internet-facing", "subnets": "", allowReplacement: "true"})
	w.await("the new hostname", func() bool { return w.Hostname(web) != hostname })
	w.MustLeaveNothing()
}

func TestASwitchFromHealthyTargetsDoesNotWaitForUDPPodsWithoutATCPPort(t *testing.T) {
	for _, unused := range []bool{false, true} {
		// The checker counts only healthy targets as paths, so this test looks at the switch itself.
		w := newWorld(t, options{Unchecked: true, AWS: awssim.Options{Unsure: awssim.Unsure{WeightZeroUnused: unused}}})
		pod := w.AddPod(udpPod(web, 0, false))
		w.create(nil, udp(53, 5353))
		w.try(ip(nil))
		w.await("the switch", func() bool {
			_, groups := w.Listener(web, 53)
			return len(groups) == 1 && groups[0].TargetType == "ip"
		})
		targets := w.group(53).Targets
		if len(targets) != 1 || targets[0].ID != pod.Address || targets[0].State != "unhealthy" {
			t.Errorf("it must switch once the pod is past its first checks, not to %+v", targets)
		}
		w.converge()
	}
}

func TestAZoneOfUDPPodsWithoutATCPPortCanBeDropped(t *testing.T) {
	w := newWorld(t, options{})
	pod := w.AddPod(udpPod(web, 0, false))
	w.create(ip(nil), udp(53, 5353))
	for _, zone := range w.Network.Zones {
		if zone.Name == w.Node(pod.Node).Zone {
			w.change(annotations{"subnets": zone.PrivateSubnet})
		}
	}
	equal(w, "zones", len(w.nlb().Subnets), 1)
}
