package spec

import (
	"slices"
	"testing"
)

func TestDefaultsAreInTheFormThatParsingGives(t *testing.T) {
	for kind := range ListenerAttribute + 1 {
		for _, key := range AttributeKeys(kind) {
			unset, known := AttributeDefault(kind, key, Identity{Protocol: TCP, TargetType: TargetInstance})
			if kind == LoadBalancerAttribute {
				unset, known = LoadBalancerDefault(key, Internal)
			}
			if clean, ok := attributes[kind][key].values.clean(unset); !known || !ok || clean != unset {
				t.Errorf("%s defaults to %q (known: %v), which parses as %q (valid: %v)", key, unset, known, clean, ok)
			}
		}
	}
}

func TestDefaultsThatDependOnTheResource(t *testing.T) {
	for _, test := range []struct{ protocol, targets, preserve, closeDrained, closeUnhealthy string }{
		{TCP, TargetInstance, "true", "false", "true"},
		{TCP, TargetIP, "false", "false", "true"},
		{TLS, TargetIP, "false", "false", "true"},
		{UDP, TargetIP, "true", "true", "false"},
		{TCPUDP, TargetIP, "true", "true", "false"},
	} {
		group := Group{Identity: Identity{Protocol: test.protocol, TargetType: test.targets}}
		for key, want := range (set{attrPreserveClientIP: test.preserve, attrCloseAfterDrain: test.closeDrained,
			attrCloseUnhealthy: test.closeUnhealthy}) {
			if got, _ := AttributeDefault(TargetGroupAttribute, key, group.Identity); got != want {
				t.Errorf("%s on %s %s targets is %s; want %s", key, test.protocol, test.targets, got, want)
			}
		}
		equal(t, test.preserve == "true", group.PreservesClientIP())
	}
	public, _ := LoadBalancerDefault(attrDenyGateway, InternetFacing)
	private, _ := LoadBalancerDefault(attrDenyGateway, Internal)
	equal(t, []string{"false", "true"}, []string{public, private})
	for _, key := range []string{attrDenyGateway, "quantum.mode"} {
		if guess, known := AttributeDefault(LoadBalancerAttribute, key, Identity{}); known {
			t.Errorf("%s is guessed to be %q", key, guess)
		}
	}
}

func TestClientIPPreservationCanBeSwitched(t *testing.T) {
	off := accepted(t, service(set{groupKey: attrPreserveClientIP + "=false"}))
	on := accepted(t, service(set{groupKey: attrPreserveClientIP + "=true", "nlb-target-type": "ip"}))
	equal(t, []bool{false, true}, []bool{groupAt(off, 0).PreservesClientIP(), groupAt(on, 0).PreservesClientIP()})
}

func TestProtocols(t *testing.T) {
	all := map[string]struct{ transports, groups []string }{
		TCP:     {[]string{"tcp"}, []string{TCP, TCPUDP}},
		TLS:     {[]string{"tcp"}, []string{TCP, TLS}},
		UDP:     {[]string{"udp"}, []string{UDP, TCPUDP}},
		TCPUDP:  {[]string{"tcp", "udp"}, []string{TCPUDP}},
		QUIC:    {[]string{"udp"}, []string{QUIC}},
		TCPQUIC: {[]string{"tcp", "udp"}, []string{TCPQUIC}},
		"HTTP":  {},
	}
	for listener, want := range all {
		equal(t, want.transports, Transports(listener))
		for group := range all {
			if got := Compatible(listener, group); got != slices.Contains(want.groups, group) {
				t.Errorf("Compatible(%s, %s) = %v", listener, group, got)
			}
		}
	}
}
