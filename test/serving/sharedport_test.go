package serving

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/test/harness"
)

// http3Pod names a TCP port "websecure" and, unless its number is 0, a UDP port "http3".
func http3Pod(tcpPort, udpPort int32, gated bool) harness.Pod {
	declared := []corev1.ContainerPort{{Name: "websecure", ContainerPort: tcpPort, Protocol: corev1.ProtocolTCP}}
	if udpPort != 0 {
		declared = append(declared, corev1.ContainerPort{Name: "http3", ContainerPort: udpPort, Protocol: corev1.ProtocolUDP})
	}
	return harness.Pod{App: web, Gated: gated, Containers: []corev1.Container{{Name: "proxy", Ports: declared}}}
}

func port443(tcpTarget, udpTarget string) []corev1.ServicePort {
	both := []corev1.ServicePort{tcp(443, 0), udp(443, 0)}
	both[0].TargetPort, both[1].TargetPort = intstr.Parse(tcpTarget), intstr.Parse(udpTarget)
	return both
}

// mustReachByBoth checks that TCP and UDP on port 443 both get to exactly those pods, on that port.
func (w *world) mustReachByBoth(port int32, pods ...*harness.Pod) {
	w.t.Helper()
	for _, transport := range []string{"tcp", "udp"} {
		var got, want []string
		for _, path := range w.Paths(web, 443, transport) {
			got = append(got, fmt.Sprint(path.TargetID, ":", path.TargetPort))
		}
		for _, pod := range pods {
			want = append(want, fmt.Sprint(pod.Address, ":", port))
		}
		same(w, "reached by "+transport, got, want...)
	}
}

func TestTCPAndUDPMayNameOneNumberInTwoWays(t *testing.T) {
	for _, targets := range [][2]string{{"websecure", "http3"}, {"8443", "http3"}, {"websecure", "8443"}} {
		t.Run(targets[0]+" and "+targets[1], func(t *testing.T) {
			w := newWorld(t, options{})
			w.Apply(harness.NewService(web, ip(nil), port443(targets[0], targets[1])...))
			w.converge()
			pod := w.AddPod(http3Pod(8443, 8443, true))
			w.awaitGate(pod)
			w.converge()
			w.mustReachByBoth(8443, pod)
			w.mustLackEvent("TargetPortsDiffer")
			w.MustLeaveNothing()
		})
	}
}

func TestARolloutMayChangeTheNumberThatTCPAndUDPShare(t *testing.T) {
	w := newWorld(t, options{})
	w.AddPod(http3Pod(8443, 8443, false))
	w.create(ip(nil), port443("websecure", "http3")...)
	w.rollOut(http3Pod(9443, 9443, true))
	w.mustReachByBoth(9443, w.Pods(web)...)
	equal(w, "target groups made", w.calls("CreateTargetGroup"), 1)
	w.MustNeedNoException()
}

func TestAPodWhoseTCPAndUDPPortsDifferIsNoTarget(t *testing.T) {
	w := newWorld(t, options{})
	good := w.AddPod(http3Pod(8443, 8443, false))
	w.create(ip(nil), port443("websecure", "http3")...)
	w.mustStayGated(w.AddPod(http3Pod(8443, 9443, true)))
	w.AddPod(http3Pod(8443, 0, false))
	w.Run(time.Minute)
	w.mustReachByBoth(8443, good)
	w.MustBeReady(web)
	w.MustHaveEvent(web, "TargetPortsDiffer", "TCP goes to 8443")
}

func TestANewServiceWhosePodsAllDifferSendsThemNothing(t *testing.T) {
	w := newWorld(t, options{})
	w.AddPod(http3Pod(8443, 9443, false))
	w.submit(ip(nil), port443("websecure", "http3")...)
	w.says("TargetPortsDiffer", "TCP goes to 8443", "UDP to 9443", "same number")
	same(w, "targets", w.targets(443))
	w.RemovePod(w.Pods(web)[0].Name)
	pod := w.AddPod(http3Pod(9443, 9443, false))
	w.converge()
	w.mustReachByBoth(9443, pod)
}

func TestTCPKeepsServingWhenAllPodsComeToDiffer(t *testing.T) {
	w := newWorld(t, options{})
	old := w.AddPod(http3Pod(8443, 8443, false))
	w.create(ip(nil), port443("websecure", "http3")...)
	w.try(nil, ports(port443("websecure", "mistyped")...))
	w.Run(30 * time.Minute)
	w.MustSay(web, "TargetPortsDiffer", `"mistyped"`)
	w.mustReachByBoth(8443, old)
	w.Messages.EmptyTable()
	w.Run(30 * time.Minute)
	w.mustReachByBoth(8443, old)

	w.change(nil, ports(port443("websecure", "http3")...))
	next := w.AddPod(http3Pod(8443, 9443, false))
	w.RemovePod(old.Name)
	w.says("TargetPortsDiffer", "UDP to 9443")
	same(w, "reached", w.reached(443), next.Address)
}

func TestAddingUDPWaitsForPodsThatHaveIt(t *testing.T) {
	w := newWorld(t, options{})
	old := w.AddPod(http3Pod(8443, 0, false))
	w.create(ip(nil), port443("websecure", "http3")[0])
	w.try(nil, ports(port443("websecure", "http3")...))
	w.Run(10 * time.Minute)
	equal(w, "protocol", w.listener(443).Protocol, "TCP")
	same(w, "reached", w.reached(443), old.Address)
	w.rollOut(http3Pod(8443, 8443, true))
	w.mustReachByBoth(8443, w.Pods(web)...)
	w.MustNeedNoException()
}
