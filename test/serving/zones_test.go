package serving

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/test/harness"
)

const zonePolicy = "nlbsync.dev/zone-policy"

// addZone gives the VPC a fourth zone, with a node and a pod of "web" in it.
func (w *world) addZone(tags ...string) (subnet string) {
	w.customised = true
	subnet = w.addSubnet("d", "10.0.210.0/24", tags...)
	w.AddNodeIn("node-d", subnet)
	w.AddPod(harness.Pod{App: web, Node: "node-d"})
	return subnet
}

func TestAZoneWithTargetsIsAddedWithoutASweep(t *testing.T) {
	for name, asks := range map[string]annotations{
		"pods": ip(nil), "nodes": nil, "no security groups": ip(annotations{"disable-nlb-sg": "true"}),
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, asks)
			w.addSubnet("e", "10.0.211.0/24", internalRole+"=1")
			added := w.addZone(internalRole + "=1")
			equal(w, "the fourth target was reached in time", w.RunUntil(time.Minute, func() bool {
				return len(w.reached(80)) == 4
			}), true)
			w.converge()
			same(w, "subnets", w.subnets(), append(w.privateSubnets(), added)...)
			w.mustLackEvent("ZoneNotEnabled")
			w.mustLackEvent("DriftRepaired")
			w.MustLeaveNothing()
		})
	}
}

func TestAZoneWithoutTargetsIsNotAdded(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(nil))
	w.customised = true
	w.AddNodeIn("node-d", w.addSubnet("d", "10.0.210.0/24", internalRole+"=1"))
	w.change(annotations{"healthcheck-interval": "20"})
	same(w, "subnets", w.subnets(), w.privateSubnets()...)
}

func TestAZoneWaitsForAFittingSubnet(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(nil))
	added := w.addZone(publicRole + "=1")
	w.converge()
	same(w, "subnets", w.subnets(), w.privateSubnets()...)
	w.MustHaveEvent(web, "ZoneNotEnabled", "us-east-1d", "discovery")
	w.tag(added, internalRole+"=1")
	w.converge()
	same(w, "reached", w.reached(80), w.addresses(web)...)
}

func TestAnAddedZoneIsNoLongerBlamed(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(nil))
	w.Scale(web, 0)
	added := w.addZone(publicRole + "=1")
	w.converge()
	w.MustHaveEvent(web, "NotServing", "outside the load balancer's zones")
	w.tag(added, internalRole+"=1")
	w.converge()
	same(w, "reached", w.reached(80), w.addresses(web)...)
	for _, event := range w.Kube.Events(harness.Key(web)) {
		if event.Reason == "NotServing" && strings.Contains(event.Message, "us-east-1d") {
			t.Errorf("the pod's zone is listed among those that it is outside of: %s", event.Message)
		}
	}
}

func TestAPodInAZoneThatCannotBeAddedCostsOneLook(t *testing.T) {
	w := serve(t, ip(nil))
	w.addZone()
	w.Settle()
	looks := w.calls("DescribeListeners")
	w.AddPod(harness.Pod{App: web, Node: "node-d"})
	w.Run(time.Hour)
	equal(w, "further looks", w.calls("DescribeListeners")-looks, 0)
}

func TestStatedSubnetsAndAddressesGainNoZone(t *testing.T) {
	for reason, asks := range map[string]func(*world) annotations{
		"ZoneNotEnabled": func(w *world) annotations { return annotations{"subnets": list(w.privateSubnets()...)} },
		"ZoneNotAdded": func(*world) annotations {
			return annotations{"private-ipv4-addresses": "10.0.130.9,10.0.70.9,10.0.100.9"}
		},
	} {
		w := newWorld(t, options{})
		w.create(ip(asks(w)))
		w.addZone(internalRole + "=1")
		w.converge()
		same(w, "subnets", w.subnets(), w.privateSubnets()...)
		w.MustHaveEvent(web, reason, "us-east-1d")
	}
}

func TestEndingKeepAddsTheZone(t *testing.T) {
	w := serve(t, ip(annotations{zonePolicy: "Keep"}))
	w.addZone(internalRole + "=1")
	w.converge()
	same(w, "subnets", w.subnets(), w.privateSubnets()...)
	w.change(annotations{zonePolicy: ""})
	same(w, "reached", w.reached(80), w.addresses(web)...)
}

func TestAZoneStaysUnderPolicyLocalWhileItHasTheOnlyPod(t *testing.T) {
	w := newWorld(t, options{})
	w.AddPod(harness.Pod{App: web, Node: w.AddNodeIn("far", w.Network.Zones[2].PrivateSubnet).Name})
	w.submit(annotations{checkPort: "10256"})
	w.try(nil, policy(corev1.ServiceExternalTrafficPolicyLocal))
	w.converge()
	w.try(annotations{"subnets": w.privateSubnets()[0]})
	w.says("NewTargetsUnhealthy", "stays in")
	w.mustServe(80)
}
