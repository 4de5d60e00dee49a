package serving

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/smithy-go"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
)

const denyGateway = "ipv6.deny_all_igw_traffic"

func (w *world) mustHaveHadNoRefusal(actions ...string) {
	w.t.Helper()
	for _, call := range w.Calls {
		if slices.Contains(actions, call.Action) && call.Err != nil {
			w.t.Fatalf("%s was refused: %v", call.Action, call.Err)
		}
	}
}

func TestARefusedReadOfSettingsHoldsUpNothingElse(t *testing.T) {
	for _, action := range []string{
		"DescribeLoadBalancerAttributes", "DescribeCapacityReservation", "DescribeTargetGroupAttributes",
		"DescribeListenerAttributes", "DescribeListenerCertificates",
	} {
		t.Run(action, func(t *testing.T) {
			denying := false
			w := newWorld(t, options{Watch: func(_ context.Context, call simcall.Call, perform func() error) error {
				if denying && call.Action == action {
					return &smithy.GenericAPIError{Code: "AccessDenied", Message: "by a service control policy"}
				}
				return perform()
			}})
			w.create(ip(annotations{
				"attributes": "secondary_ips.auto_assigned.per_subnet=1", capacity: "CapacityUnits=0",
				"target-group-attributes.80": drain + "=30", "listener-attributes.TCP-80": "tcp.idle_timeout.seconds=600",
				"ssl-cert": list(cert(1), cert(2)), "ssl-ports": "443",
			}), tcp(80, 8080), tcp(443, 8443), tcp(81, 8081))
			denying = true
			w.try(annotations{sourceRanges: "10.0.0.0/8"}, ports(tcp(80, 8080), tcp(443, 8443), tcp(82, 8082)))
			w.says("AccessDenied", "read the settings of", "service control policy")
			w.mustServe(80)
			w.mustServe(82)
			equal(w, "listeners", len(w.nlb().Listeners), 3)
			equal(w, "still open to all", strings.Contains(strings.Join(w.clientRules(), " "), "0.0.0.0/0"), false)
			denying = false
			w.recovers()
		})
	}
}

func TestAnNLBWhoseProtectionCannotBeReadIsNotDeleted(t *testing.T) {
	w := newWorld(t, options{Watch: func(_ context.Context, call simcall.Call, perform func() error) error {
		if call.Action == "DescribeLoadBalancerAttributes" {
			return &smithy.GenericAPIError{Code: "AccessDenied"}
		}
		return perform()
	}})
	w.create(nil)
	w.Delete(web)
	w.says("AccessDenied", "read the settings of")
	equal(w, "attempts to delete", w.calls("DeleteLoadBalancer"), 0)
}

func TestASettingIsNotTakenAwayForAnEditThatIsUndone(t *testing.T) {
	for write, c := range map[string]struct {
		read         string
		before, edit annotations
	}{
		"RemoveListenerCertificates": {"DescribeListenerCertificates",
			annotations{"ssl-cert": list(certs(1, 3)...)}, annotations{"ssl-cert": list(certs(1, 2)...)}},
		"ModifyLoadBalancerAttributes": {"DescribeLoadBalancerAttributes",
			annotations{"attributes": "deletion_protection.enabled=true"}, annotations{"attributes": ""}},
		"ModifyTargetGroupAttributes": {"DescribeTargetGroupAttributes",
			annotations{"target-group-attributes": drain + "=3000"}, annotations{"target-group-attributes": ""}},
		"ModifyCapacityReservation": {"DescribeCapacityReservation",
			annotations{capacity: "CapacityUnits=3000"}, annotations{capacity: ""}},
		"RevokeSecurityGroupIngress": {"DescribeSecurityGroupRules",
			annotations{sourceRanges: "10.0.0.0/8,192.168.0.0/16"}, annotations{sourceRanges: "10.0.0.0/8"}},
		"SetIpAddressType": {"DescribeSubnets",
			annotations{"ip-address-type": "dualstack"}, annotations{"ip-address-type": ""}},
	} {
		t.Run(write, func(t *testing.T) {
			w := serve(t, c.before)
			reading := false
			w.Calls, w.Chaos.Latency = nil, func(call simcall.Call) time.Duration {
				if call.Action != c.read || reading {
					return 0
				}
				reading = true
				return 3 * time.Second
			}
			w.try(c.edit)
			w.await("the slow read", func() bool { return reading })
			w.change(c.before)
			equal(w, "calls", w.calls(write), 0)
		})
	}
}

func TestAccessLogsTurnOffAndOn(t *testing.T) {
	const enabled, bucket, prefix = "access_logs.s3.enabled", "access_logs.s3.bucket", "access_logs.s3.prefix"
	on := annotations{"attributes": list(enabled+"=true", bucket+"=logs", prefix+"=web")}
	for name, off := range map[string]string{
		"removed": "", "disabled": enabled + "=false", "emptied": list(enabled+"=false", bucket+"=", prefix+"="),
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, on)
			w.change(annotations{"attributes": off})
			has(w, w.nlb().Attributes, enabled+"=false")
			w.change(annotations{"attributes": list(enabled+"=true", bucket+"=other")})
			has(w, w.nlb().Attributes, enabled+"=true", bucket+"=other", prefix+"=")
			w.change(on)
			w.change(annotations{"attributes": list(enabled+"=true", bucket+"=logs")})
			has(w, w.nlb().Attributes, prefix+"=")
			w.mustHaveHadNoRefusal("ModifyLoadBalancerAttributes")
		})
	}
}

