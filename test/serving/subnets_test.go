package serving

import (
	"fmt"
	"slices"
	"testing"

	"nlbsync.dev/nlbsync/test/harness"
)

func TestSubnetDiscovery(t *testing.T) {
	public, dual := annotations{"scheme": "internet-facing"}, annotations{"ip-address-type": "dualstack"}
	// oldTargets adds enough subnets to the first zone that some ID sorts before the seeded one.
	oldTargets := func(w *world, tags ...string) (lowest string) {
		ids := []string{w.privateSubnets()[0]}
		for i := 0; slices.Min(ids) == ids[0]; i++ {
			ids = append(ids, w.addSubnet("a", fmt.Sprintf("10.0.%d.0/24", 210+i), tags...))
		}
		return slices.Min(ids)
	}
	tests := map[string]struct {
		asks annotations
		// arrange changes the VPC, and returns the subnets to expect if they are not the private ones.
		arrange func(w *world) []string
	}{
		"public by role tag": {public, (*world).publicSubnets},
		"an empty tag value counts": {nil, func(w *world) []string {
			return append(w.privateSubnets(), w.addSubnet("d", "10.0.210.0/24", internalRole+"="))
		}},
		"another tag value does not": {nil, func(w *world) []string {
			w.addSubnet("d", "10.0.210.0/24", internalRole+"=0")
			return nil
		}},
		"one subnet is enough": {nil, func(w *world) []string {
			w.untag(internalRole, w.privateSubnets()[1:]...)
			return w.privateSubnets()[:1]
		}},
		"public by route": {public, func(w *world) []string {
			w.untag(publicRole, w.publicSubnets()...)
			return w.publicSubnets()
		}},
		"private by route, the main table included": {nil, func(w *world) []string {
			w.untag(internalRole, w.privateSubnets()...)
			return append(w.privateSubnets(), w.addSubnet("d", "10.0.210.0/24"))
		}},
		"not another cluster's": {nil, func(w *world) []string {
			w.addSubnet("d", "10.0.210.0/24", internalRole+"=1", "kubernetes.io/cluster/other=owned")
			return nil
		}},
		"not a nearly full one": {nil, func(w *world) []string {
			small := w.addSubnet("d", "10.0.210.0/28", internalRole+"=1")
			for range 4 {
				w.AWS.LaunchInstance(small, w.Network.NodeSecurityGroup)
			}
			return nil
		}},
		"not a Local Zone": {nil, func(w *world) []string {
			w.addSubnet("-lz-1a", "10.0.210.0/24", internalRole+"=1")
			return nil
		}},
		"the cluster's tag first": {nil, func(w *world) []string { oldTargets(w, internalRole+"=1"); return nil }},
		"then the lowest ID": {nil, func(w *world) []string {
			return append(w.privateSubnets()[1:], oldTargets(w, internalRole+"=1", clusterTag+"=shared"))
		}},
		"IPv6 before the lowest ID": {dual, func(w *world) []string {
			oldTargets(w, internalRole+"=1", clusterTag+"=shared")
			return nil
		}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			want := test.arrange(w)
			if want == nil {
				want = w.privateSubnets()
			}
			w.create(test.asks)
			same(w, "subnets", w.subnets(), want...)
			w.MustLeaveNothing()
		})
	}
}

func TestNoUsableSubnetIsExplainedAndRecoversByItself(t *testing.T) {
	w := newWorld(t, options{})
	w.untag(clusterTag, w.privateSubnets()...)
	for _, id := range w.privateSubnets() {
		w.tag(id, "kubernetes.io/cluster/other=owned")
	}
	w.submit(nil)
	w.refuses("InvalidSubnets", internalRole, "another cluster")
	w.tag(w.privateSubnets()[0], clusterTag+"=shared")
	w.recovers()
}

