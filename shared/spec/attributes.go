package spec

import (
	"math"
	"slices"
	"strings"
)

// AttributeKind is the kind of resource that has an attribute.
type AttributeKind int

// The three kinds of resource with attributes.
const (
	LoadBalancerAttribute AttributeKind = iota
	TargetGroupAttribute
	ListenerAttribute
)

const (
	attrCrossZone          = "load_balancing.cross_zone.enabled"
	attrLogs               = "access_logs.s3.enabled"
	attrLogBucket          = "access_logs.s3.bucket"
	attrLogPrefix          = "access_logs.s3.prefix"
	attrDenyGateway        = "ipv6.deny_all_igw_traffic"
	attrDeletionProtection = "deletion_protection.enabled"
	attrDrainDelay         = "deregistration_delay.timeout_seconds"
	attrCloseAfterDrain    = "deregistration_delay.connection_termination.enabled"
	attrPreserveClientIP   = "preserve_client_ip.enabled"
	attrProxyProtocol      = "proxy_protocol_v2.enabled"
	attrSticky             = "stickiness.enabled"
	attrStickyType         = "stickiness.type"
	attrCloseUnhealthy     = "target_health_state.unhealthy.connection_termination.enabled"
	attrUnhealthyDraining  = "target_health_state.unhealthy.draining_interval_seconds"
	attrIdleTimeout        = "tcp.idle_timeout.seconds"
)

// attribute is one key that NLBs support.
type attribute struct {
	values scalar
	// unset is AWS's default. AttributeDefault holds the exceptions.
	unset string
}

var (
	targetCount  = scalar{"a whole number from 1", integer(1, math.MaxInt32).clean}
	percentOrOff = either(oneOf("off"), integer(1, 100))
)

var attributes = [...]map[string]attribute{
	LoadBalancerAttribute: {
		attrCrossZone:                {boolean, "false"},
		attrLogs:                     {boolean, "false"},
		attrLogBucket:                {bucketName, ""},
		attrLogPrefix:                {printable, ""},
		attrDenyGateway:              {boolean, ""},
		attrDeletionProtection:       {boolean, "false"},
		"zonal_shift.config.enabled": {boolean, "false"},
		"dns_record.client_routing_policy": {
			oneOf("any_availability_zone", "partial_availability_zone_affinity", "availability_zone_affinity"),
			"any_availability_zone"},
		"secondary_ips.auto_assigned.per_subnet": {integer(0, 7), "0"},
	},
	TargetGroupAttribute: {
		attrCrossZone:         {either(boolean, oneOf("use_load_balancer_configuration")), "use_load_balancer_configuration"},
		attrDrainDelay:        {seconds(0, 3600), "300"},
		attrCloseAfterDrain:   {boolean, "false"},
		attrPreserveClientIP:  {boolean, "true"},
		attrProxyProtocol:     {boolean, "false"},
		attrSticky:            {boolean, "false"},
		attrStickyType:        {oneOf("source_ip"), "source_ip"},
		attrCloseUnhealthy:    {boolean, "true"},
		attrUnhealthyDraining: {seconds(0, 360000), "0"},

		"target_group_health.dns_failover.minimum_healthy_targets.count": {either(oneOf("off"), targetCount),
			"1"},
		"target_group_health.dns_failover.minimum_healthy_targets.percentage":            {percentOrOff, "off"},
		"target_group_health.unhealthy_state_routing.minimum_healthy_targets.count":      {targetCount, "1"},
		"target_group_health.unhealthy_state_routing.minimum_healthy_targets.percentage": {percentOrOff, "off"},
	},
	ListenerAttribute: {
		attrIdleTimeout: {seconds(60, 6000), "350"},
	},
}

// attributeHomes names the annotation that takes each kind.
var attributeHomes = [...]string{
	LoadBalancerAttribute: awsStem + "attributes",
	TargetGroupAttribute:  awsStem + "target-group-attributes",
	ListenerAttribute:     awsStem + "listener-attributes.<PROTOCOL>-<port>",
}

// foreignAttributes start the keys that only Application and Gateway Load Balancers have.
var foreignAttributes = []string{
	"idle_timeout.", "client_keep_alive.", "connection_logs.", "health_check_logs.", "routing.http", "waf.", "lambda.",
	"load_balancing.algorithm.", "slow_start.", "stickiness.app_cookie.", "stickiness.lb_cookie.", "target_failover.",
	"send_tcp_reset.",
}