func TestTheGatewayAttributeFollowsTheAddressType(t *testing.T) {
	w := serve(t, nil)
	w.try(annotations{"attributes": denyGateway + "=false"})
	w.refuses("InvalidSpec", denyGateway, "dualstack")
	w.change(annotations{"ip-address-type": "dualstack"})
	has(w, w.nlb().Attributes, denyGateway+"=false")
	w.change(annotations{"ip-address-type": "", "attributes": ""})
	w.change(annotations{"ip-address-type": "dualstack"})
	has(w, w.nlb().Attributes, denyGateway+"=true")
	w.mustHaveHadNoRefusal("ModifyLoadBalancerAttributes")
}

func TestCapacityWaitsForProvisioningAndMakesWayForTLS(t *testing.T) {
	w := newWorld(t, options{AWS: awssim.Options{Unsure: awssim.Unsure{CapacityNeedsActive: true}}})
	w.create(annotations{capacity: "CapacityUnits=3000"})
	equal(w, "units", w.nlb().CapacityUnits, 3000)
	w.try(annotations{"ssl-cert": cert(1)})
	w.refuses("InvalidSpec", capacity, "TLS")
	w.change(annotations{capacity: ""})
	w.change(annotations{capacity: "CapacityUnits=3000", "ssl-cert": ""})
	equal(w, "units", w.nlb().CapacityUnits, 3000)
	w.mustHaveHadNoRefusal("ModifyCapacityReservation", "ModifyListener")
}

func TestARoutingThresholdNeedsItsDNSThreshold(t *testing.T) {
	const dns = "target_group_health.dns_failover.minimum_healthy_targets.count"
	const routing = "target_group_health.unhealthy_state_routing.minimum_healthy_targets.count"
	w := serve(t, ip(nil))
	w.try(annotations{"target-group-attributes": routing + "=2"})
	w.refuses("InvalidSpec", dns+"=2")
	w.change(annotations{"target-group-attributes": list(routing+"=2", dns+"=2")})
	w.change(nil, targetPort("8081"))
	w.change(annotations{"target-group-attributes": list(routing+"=3", dns+"=off")})
	w.change(annotations{"target-group-attributes": ""})
	w.mustHaveHadNoRefusal("ModifyTargetGroupAttributes")
}

var bothFamilies = families(corev1.IPv4Protocol, corev1.IPv6Protocol)

// servingIPv6 starts a world where "web" has IPv6 pods behind a dual-stack NLB.
func servingIPv6(t *testing.T, a annotations, list ...corev1.ServicePort) *world {
	w := newWorld(t, options{})
	w.addIPv6Pods()
	w.submit(ip(annotations{"ip-address-type": "dualstack", "healthcheck-port": "8080"}), list...)
	w.try(a, bothFamilies)
	w.converge()
	return w
}

func TestSourceNATComesAndGoesWithUDP(t *testing.T) {
	const nat = "enable-prefix-for-ipv6-source-nat"
	w := servingIPv6(t, nil, tcp(80, 8080), udp(53, 5353))
	w.mustServe(53, "udp")
	w.try(annotations{nat: "off"})
	w.refuses("InvalidSpec", nat, "UDP")
	w.change(annotations{nat: ""}, ports(tcp(80, 8080)))
	equal(w, "source NAT", w.nlb().SourceNAT, false)
	w.customised = true // AWS assigns other prefixes the second time
	w.change(annotations{"subnets": list(w.privateSubnets()[:2]...)}, ports(tcp(80, 8080), udp(53, 5353)))
	w.mustServe(53, "udp")
	w.mustHaveHadNoRefusal("SetSubnets", "CreateListener")
}

func TestNewSourceNATPrefixesUnderUDPNeedReplacement(t *testing.T) {
	const prefixes = "source-nat-ipv6-prefixes"
	w := servingIPv6(t, nil, tcp(80, 8080), udp(53, 5353))
	first, second := w.inIPv6Blocks(8, 9, "/80"), w.inIPv6Blocks(8, 10, "/80")
	w.try(annotations{prefixes: list(first...), "subnets": list(w.privateSubnets()...)})
	w.refuses("ReplacementRequired", "source NAT prefix")
	w.try(annotations{allowReplacement: "true"})
	w.converge()
	equal(w, "prefixes", w.perZone(natPrefix), first)
	w.customised = true
	edit := annotations{prefixes: list(second...), "enable-prefix-for-ipv6-source-nat": "on", allowReplacement: ""}
	w.change(edit, ports(tcp(80, 8080)))
	equal(w, "prefixes", w.perZone(natPrefix), second)
	w.mustHaveHadNoRefusal("SetSubnets")
}

func TestNodesWithoutAPrimaryIPv6AddressAreNamed(t *testing.T) {
	w := serve(t, annotations{"ip-address-type": "dualstack"})
	nodes := w.NodeNames()
	for _, name := range nodes {
		w.AWS.SetPrimaryIPv6(w.Node(name).ID, false)
	}
	w.try(nil, bothFamilies)
	w.Run(30 * time.Minute)
	w.MustSay(web, "NoPrimaryIPv6", append(nodes, w.Node(nodes[0]).ID, "--enable-primary-ipv6", "nlb-target-type")...)
	w.mustServe(80)

	w.AWS.SetPrimaryIPv6(w.Node(nodes[0]).ID, true)
	w.Run(30 * time.Minute)
	w.MustSay(web, "NoPrimaryIPv6", nodes[1:]...)
	equal(w, "the mended node is named", strings.Contains(w.Ready(web).Message, w.Node(nodes[0]).ID), false)
	same(w, "reached", w.reached(80), w.Node(nodes[0]).ID)

	for _, name := range nodes {
		w.AWS.SetPrimaryIPv6(w.Node(name).ID, true)
	}
	w.recovers()
	same(w, "reached", w.reached(80), w.instances()...)
	w.mustHaveHadNoRefusal("RegisterTargets")
}
