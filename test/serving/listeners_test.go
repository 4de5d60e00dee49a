package serving

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/test/harness"
)

func TestTLSComesAndGoesOnTheSameListener(t *testing.T) {
	const modern = tls13
	w := serve(t, nil, tcp(80, 8080), tcp(443, 8443))
	arn := w.listener(443).ARN
	check := func(want ...string) {
		t.Helper()
		l := w.listener(443)
		equal(w, "listener", append([]string{l.ARN, l.Protocol, l.SSLPolicy, l.DefaultCertificate}, l.Certificates...),
			append([]string{arn}, want...))
	}
	w.change(annotations{
		"ssl-cert": cert(1) + ", " + cert(2) + "," + cert(3), "ssl-ports": "tcp-443", "ssl-negotiation-policy": modern,
		"alpn-policy": "http2preferred",
	})
	check("TLS", modern, cert(1), cert(1), cert(2), cert(3))
	equal(w, "ALPN", w.listener(443).ALPNPolicy, "HTTP2Preferred")
	equal(w, "port 80", w.listener(80).Protocol, "TCP")
	same(w, "rules", w.clientRules(), "tcp 80-80 from 0.0.0.0/0", "tcp 443-443 from 0.0.0.0/0")
	w.change(annotations{
		"ssl-cert": list(cert(3), cert(1)), "ssl-negotiation-policy": "", "alpn-policy": "", "ssl-ports": "*",
	})
	check("TLS", tls12, cert(3), cert(1), cert(3))
	equal(w, "ALPN", w.listener(443).ALPNPolicy, "None")
	equal(w, "port 80", w.listener(80).Protocol, "TLS")
	w.change(annotations{"ssl-cert": "", "ssl-ports": ""})
	check("TCP", "", "")
	w.change(annotations{"ssl-cert": cert(4)})
	check("TLS", tls12, cert(4))
	w.MustLeaveNothing()
}

func TestReorderingCertificatesNeverDropsOne(t *testing.T) {
	w := serve(t, annotations{"ssl-cert": list(cert(1), cert(2))})
	w.try(annotations{"ssl-cert": list(cert(2), cert(1))})
	dropped := w.RunUntil(time.Minute, func() bool {
		l := w.listener(80)
		served := append(l.Certificates, l.DefaultCertificate)
		return !slices.Contains(served, cert(1)) || !slices.Contains(served, cert(2))
	})
	equal(w, "a wanted certificate was off the listener", dropped, false)
	w.converge()
	equal(w, "default", w.listener(80).DefaultCertificate, cert(2))
}

func TestAMissingCertificateHoldsUpNoOtherAndDisplacesNone(t *testing.T) {
	w := serve(t, annotations{"ssl-cert": list(cert(1), cert(4))})
	w.AWS.RemoveCertificate(cert(2))
	w.try(annotations{"ssl-cert": list(cert(1), cert(2), cert(3))})
	w.says("CertificateNotFound", cert(2))
	same(w, "certificates", w.listener(80).Certificates, cert(1), cert(3), cert(4))
	w.AWS.RestoreCertificate(cert(2))
	w.recovers()
}

func TestAllOfTwentyFiveCertificatesCanBeRenewed(t *testing.T) {
	from := func(first int) (arns []string) {
		for i := range 25 {
			arns = append(arns, cert(first+i))
		}
		return arns
	}
	w := serve(t, annotations{"ssl-cert": list(from(1)...)})
	w.change(annotations{"ssl-cert": list(from(101)...)})
	same(w, "certificates", w.listener(80).Certificates, from(101)...)
	w.MustLeaveNothing()
}

func TestBackendTLSSwitchesAbruptlyAndSaysSo(t *testing.T) {
	w := serve(t, ip(annotations{"ssl-cert": cert(1)}))
	w.change(annotations{"backend-protocol": "ssl"})
	equal(w, "protocol", w.group(80).Protocol, "TLS")
	w.MustHaveEvent(web, "SwitchedWithoutWaiting", "Port 80", "protocol")
	w.change(annotations{"backend-protocol": "", "ssl-cert": ""})
	equal(w, "protocol", w.group(80).Protocol, "TCP")
	w.MustLeaveNothing()
}

