package serving

import (
	"testing"
	"time"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/test/harness"
)

func everything() annotations {
	return ip(annotations{
		"ssl-cert": list(cert(1), cert(2),
			cert(3)), "ssl-ports": "443", "alpn-policy": "HTTP2Preferred", "backend-protocol": "ssl",
		"attributes": crossZone + "=true", "target-group-attributes": drain + "=5", "proxy-protocol-per-target-group": "443",
		"listener-attributes.TCP-80": "tcp.idle_timeout.seconds=600", "/actions.TCP-80": harness.Weights(10, 80, 10),
		"healthcheck-protocol": "HTTP", "healthcheck-port.53": "9153", "additional-resource-tags": "team=a",
		sourceRanges: "10.0.0.0/8",
		"inbound-sg-rules-on-private-link-traffic": "off", "enable-icmp-for-path-mtu-discovery": "on",
	})
}

func nothing() annotations {
	removed := everything()
	for key := range removed {
		removed[key] = ""
	}
	return ip(removed)
}

func TestEverySettingAtOnceInAnAwkwardAccount(t *testing.T) {
	lagging := harness.ShortDelays()
	lagging.ReadLag = 5 * time.Second
	for name, account := range map[string]awssim.Options{
		"short pages":   {PageLimit: 1},
		"lagging reads": {Delays: lagging},
		"throttling":    {Throttle: true},
		"the less likely answers": {Unsure: awssim.Unsure{
			RepeatTags: awssim.RepeatTagsCompared, DeleteAbsentGroupFails: true, DescribeSkipsAbsent: true,
			WeightZeroUnused: true, TimeoutMustBeBelowInterval: true, AuthorizeHalfApplies: true,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{AWS: account})
			w.AddBackends()
			w.create(everything(), tcp(80, 8080), tcp(443, 8443), tcp(53, 5353), udp(53, 5353))
			w.change(nothing())
			w.change(everything())
			w.MustLeaveNothing()
		})
	}
}

func TestRemovedSettingsReturnToTheirDefaultsAfterTheTableIsLost(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.AddBackends()
	w.create(everything(), tcp(80, 8080), tcp(443, 8443), tcp(53, 5353), udp(53, 5353))
	before := w.Writes()
	w.Messages.EmptyTable()
	w.Run(10 * time.Minute)
	w.converge()
	equal(w, "writes", w.Writes(), before)
	w.change(nothing())
	w.MustLeaveNothing()
}
