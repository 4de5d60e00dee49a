package balancer

import "strings"

// AWS keeps a zone in an NLB's DNS answer only while every target group has a healthy target there, and answers
// with all zones if none qualifies. A group that has no healthy target yet would so send the clients of every
// port to zones where they have none either. It is kept out of that decision until it gets traffic.

const (
	keyDNSCount      = "target_group_health.dns_failover.minimum_healthy_targets.count"
	keyDNSPercentage = "target_group_health.dns_failover.minimum_healthy_targets.percentage"
	thresholdOff     = "off"
)

// outOfDNS returns the attributes with DNS failover turned off.
func outOfDNS(attributes map[string]string) map[string]string {
	attributes = copyOf(attributes)
	attributes[keyDNSCount] = thresholdOff
	if _, stated := attributes[keyDNSPercentage]; stated {
		attributes[keyDNSPercentage] = thresholdOff
	}
	return attributes
}

// attributesFor returns the attributes that the group is to have at present. The group may not exist yet.
func (p *planner) attributesFor(b *Balancer, group *wantedGroup) map[string]string {
	var out bool
	switch {
	case group.Group != nil && group.Carrying && group.weight == 0:
		out = p.hasSuccessor(b, group)
	case group.Group != nil && group.Carrying:
		out = !p.SkipWaits && group.isOutOfDNS() && p.awaitsFirstChecks(group.Group)
	case group.weight == 0:
		out = true
	default:
		out = !p.SkipWaits && p.hasClients(b) && (group.Group == nil || !group.TakingOver)
	}
	if out {
		return outOfDNS(group.want.Attributes)
	}
	return group.want.Attributes
}

// hasSuccessor reports whether a group that is to have the port's traffic counts for DNS. One at weight 0 may not.
func (p *planner) hasSuccessor(b *Balancer, group *wantedGroup) bool {
	return find(p.groups, func(other *wantedGroup) bool {
		weight, _ := b.Listener(group.listener.Port).Config.weightOf(other.ID)
		return weight > 0 && other.weight > 0 && (other.Carrying || other.TakingOver)
	}) != nil
}

// isOutOfDNS reports whether we, and not the Service, have turned the group's DNS failover off.
func (g *wantedGroup) isOutOfDNS() bool {
	return g.Settings[keyDNSCount] == thresholdOff && g.want.Attributes[keyDNSCount] != thresholdOff &&
		g.isMarked(keyDNSCount)
}

func (p *planner) hasClients(b *Balancer) bool {
	published := p.Record.Status.Ingress
	return len(b.Listeners) > 0 &&
		(strings.EqualFold(b.DNSName, p.Record.Service.Hostname) || published != nil && published.Hostname == b.DNSName)
}

// awaitsFirstChecks is for a group that got traffic without a trial, as that of a new port does.
func (p *planner) awaitsFirstChecks(group *Group) bool {
	switch {
	case !p.rulesOpen(group):
		p.Awaits = true
		p.within(p.Config.Timing.SlowRetry.Std())
	case !p.readHealth([]*Group{group}):
	case group.Health.JustAttached || group.Health.Initial > group.Health.Healthy:
		p.within(p.Config.Timing.Poll.Std())
	default:
		return false
	}
	return true
}

// handOverDNS has healthy groups count for DNS before they take over, and then those that lose their
// traffic cease to. It reports whether that is done.
func (p *planner) handOverDNS(move shift) (done bool) {
	done = len(p.Reads)+len(p.Writes) == 0
	for _, group := range move.incoming {
		wanted := p.groups.find(group)
		if wanted == nil || group.Health.Healthy == 0 {
			continue
		}
		group.TakingOver = true
		// A group that is not configured has its writes in this round already.
		if wanted.configured && wanted.isOutOfDNS() {
			p.configure(group.subject(), wanted.want.Attributes, nil)
		}
		done = done && wanted.configured && !wanted.isOutOfDNS()
	}
	return done
}