func TestTCPAndUDPShareOneListener(t *testing.T) {
	for _, targetType := range []string{"ip", "instance"} {
		t.Run(targetType, func(t *testing.T) {
			w := serve(t, annotations{"nlb-target-type": targetType, "healthcheck-port": "10256"}, udp(53, 5353), tcp(53, 5353))
			equal(w, "protocol", w.listener(53).Protocol, "TCP_UDP")
			same(w, "rules", w.clientRules(), "tcp 53-53 from 0.0.0.0/0", "udp 53-53 from 0.0.0.0/0")
			w.mustServe(53, "tcp", "udp")
			w.change(nil, ports(udp(53, 5353)))
			same(w, "rules", w.clientRules(), "udp 53-53 from 0.0.0.0/0")
			w.change(nil, ports(udp(53, 5353), tcp(53, 5353)))
			w.change(nil, ports(tcp(53, 5353)))
			equal(w, "protocol", w.listener(53).Protocol, "TCP")
			w.change(nil, ports(udp(53, 5353)))
			w.mustServe(53, "udp")
			w.MustLeaveNothing()
		})
	}
}

func TestTCPAndUDPWithDifferentBackendsAreRefused(t *testing.T) {
	w := newWorld(t, options{})
	w.submit(ip(nil), udp(53, 5353), tcp(53, 5354))
	w.refuses("InvalidSpec", "5353", "5354")
}

func TestUDPOnNodesIsCheckedThroughKubeProxy(t *testing.T) {
	w := serve(t, nil, udp(53, 5353))
	check, nodePort := w.group(53).HealthCheck, w.Service(web).Spec.Ports[0].NodePort
	equal(w, "check", check.Protocol+" "+check.Port+check.Path, "HTTP 10256/healthz")
	same(w, "node rules", w.nodeRules(), "tcp 10256-10256 from shared", fmt.Sprintf("udp %d-%[1]d from shared", nodePort))
	w.mustServe(53, "udp")
	w.MustLeaveNothing()
}

func (w *world) addQUICPod(serverID string) *harness.Pod {
	return w.AddPod(harness.Pod{
		App: web, Annotations: map[string]string{
			"service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers": "server",
		},
		Containers: []corev1.Container{
			{Name: "server", Env: []corev1.EnvVar{{Name: "AWS_LBC_QUIC_SERVER_ID", Value: serverID}}},
		},
	})
}

func TestQUICRegistersServerIDs(t *testing.T) {
	w := newWorld(t, options{})
	w.addQUICPod("AQIDBAUGBwg=")
	w.create(ip(annotations{"disable-nlb-sg": "true", "quic-enabled-ports": "443", "healthcheck-port": "8080"}),
		udp(443, 8443))
	equal(w, "protocol", w.listener(443).Protocol, "QUIC")
	equal(w, "server ID", w.group(443).Targets[0].QUICServerID, "0x0102030405060708")
	w.change(nil, ports(udp(443, 8443), tcp(443, 8443)))
	equal(w, "protocol", w.listener(443).Protocol, "TCP_QUIC")
	w.mustServe(443, "tcp", "udp")
	w.change(annotations{"quic-enabled-ports": "444"}, ports(udp(444, 8443)))
	w.mustServe(444, "udp")
	w.change(annotations{"quic-enabled-ports": ""})
	equal(w, "protocol", w.listener(444).Protocol, "UDP")
	w.change(annotations{"quic-enabled-ports": "444"})
	w.change(annotations{"quic-enabled-ports": ""}, ports(udp(445, 8443)))
	w.MustLeaveNothing()
}

func TestAPodWithoutAServerIDBlocksNoOtherQUICTarget(t *testing.T) {
	w := newWorld(t, options{})
	good := w.addQUICPod("AQIDBAUGBwg=")
	bad := w.AddPod(harness.Pod{App: web})
	w.submit(ip(annotations{"disable-nlb-sg": "true", "quic-enabled-ports": "443", "healthcheck-port": "8080"}),
		udp(443, 8443))
	w.Settle()
	same(w, "targets", w.targets(443), good.Address)
	w.MustHaveEvent(web, "TargetRefused", bad.Address)
	w.MustLeaveNothing()
}

