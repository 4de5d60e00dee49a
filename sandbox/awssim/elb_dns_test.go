package awssim_test

import (
	"strings"
	"testing"
)

const dnsThreshold = "target_group_health.dns_failover.minimum_healthy_targets."

func (w *world) zonesInDNS(lb *string) string {
	return strings.ReplaceAll(strings.Join(w.sim.ZonesInDNS(*lb), ""), "us-east-1", "")
}

// servingInOneZone returns a load balancer of three zones whose one target is in the first.
func (w *world) servingInOneZone() (lb, listener, group *string) {
	lb, group = w.lb(func(in *lbInput) {
		in.Subnets = []string{w.Zones[0].PublicSubnet, w.Zones[1].PublicSubnet, w.Zones[2].PublicSubnet}
	}), w.group()
	w.is(w.register(group, targets("10.0.64.9")...), ok)
	return lb, w.listen(lb, "TCP", 80, group), group
}

func TestAZoneStaysInDNSWhileEveryGroupIsHealthyThere(t *testing.T) {
	w := plainWorld(t)
	lb, _, group := w.servingInOneZone()
	w.is(w.zonesInDNS(lb), "a")

	empty := w.group()
	w.listen(lb, "TCP", 81, empty)
	w.is(w.zonesInDNS(lb), "abc")
	w.is(w.setGroupAttribute(empty, dnsThreshold+"count", "off"), ok)
	w.is(w.zonesInDNS(lb), "a")

	w.is(w.register(group, targets("10.0.96.9", "10.0.96.10")...), ok)
	w.is(w.zonesInDNS(lb), "ab")
	w.is(w.setGroupAttribute(group, dnsThreshold+"count", "2"), ok)
	w.is(w.zonesInDNS(lb), "b")
	w.is(w.setLBAttribute(lb, "load_balancing.cross_zone.enabled", "true"), ok)
	w.is(w.zonesInDNS(lb), "abc")
}