// AttributeKeys returns the sorted keys that NLBs are known to support.
func AttributeKeys(kind AttributeKind) []string { return sortedKeys(attributes[kind]) }

// AttributeDefault returns the value that AWS gives a new resource. Only target group
// attributes read group. It returns false for an unknown key, and for
// ipv6.deny_all_igw_traffic, which LoadBalancerDefault knows.
func AttributeDefault(kind AttributeKind, key string, group Identity) (string, bool) {
	known, ok := attributes[kind][key]
	if !ok || key == attrDenyGateway {
		return "", false
	}
	udp := group.Protocol == UDP || group.Protocol == TCPUDP
	switch {
	case key == attrPreserveClientIP && group.TargetType == TargetIP && !carriesUDP(group.Protocol):
		return "false", true
	case key == attrCloseAfterDrain && udp:
		return "true", true
	case key == attrCloseUnhealthy && udp:
		return "false", true
	}
	return known.unset, true
}

// LoadBalancerDefault is AttributeDefault for an NLB whose scheme is known.
func LoadBalancerDefault(key, scheme string) (string, bool) {
	switch {
	case key != attrDenyGateway:
		return AttributeDefault(LoadBalancerAttribute, key, Identity{})
	case scheme == InternetFacing:
		return "false", true
	}
	return "true", true
}

// PreservesClientIP reports whether targets see the client's address rather than the NLB's.
func (g Group) PreservesClientIP() bool { return g.attribute(attrPreserveClientIP) == "true" }

func (g Group) attribute(key string) string {
	if set, ok := g.Attributes[key]; ok {
		return set
	}
	unset, _ := AttributeDefault(TargetGroupAttribute, key, g.Identity)
	return unset
}

var attributeKey = matching("letters, digits, dots and underscores", `[a-z0-9._]{1,256}`)

// maxAttributes is far above what AWS offers, and bounds the search for near misses.
const maxAttributes = 50

func attributesOf(kind AttributeKind) form {
	attributeMap := mapOf("map of attributes", cleanAttribute(kind))
	readAll := attributeMap.read
	attributeMap.read = func(v *value, text string) {
		if count := len(splitItems(text)); count > maxAttributes {
			v.refuse("has %d attributes, and the limit is %d; remove some", count, maxAttributes)
			return
		}
		readAll(v, text)
	}
	return attributeMap
}

func cleanAttribute(kind AttributeKind) func(*value, pair) (pair, bool) {
	return func(v *value, entry pair) (pair, bool) {
		entry.key = strings.ToLower(entry.key)
		known, ok := attributes[kind][entry.key]
		if !ok {
			if !v.admitUnknownAttribute(kind, entry.key) {
				return entry, false
			}
			known.values = printable
		}
		clean, ok := known.values.clean(entry.value)
		switch {
		case entry.bare:
			v.refuse("%s has no value; write key=value", quote(entry.key))
		case !ok:
			v.refuse("%s is %s and must be %s", quote(entry.key), quote(entry.value), known.values.wants)
		}
		return pair{key: entry.key, value: clean}, ok && !entry.bare
	}
}

// admitUnknownAttribute accepts, with a warning, a key that AWS may have added since this release. It refuses likely
// typos, and the keys of other kinds of resource or load balancer.
func (v *value) admitUnknownAttribute(kind AttributeKind, key string) bool {
	const typoEdits = 3
	for other, known := range attributes {
		if _, ok := known[key]; ok {
			v.refuse("%s belongs in %s; move it there", quote(key), attributeHomes[other])
			return false
		}
	}
	keys := AttributeKeys(kind)
	index, cost := nearest(key, keys)
	_, wellFormed := attributeKey.clean(key)
	switch {
	case strings.HasPrefix(key, "idle_timeout."):
		v.refuse("%s is for Application Load Balancers; set %s in %s instead", quote(key), attrIdleTimeout,
			attributeHomes[ListenerAttribute])
	case slices.ContainsFunc(foreignAttributes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }):
		v.refuse("%s is for Application or Gateway Load Balancers; remove it", quote(key))
	case cost <= typoEdits || !wellFormed:
		v.refuse("%s is not an attribute; the nearest is %s", quote(key), keys[index])
	default:
		v.warn(ReasonUnknownAttribute, "%s is not a known attribute; it goes to AWS as it is, and keeps its value if you "+
			"remove it", quote(key))
		return true
	}
	return false
}