func TestTrafficPolicyChangesBothWaysInPlace(t *testing.T) {
	w := newWorld(t, options{})
	pod := w.AddPod(harness.Pod{App: web})
	w.create(nil)
	w.change(nil, policy("Local"))
	check := w.group(80).HealthCheck
	equal(w, "check", check.Protocol+" "+check.Port+check.Path,
		"HTTP "+strconv.Itoa(int(w.Service(web).Spec.HealthCheckNodePort))+"/healthz")
	same(w, "targets", w.targets(80), w.instances()...)
	same(w, "reached", w.reached(80), w.Node(pod.Node).ID)
	w.change(nil, policy("Cluster"))
	same(w, "reached", w.reached(80), w.instances()...)
	w.MustLeaveNothing()
}

func TestChangedPortsLeaveNoRuleBehind(t *testing.T) {
	w := serve(t, nil)
	moved := tcp(81, 8080)
	moved.NodePort = 31000
	w.change(nil, ports(moved))
	same(w, "rules", w.clientRules(), "tcp 81-81 from 0.0.0.0/0")
	same(w, "node rules", w.nodeRules(), "tcp 31000-31000 from shared")
	w.MustLeaveNothing()
}

func withOwnGroup(base int, arn string, weight int) annotations {
	return annotations{
		"/actions.TCP-80": fmt.Sprintf(`{"type":"forward","forwardConfig":{"baseServiceWeight":%d,`+
			`"targetGroups":[{"targetGroupARN":%q,"weight":%d}]}}`, base, arn, weight),
	}
}

func TestWeightsSplitAPortBetweenServices(t *testing.T) {
	w := newWorld(t, options{})
	w.AddBackends()
	w.create(ip(annotations{"/actions.TCP-80": harness.Weights(0, 100, 0)}))
	same(w, "reached", w.reached(80), w.addresses("blue")...)
	w.change(annotations{"/actions.TCP-80": harness.Weights(0, 90, 10)})
	same(w, "reached", w.reached(80), append(w.addresses("blue"), w.addresses("green")...)...)
	w.Delete("green")
	w.refuses("InvalidSpec", "actions.TCP-80: ", "green")
	w.Apply(harness.NewBackend("green", tcp(80, 8081)))
	w.converge()
	w.change(annotations{"/actions.TCP-80": ""})
	same(w, "reached", w.reached(80), w.addresses(web)...)
	w.MustLeaveNothing()
}

func TestAUsersOwnGroupIsForwardedToAndNeverChanged(t *testing.T) {
	w := newWorld(t, options{})
	w.Scale("legacy", 2)
	arn := w.addTargetGroup("legacy")
	w.create(ip(withOwnGroup(50, arn, 50)))
	same(w, "reached", w.reached(80), append(w.addresses(web), w.addresses("legacy")...)...)
	w.change(withOwnGroup(0, arn, 1))
	same(w, "reached", w.reached(80), w.addresses("legacy")...)
	w.try(withOwnGroup(0, arn[:len(arn)-16]+"0123456789abcdef", 1))
	w.refuses("InvalidSpec", "does not exist")
	w.change(annotations{"/actions.TCP-80": ""})
	same(w, "reached", w.reached(80), w.addresses(web)...)
	w.change(withOwnGroup(0, arn, 1))
	w.Apply(harness.NewService("rival", ip(withOwnGroup(0, arn, 1)), tcp(80, 8080)))
	w.Settle()
	w.MustSay("rival", "TargetGroupInUse", "one load balancer")
	w.MustLeaveNothing()
}

func TestAnActionCannotBorrowAGroupThatNlbsyncManages(t *testing.T) {
	w := serve(t, ip(nil))
	w.try(withOwnGroup(0, w.group(80).ARN, 1), targetPort("8081"))
	w.refuses("InvalidSpec", "default/web", "serviceName")
}