func TestStatedSubnetsAreChecked(t *testing.T) {
	w := serve(t, annotations{"subnets": "test-private-us-east-1a, test-private-us-east-1b"})
	private := w.privateSubnets()
	equal(w, "subnets", w.subnets(), private[:2])
	w.addSubnet("d", "10.0.210.0/24", "Name=twin")
	w.addSubnet("e", "10.0.211.0/24", "Name=twin")
	for _, test := range [][2]string{
		{"nowhere", `"nowhere" matches 0`},
		{"twin", `"twin" matches 2`},
		{w.publicSubnets()[0], "one subnet per zone"},
		{w.addSubnet("-lz-1a", "10.0.212.0/24"), "Local Zone"},
	} {
		w.try(annotations{"subnets": list(private[0], private[1], test[0])})
		w.refuses("InvalidSubnets", test[1])
	}
	named := w.addSubnet("f", "10.0.213.0/24", "Name=subnet-of-ours")
	w.try(annotations{"subnets": list(private[0], "subnet-of-ours"), "ip-address-type": "dualstack"})
	w.refuses("InvalidSubnets", named, "no IPv6")
	w.change(annotations{"ip-address-type": ""})
	same(w, "subnets", w.subnets(), private[0], named)
	w.change(annotations{"subnets": "", zonePolicy: "Keep"})
	same(w, "subnets", w.subnets(), private[0], named)
	w.change(annotations{zonePolicy: ""})
	same(w, "subnets", w.subnets(), append(private, named)...)
	w.MustLeaveNothing()
}

func TestThePolicyKeepsOrExpandsZonesAndNeverDropsOne(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(annotations{zonePolicy: "Keep"})
	added := w.addSubnet("d", "10.0.210.0/24", internalRole+"=1")
	w.AddNodeIn("node-d", added)
	w.untag(internalRole, w.privateSubnets()[0])
	w.converge()
	same(w, "subnets", w.subnets(), w.privateSubnets()...)
	w.MustHaveEvent(web, "ZoneNotEnabled", "us-east-1d", "zone-policy")
	w.change(annotations{"nlbsync.dev/zone-policy": "Expand"})
	same(w, "reached", w.reached(80), w.instances()...)
	w.addSubnet("e", "10.0.211.0/24", internalRole+"=1")
	w.await("a fifth zone", func() bool { return len(w.subnets()) == 5 })
	w.MustLeaveNothing()
}

func TestExpandingWaitsForAnAddressForTheNewZone(t *testing.T) {
	w := serve(t, annotations{
		"nlbsync.dev/zone-policy": "Expand", "private-ipv4-addresses": "10.0.130.9,10.0.70.9,10.0.100.9",
	})
	w.addSubnet("d", "10.0.210.0/24", internalRole+"=1")
	w.change(annotations{"healthcheck-interval": "20"})
	w.MustHaveEvent(web, "ZoneNotAdded", "us-east-1d", "private-ipv4-addresses")
	w.change(annotations{"private-ipv4-addresses": "10.0.130.9,10.0.70.9,10.0.100.9,10.0.210.9"})
	equal(w, "zones", len(w.subnets()), 4)
}

func TestMovingToAnotherZoneKeepsServing(t *testing.T) {
	w := newWorld(t, options{})
	w.create(ip(annotations{"subnets": w.privateSubnets()[0]}))
	w.change(annotations{"subnets": w.privateSubnets()[1]})
	same(w, "subnets", w.subnets(), w.privateSubnets()[1])
	w.mustServe(80)
	w.change(annotations{"subnets": w.privateSubnets()[0]})
	w.MustLeaveNothing()
}

func TestSwappingASubnetWithinItsZoneNeedsConsent(t *testing.T) {
	w := newWorld(t, options{})
	private := w.privateSubnets()
	w.create(annotations{"subnets": list(private...)})
	other := w.addSubnet("a", "10.0.210.0/24")
	w.try(annotations{"subnets": list(other, private[1], private[2])})
	w.refuses("ReplacementRequired", private[0], other, allowReplacement)
	w.try(annotations{allowReplacement: "true"})
	w.converge()
	same(w, "subnets", w.subnets(), other, private[1], private[2])
	w.MustLeaveNothing()
}

func TestNodeRulesOfAGrouplessBalancerFollowItsSubnets(t *testing.T) {
	w := newWorld(t, options{})
	private := w.privateSubnets()
	w.AddPod(harness.Pod{App: web, Node: w.NodeNames()[0]})
	w.create(ip(annotations{"disable-nlb-sg": "true", "subnets": private[1]}))
	same(w, "node rules", w.nodeRules(), "tcp 8080-8080 from 10.0.96.0/19")
	w.change(annotations{"subnets": list(private[:2]...)})
	same(w, "node rules", w.nodeRules(), "tcp 8080-8080 from 10.0.96.0/19", "tcp 8080-8080 from 10.0.64.0/19")
	w.change(annotations{"subnets": private[1]})
	w.MustLeaveNothing()
}
