package serving

import (
	"slices"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/test/harness"
)

func elasticIP(m awssim.SubnetMapping) string { return m.AllocationID }
func privateIP(m awssim.SubnetMapping) string { return m.PrivateIPv4 }
func ipv6(m awssim.SubnetMapping) string      { return m.IPv6 }
func natPrefix(m awssim.SubnetMapping) string { return m.SourceNATPrefix }

func TestCustomNameIsUsedAndOutlivesItsAnnotation(t *testing.T) {
	w := serve(t, annotations{"name": "Shop-Front"})
	equal(w, "name", w.nlb().Name, "Shop-Front")
	w.try(annotations{"name": "other"})
	w.refuses("ReplacementRequired", "Shop-Front", "other", allowReplacement)
	w.change(annotations{"name": ""})
	equal(w, "name", w.nlb().Name, "Shop-Front")
	w.try(annotations{"name": "other", allowReplacement: "true"})
	w.converge()
	equal(w, "name", w.nlb().Name, "other")
	w.MustLeaveNothing()
}

func TestAnotherClustersBalancerIsNeverTakenByName(t *testing.T) {
	w := newWorld(t, options{})
	w.Foreign(func() {
		w.addBalancer(&elb.CreateLoadBalancerInput{Name: new("shop"), Scheme: "internal", Subnets: w.privateSubnets(),
			Tags: cloud.ELBTags(
				map[string]string{"nlbsync.dev/cluster": "other", "nlbsync.dev/cluster-uid": "u",
					"nlbsync.dev/service": "default/web"})})
	})
	w.submit(annotations{"name": "shop"})
	w.refuses("NameTaken", "shop")
	w.MustLeaveNothing()
	equal(w, "load balancers", len(w.AWS.Snapshot().LoadBalancers), 1)
}

func TestTwoServicesRacingForOneNameGetOneBalancer(t *testing.T) {
	w := newWorld(t, options{})
	w.submit(annotations{"name": "shop"})
	w.Apply(harness.NewService("rival", annotations{"name": "shop"}, tcp(81, 8080)))
	w.Settle()
	same(w, "reasons", []string{w.Ready(web).Reason, w.Ready("rival").Reason}, "Reconciled", "NameTaken")
	equal(w, "listeners", len(w.AWS.Snapshot().LoadBalancers[0].Listeners), 1)
	w.MustLeaveNothing()
}

func TestClustersWithTheSameServiceUseDifferentNames(t *testing.T) {
	w := serve(t, nil)
	other := w.Stack().Owner(harness.Key(web))
	other.Cluster = "other"
	group := w.Record(web).Resources.Groups[0]
	id := group.Identity
	if other.TargetGroup(group.Role(), id.Protocol, id.TargetType, id.Family, 0) == w.group(80).Name ||
		other.LoadBalancer("internal", true, 0) == w.nlb().Name {
		t.Fatal("another cluster would use the same name")
	}
}

func TestElasticIPsGoByPosition(t *testing.T) {
	w := newWorld(t, options{})
	ips, subnets := w.elasticIPs(4), w.publicSubnets()
	w.create(annotations{
		"scheme": "internet-facing", "subnets": list(subnets[1], subnets[0]), "eip-allocations": ips[1] + ", " +
			ips[0] + ",\n",
	})
	equal(w, "addresses", w.perZone(elasticIP), ips[:2])
	w.change(annotations{"subnets": list(subnets...), "eip-allocations": list(ips[:3]...)})
	equal(w, "addresses", w.perZone(elasticIP), ips[:3])
	for _, edit := range []string{list(ips[0], ips[1], ips[3]), ""} {
		w.try(annotations{"eip-allocations": edit})
		w.refuses("ReplacementRequired", "address")
	}
	w.try(annotations{"eip-allocations": list(ips[:2]...)})
	w.refuses("InvalidSpec", "eip-allocations")
	w.change(annotations{"subnets": list(subnets[1:]...), "eip-allocations": list(ips[1:3]...)})
	equal(w, "addresses", w.perZone(elasticIP), ips[1:3])
	w.MustLeaveNothing()
}

