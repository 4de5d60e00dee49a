package serving

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

const (
	crossZone = "load_balancing.cross_zone.enabled"
	drain     = "deregistration_delay.timeout_seconds"
	proxy     = "proxy_protocol_v2.enabled"
	capacity  = "minimum-load-balancer-capacity"
)

func TestBalancerAttributesReturnToTheirDefaults(t *testing.T) {
	set := []string{crossZone + "=true", "dns_record.client_routing_policy=availability_zone_affinity",
		"zonal_shift.config.enabled=true",
		"access_logs.s3.enabled=true", "access_logs.s3.bucket=logs", "access_logs.s3.prefix=a=b",
		"deletion_protection.enabled=true", "ipv6.deny_all_igw_traffic=false"}
	w := serve(t, annotations{"attributes": list(set...), "ip-address-type": "dualstack"})
	has(w, w.nlb().Attributes, set...)
	w.change(annotations{"attributes": crossZone + " = True,\n"})
	has(w, w.nlb().Attributes, crossZone+"=true", "access_logs.s3.enabled=false", "access_logs.s3.bucket=logs",
		"ipv6.deny_all_igw_traffic=true")
	w.change(annotations{"attributes": ""})
	has(w, w.nlb().Attributes, crossZone+"=false")
	w.MustLeaveNothing()
}

func TestAttributesThatOthersSetAreLeftAlone(t *testing.T) {
	w := serve(t, annotations{"attributes": "zonal_shift.config.enabled=true"})
	w.setAttribute(w.nlb().ARN, crossZone, "true")
	w.change(annotations{"attributes": ""})
	has(w, w.nlb().Attributes, crossZone+"=true", "zonal_shift.config.enabled=false")
	w.setAttribute(w.nlb().ARN, "zonal_shift.config.enabled", "true")
	w.change(annotations{"attributes": "dns_record.client_routing_policy=availability_zone_affinity"})
	has(w, w.nlb().Attributes, "zonal_shift.config.enabled=true")
	w.MustLeaveNothing()
}

func TestOlderSpellingsOfAttributes(t *testing.T) {
	w := serve(t, annotations{"cross-zone-load-balancing-enabled": "true", "attributes": crossZone + "=false",
		"access-log-enabled": "true", "access-log-s3-bucket-name": "logs", "access-log-s3-bucket-prefix": "web"})
	has(w, w.nlb().Attributes, crossZone+"=true", "access_logs.s3.enabled=true", "access_logs.s3.bucket=logs",
		"access_logs.s3.prefix=web")
	w.change(annotations{"access-log-enabled": "false", "cross-zone-load-balancing-enabled": ""})
	has(w, w.nlb().Attributes, crossZone+"=false", "access_logs.s3.enabled=false")
	w.MustLeaveNothing()
}

func TestSecondaryAddressesThatAWSKeepsHoldUpNothing(t *testing.T) {
	const secondary = "secondary_ips.auto_assigned.per_subnet"
	w := serve(t, annotations{"attributes": secondary + "=2"})
	w.customised = true
	w.try(annotations{"attributes": list(secondary+"=1", crossZone+"=true")})
	w.says("ReplacementRequired", secondary)
	has(w, w.nlb().Attributes, secondary+"=2", crossZone+"=true")
	w.change(annotations{"attributes": ""})
	has(w, w.nlb().Attributes, secondary+"=2", crossZone+"=false")
	w.MustHaveEvent(web, "SettingKept", secondary)
	w.try(annotations{"attributes": secondary + "=1", allowReplacement: "true"})
	w.converge()
	has(w, w.nlb().Attributes, secondary+"=1")
	w.MustLeaveNothing()
}

func TestAnAttributeThatAWSRefusesHoldsUpNoOther(t *testing.T) {
	w := serve(t, nil)
	w.try(annotations{"attributes": list("made.up.feature=on", crossZone+"=true")})
	w.says("RefusedByAWS", "made.up.feature")
	w.MustHaveEvent(web, "UnknownAttribute", "made.up.feature")
	has(w, w.nlb().Attributes, crossZone+"=true")
	w.change(annotations{"attributes": ""})
	w.MustLeaveNothing()
}

func TestGroupAttributesPerPort(t *testing.T) {
	const termination = "target_health_state.unhealthy.connection_termination.enabled"
	const interval = "target_health_state.unhealthy.draining_interval_seconds"
	all := []string{drain + "=30", termination + "=false", interval + "=60", crossZone + "=true",
		"preserve_client_ip.enabled=true",
		"deregistration_delay.connection_termination.enabled=true",
		"target_group_health.dns_failover.minimum_healthy_targets.count=2"}
	w := serve(t, ip(annotations{"target-group-attributes": list(all...), "target-group-attributes.443": drain + "=5"}),
		tcp(80, 8080), tcp(443, 8443))
	has(w, w.group(80).Attributes, all...)
	has(w, w.group(443).Attributes, drain+"=5", interval+"=60")
	arn := w.group(80).ARN
	w.change(annotations{"target-group-attributes": ""})
	has(w, w.group(80).Attributes, drain+"=300", termination+"=true", "preserve_client_ip.enabled=false")
	has(w, w.group(443).Attributes, drain+"=5", interval+"=0")
	equal(w, "group", w.group(80).ARN, arn)
	w.MustLeaveNothing()
}

