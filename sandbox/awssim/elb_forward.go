package awssim

import (
	"cmp"
	"slices"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// groupProtocolsFor lists the target group protocols that each listener protocol can forward to.
var groupProtocolsFor = map[protocol][]protocol{
	protoTCP:     {protoTCP, protoTCPUDP},
	protoTLS:     {protoTCP, protoTLS},
	protoUDP:     {protoUDP, protoTCPUDP},
	protoTCPUDP:  {protoTCPUDP},
	protoQUIC:    {protoQUIC, protoTCPQUIC},
	protoTCPQUIC: {protoTCPQUIC},
}

func (s *Sim) groupsPerAction() int { return cmp.Or(s.opts.Unsure.GroupsPerAction, 5) }

// parseActions accepts a stickiness duration and drops it, as only ALBs use one.
func (s *Sim) parseActions(actions []elbtypes.Action) (forwards []forward, sticky bool, err error) {
	if len(actions) == 0 {
		return nil, false, invalid("A default action must be specified")
	}
	action := actions[0]
	if len(actions) > 1 || action.Type != elbtypes.ActionTypeEnumForward {
		return nil, false, refuse("InvalidLoadBalancerAction", "Network Load Balancers take exactly one action, of "+
			"type forward")
	}
	config := val(action.ForwardConfig)
	tuples := config.TargetGroups
	switch arn := action.TargetGroupArn; {
	case arn != nil && len(tuples) == 0:
		tuples = []elbtypes.TargetGroupTuple{{TargetGroupArn: arn}}
	case arn != nil && (len(tuples) > 1 || val(tuples[0].TargetGroupArn) != *arn):
		return nil, false, invalid("With both TargetGroupArn and ForwardConfig, ForwardConfig must name only that " +
			"target group")
	case len(tuples) == 0 || len(tuples) > s.groupsPerAction():
		return nil, false, invalid("A forward action must name 1 to %d target groups", s.groupsPerAction())
	}
	for _, tuple := range tuples {
		g, err := s.findTargetGroup(val(tuple.TargetGroupArn))
		weight := valOr(tuple.Weight, 1)
		if err := cmp.Or(err, inRange("Weight", weight, 0, 999)); err != nil {
			return nil, false, err
		}
		if (listenerConfig{forwards: forwards}).names(g) {
			return nil, false, invalid("Target group '%s' is named more than once in the action", g.id)
		}
		forwards = append(forwards, forward{g, weight})
	}
	slices.SortFunc(forwards, func(a, b forward) int { return cmp.Compare(a.arn(), b.arn()) })
	return forwards, val(val(config.TargetGroupStickinessConfig).Enabled), nil
}

// checkListener checks c as the settings of self, which is nil for a new listener.
func (s *Sim) checkListener(lb *balancer, self *listener, c listenerConfig) error {
	for _, f := range c.forwards {
		if err := s.checkForward(lb, c, f.group); err != nil {
			return err
		}
	}
	switch {
	case c.protocol == protoTLS && c.sticky:
		return misconfigured("Target group stickiness is not supported on TLS listeners")
	case c.protocol == protoTLS && lb.capacity.units > 0:
		return errCapacityWithTLS()
	case isQUIC(c.protocol) && len(lb.groups) > 0:
		return misconfigured("%s listeners are not supported on load balancers with security groups", c.protocol)
	}
	groups := each(c.forwards, func(f forward) *targetGroup { return f.group })
	for _, other := range without(sortedValues(lb.listeners), self) {
		if p, q := c.protocol, other.protocol; isQUIC(p) && (isQUIC(q) || isUDP(q)) || isUDP(p) && isQUIC(q) {
			return misconfigured("A load balancer cannot have both a %s and a %s listener", q, p)
		}
		for _, f := range other.forwards {
			groups = append(without(groups, f.group), f.group)
		}
	}
	return cmp.Or(s.checkAddressing(lb.addressing, c), s.checkTargetQuotas(lb, groups, nil))
}

func (s *Sim) checkForward(lb *balancer, c listenerConfig, g *targetGroup) error {
	switch first := c.forwards[0].group; {
	case g.balancer != nil && g.balancer != lb:
		return refuse("TargetGroupAssociationLimit", "The following target groups cannot be associated with more than one "+
			"load balancer: %s", g.id)
	case !slices.Contains(groupProtocolsFor[c.protocol], g.protocol):
		return refuse("IncompatibleProtocols", "A %s listener cannot forward to the %s target group '%s'", c.protocol,
			g.protocol, g.id)
	case g.vpc != lb.vpc && !s.opts.Unsure.CrossVPCGroupsAllowed:
		return misconfigured("Target group '%s' is in a different VPC than the load balancer", g.id)
	case g.ipv6 != first.ipv6:
		return misconfigured("The target groups of an action must have the same IP address type")
	case c.protocol == protoTLS && g.protocol != first.protocol:
		return misconfigured("The target groups of a TLS listener's action must have the same protocol")
	case g.attributes.on(sticky):
		return c.checkStickyGroup()
	}
	return nil
}

// checkStickyGroup says whether the listener can forward to a group that is itself sticky.
func (c listenerConfig) checkStickyGroup() error {
	if c.protocol == protoTLS {
		return misconfigured("Stickiness is not supported on TLS listeners")
	}
	if len(c.forwards) > 1 && !c.sticky {
		return misconfigured("You must enable group stickiness on an action with several target groups when one has " +
			"stickiness enabled")
	}
	return nil
}

func (s *Sim) checkAddressing(a addressing, c listenerConfig) error {
	switch ipv6 := c.forwards[0].group.ipv6; {
	case ipv6 && !a.dualStack:
		return misconfigured("IPv6 target groups need a dualstack load balancer")
	case isQUIC(c.protocol) && a.dualStack:
		return misconfigured("%s listeners are not supported on dualstack load balancers", c.protocol)
	case isUDP(c.protocol) && a.dualStack && !ipv6:
		return misconfigured("A %s listener of a dualstack load balancer needs an IPv6 target group", c.protocol)
	case isUDP(c.protocol) && a.dualStack && !a.sourceNAT:
		return misconfigured("A %s listener of a dualstack load balancer needs EnablePrefixForIpv6SourceNat", c.protocol)
	}
	return nil
}

func (s *Sim) checkListenersFit(lb *balancer, a addressing) error {
	for _, l := range sortedValues(lb.listeners) {
		if err := s.checkAddressing(a, l.listenerConfig); err != nil {
			return err
		}
	}
	return nil
}