func TestElasticIPsStayPutInDiscoveredSubnets(t *testing.T) {
	w := newWorld(t, options{})
	ips := w.elasticIPs(3)
	w.submit(annotations{"scheme": "internet-facing", "eip-allocations": list(ips[:2]...)})
	w.refuses("InvalidSubnets", "2 entries for 3 subnets")
	w.try(annotations{"eip-allocations": list(ips...)})
	w.converge()
	before := w.perZone(elasticIP)
	same(w, "addresses", before, ips...)
	w.change(annotations{"eip-allocations": list(ips[2], ips[0], ips[1])})
	equal(w, "addresses", w.perZone(elasticIP), before)
	w.MustLeaveNothing()
}

func TestPrivateAddressesGoToTheSubnetsThatHoldThem(t *testing.T) {
	w := serve(t, annotations{"private-ipv4-addresses": "10.0.130.9, 10.0.70.9, 10.0.100.9"})
	equal(w, "addresses", w.perZone(privateIP), []string{"10.0.70.9", "10.0.100.9", "10.0.130.9"})
	w.try(annotations{"private-ipv4-addresses": "10.0.130.9,10.0.70.9,10.0.70.10"})
	w.refuses("InvalidSubnets", "10.0.70.10")
	w.try(annotations{"private-ipv4-addresses": "10.0.130.9,10.0.70.9,10.0.100.10"})
	w.refuses("ReplacementRequired", "address")
	w.customised = true
	w.change(annotations{"private-ipv4-addresses": ""})
	w.MustLeaveNothing()
}

func TestReplacementThatNeedsTheOldAddressesSaysSo(t *testing.T) {
	w := newWorld(t, options{})
	ips := w.elasticIPs(6)
	w.create(annotations{
		"scheme": "internet-facing", "subnets": list(w.publicSubnets()...), "eip-allocations": list(
			ips[:3]...), allowReplacement: "true",
	})
	w.try(annotations{"eip-allocations": list(ips[0], ips[1], ips[3])})
	w.refuses("ReplacementRequired", ips[0], "while both run")
	w.try(annotations{"eip-allocations": list(ips[3:]...)})
	w.converge()
	equal(w, "addresses", w.perZone(elasticIP), ips[3:])
	w.MustLeaveNothing()
}

func TestDualStackComesAndGoesInPlace(t *testing.T) {
	w := serve(t, nil)
	w.change(annotations{"ip-address-type": "dualstack"})
	equal(w, "type", w.nlb().IPAddressType, "dualstack")
	same(w, "rules", w.clientRules(), "tcp 80-80 from 0.0.0.0/0", "tcp 80-80 from ::/0")
	w.change(annotations{"ip-address-type": ""})
	equal(w, "type", w.nlb().IPAddressType, "ipv4")
	same(w, "rules", w.clientRules(), "tcp 80-80 from 0.0.0.0/0")
	w.MustLeaveNothing()
}

func TestSwitchToDualStackGetsTheStatedAddresses(t *testing.T) {
	w := serve(t, nil)
	first, second := w.inIPv6Blocks(14, 1, ""), w.inIPv6Blocks(14, 2, "")
	w.change(annotations{
		"ip-address-type": "dualstack", "ipv6-addresses": strings.ToUpper(list(first[2], first[0], first[1])),
	})
	equal(w, "addresses", w.perZone(ipv6), first)
	w.try(annotations{"ipv6-addresses": list(second...)})
	w.refuses("ReplacementRequired", "IPv6 address")
	w.try(annotations{allowReplacement: "true"})
	w.converge()
	equal(w, "addresses", w.perZone(ipv6), second)
	w.change(annotations{"ip-address-type": "", "ipv6-addresses": ""})
	equal(w, "addresses", w.perZone(ipv6), []string{"", "", ""})
	w.MustLeaveNothing()
}

