package awssim_test

import (
	"testing"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

func TestHealthChecksCarryTheProxyHeader(t *testing.T) {
	w := newWorld(t, awssim.Options{Probe: func(p awssim.Probe) bool { return !p.ProxyHeader }})
	group := w.group()
	w.listen(w.lb(), "TCP", 80, group)
	w.is(w.register(group, targets("10.0.0.9")...), ok)
	w.is(w.health(group), "healthy")
	w.is(w.setGroupAttribute(group, "proxy_protocol_v2.enabled", "true"), ok)
	w.is(w.health(group), failing)
}
