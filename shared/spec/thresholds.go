package spec

// checkThresholds follows AWS's rule that a zone leaves DNS no later than it starts to use unhealthy targets.
func (p *parser) checkThresholds(r groupRequest, group *Group) {
	for _, unit := range []string{"count", "percentage"} {
		dns := "target_group_health.dns_failover.minimum_healthy_targets." + unit
		routing := "target_group_health.unhealthy_state_routing.minimum_healthy_targets." + unit
		have, least := group.attribute(dns), group.attribute(routing)
		if have != "off" && numberOf(have) < numberOf(least) {
			p.refuse(p.attributeSource(r, routing), "the DNS failover %s is %s, and cannot be below the routing one; "+
				"add %s=%s, or set that to off", unit, have, dns, least)
		}
	}
}