func TestListenerAttributesPerPort(t *testing.T) {
	const idle = "tcp.idle_timeout.seconds"
	w := serve(t, annotations{"listener-attributes.TCP-80": idle + "=600"}, tcp(80, 8080), tcp(443, 8443))
	has(w, w.listener(80).Attributes, idle+"=600")
	has(w, w.listener(443).Attributes, idle+"=350")
	w.change(annotations{"listener-attributes.TCP-80": "", "listener-attributes.tcp-443": idle + "=60"})
	has(w, w.listener(80).Attributes, idle+"=350")
	has(w, w.listener(443).Attributes, idle+"=60")
	w.change(annotations{"listener-attributes.tcp-443": "", "ssl-cert": cert(1)})
	w.change(annotations{"ssl-cert": ""})
	has(w, w.listener(443).Attributes, idle+"=350")
	w.MustLeaveNothing()
}

func TestCapacityIsReservedAndReleased(t *testing.T) {
	w := serve(t, annotations{capacity: "CapacityUnits=3000"})
	equal(w, "units", w.nlb().CapacityUnits, 3000)
	w.change(annotations{capacity: "CapacityUnits=6000"})
	equal(w, "units", w.nlb().CapacityUnits, 6000)
	w.change(annotations{capacity: "", "ssl-cert": cert(1)})
	equal(w, "units", w.nlb().CapacityUnits, 0)
	w.change(annotations{capacity: "CapacityUnits=3000", "ssl-cert": ""})
	equal(w, "units", w.nlb().CapacityUnits, 3000)
	w.MustLeaveNothing()
}

func TestAPendingReservationIsWaitedFor(t *testing.T) {
	w := newWorld(t, options{AWS: awssim.Options{Delays: awssim.Delays{Provisioning: 5 * time.Minute}}})
	w.create(nil)
	w.try(annotations{capacity: "CapacityUnits=3000"})
	w.Run(time.Minute)
	w.try(annotations{capacity: "CapacityUnits=6000"})
	w.Run(time.Minute)
	w.MustSay(web, "Provisioning", "capacity")
	w.recovers()
	equal(w, "units", w.nlb().CapacityUnits, 6000)
}

func TestProxyProtocolSpellingsInOrderOfPrecedence(t *testing.T) {
	w := serve(t,
		annotations{"proxy-protocol": "*", "proxy-protocol-per-target-group": "443",
			"target-group-attributes.80": proxy + "=true"}, tcp(80, 8080), tcp(443, 8443))
	check := func(want string) {
		t.Helper()
		equal(w, "proxy protocol", w.group(80).Attributes[proxy]+" "+w.group(443).Attributes[proxy], want)
	}
	check("true true")
	w.change(annotations{"proxy-protocol": ""})
	check("false true")
	w.change(annotations{"proxy-protocol-per-target-group": ""})
	check("true false")
	w.change(annotations{"target-group-attributes.80": ""})
	check("false false")
	w.MustLeaveNothing()
}

func affinity(kind corev1.ServiceAffinity) func(*serviceSpec) {
	return func(spec *serviceSpec) { spec.SessionAffinity = kind }
}

func TestClientIPAffinityIsSourceIPStickiness(t *testing.T) {
	w := serve(t, ip(nil))
	w.change(nil, affinity("ClientIP"))
	has(w, w.group(80).Attributes, "stickiness.enabled=true", "stickiness.type=source_ip")
	w.change(nil, targetPort("8081"))
	has(w, w.group(80).Attributes, "stickiness.enabled=true")
	w.change(annotations{"ssl-cert": cert(1)}, affinity("None"))
	has(w, w.group(80).Attributes, "stickiness.enabled=false")
	w.change(annotations{"ssl-cert": ""}, affinity("ClientIP"))
	w.change(annotations{"ssl-cert": cert(1)}, affinity("None"), targetPort("8082"))
	w.MustLeaveNothing()
}

func TestHairpinIsWarnedOfAndCanBeAvoided(t *testing.T) {
	w := serve(t, annotations{"scheme": "internal"})
	w.MustHaveEvent(web, "HairpinTimeout", "preserve_client_ip.enabled=false")
	w.change(annotations{"target-group-attributes": "preserve_client_ip.enabled=false"})
	has(w, w.group(80).Attributes, "preserve_client_ip.enabled=false")
	w.MustLeaveNothing()
}

func TestHealthChecksPerPort(t *testing.T) {
	plain := awssim.HealthCheck{
		Protocol: "TCP", Port: "traffic-port", IntervalSeconds: 10, TimeoutSeconds: 9, HealthyThreshold: 3,
		UnhealthyThreshold: 3,
	}
	w := serve(t, ip(nil), tcp(80, 8080), tcp(443, 8443))
	equal(w, "check", w.group(80).HealthCheck, plain)
	edit := annotations{"healthcheck-protocol": "http", "healthcheck-path": "/ready",
		"healthcheck-success-codes": "200,204", "healthcheck-interval": "30",
		"healthcheck-timeout": "5", "healthcheck-healthy-threshold": "2", "healthcheck-unhealthy-threshold": "5",
		"healthcheck-port":         "9090",
		"healthcheck-protocol.443": "HTTPS", "healthcheck-port.443": "tcp-80"}
	w.change(edit)
	want := awssim.HealthCheck{
		Protocol: "HTTP", Port: "9090", Path: "/ready", Matcher: "200,204", IntervalSeconds: 30, TimeoutSeconds: 5,
		HealthyThreshold: 2, UnhealthyThreshold: 5,
	}
	equal(w, "check", w.group(80).HealthCheck, want)
	want.Protocol, want.Port = "HTTPS", "8080"
	equal(w, "check", w.group(443).HealthCheck, want)
	for key := range edit {
		edit[key] = ""
	}
	w.change(edit)
	equal(w, "check", w.group(443).HealthCheck, plain)
	w.MustLeaveNothing()
}