func TestAssignedIPv6AddressesCannotBeChosenLater(t *testing.T) {
	w := serve(t, annotations{"ip-address-type": "dualstack"})
	w.try(annotations{"ipv6-addresses": list(w.inIPv6Blocks(14, 1, "")...)})
	w.refuses("ReplacementRequired", "IPv6 address")
}

func TestSourceNATPrefixes(t *testing.T) {
	const nat, prefixes = "enable-prefix-for-ipv6-source-nat", "source-nat-ipv6-prefixes"
	w := newWorld(t, options{})
	chosen, subnets := w.inIPv6Blocks(8, 9, "/80"), w.privateSubnets()
	w.create(annotations{
		"ip-address-type": "dualstack", "subnets": list(subnets[:2]...), nat: "on", prefixes: list(chosen[0],
			"auto_assigned"),
	})
	if got := w.perZone(natPrefix); got[0] != chosen[0] || got[1] == "" {
		t.Fatalf("prefixes are %q", got)
	}
	w.change(annotations{prefixes: list(chosen[:2]...)})
	equal(w, "prefixes", w.perZone(natPrefix), chosen[:2])
	w.change(annotations{nat: "", prefixes: "", "subnets": list(subnets[1:]...)})
	equal(w, "prefixes", w.perZone(natPrefix), []string{"", ""})
	w.change(annotations{nat: "on"})
	equal(w, "source NAT", w.nlb().SourceNAT, true)
	w.change(annotations{nat: "", "ip-address-type": ""})
	equal(w, "type", w.nlb().IPAddressType, "ipv4")
	w.MustLeaveNothing()
}

func (w *world) addIPv6Pods() (addresses []string) {
	for _, node := range w.NodeNames() {
		addresses = append(addresses, w.AddPod(harness.Pod{App: web, Node: node, IPv6: true}).Address)
	}
	return addresses
}

func TestIPv6TargetsComeAndGo(t *testing.T) {
	for _, targetType := range []string{"ip", "instance"} {
		t.Run(targetType, func(t *testing.T) {
			w := serve(t, annotations{"nlb-target-type": targetType})
			want := w.addIPv6Pods()
			if targetType == "instance" {
				want = w.instances()
			}
			w.change(annotations{"ip-address-type": "dualstack"}, families(corev1.IPv4Protocol, corev1.IPv6Protocol))
			equal(w, "family", w.group(80).IPAddressType, "ipv6")
			same(w, "reached", w.reached(80), want...)
			w.MustHaveEvent(web, "SwitchedWithoutWaiting", "IPv6")
			w.change(annotations{"ip-address-type": ""}, families(corev1.IPv4Protocol))
			equal(w, "families", w.nlb().IPAddressType+" "+w.group(80).IPAddressType, "ipv4 ipv4")
			w.mustServe(80)
			w.MustLeaveNothing()
		})
	}
}

// AWS wants IPv6 targets behind a dual-stack UDP port, and IPv4 ones otherwise, so neither can change first.
func TestAddressTypeOfAUDPBalancerNeedsReplacement(t *testing.T) {
	w := serve(t, ip(annotations{"healthcheck-port": "8080"}), udp(53, 5353))
	pods := w.addIPv6Pods()
	w.Settle()
	w.try(annotations{"ip-address-type": "dualstack", "enable-prefix-for-ipv6-source-nat": "on"},
		families(corev1.IPv4Protocol, corev1.IPv6Protocol))
	w.refuses("ReplacementRequired", "UDP")
	w.mustServe(53, "udp")
	w.try(annotations{allowReplacement: "true"})
	w.converge()
	same(w, "targets", w.targets(53), pods...)
	w.try(annotations{"ip-address-type": "", "enable-prefix-for-ipv6-source-nat": ""}, families(corev1.IPv4Protocol))
	w.converge()
	equal(w, "IPv6 targets", slices.Contains(w.targets(53), pods[0]), false)
	w.MustLeaveNothing()
}
