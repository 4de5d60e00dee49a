package awssim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

func TestOneListenerPerPortAndRepeatsAreIdempotent(t *testing.T) {
	w := plainWorld(t)
	lb, group := w.lb(), w.group(speaking("TCP_UDP"))
	w.is(w.listen(lb, "TCP", 53, group), w.listen(lb, "TCP", 53, group))
	w.is(w.tryListen(lb, "UDP", 53, group), "DuplicateListener")
	w.is(w.tryListen(lb, "TCP", 53, w.group()), "DuplicateListener")
	other := w.listen(lb, "TCP", 54, group)
	w.is(code(w.elb.ModifyListener(ctx, &elb.ModifyListenerInput{ListenerArn: other, Port: new(int32(53))})),
		"DuplicateListener")
}

func TestFiftyListenersMayShareOneGroup(t *testing.T) {
	w := plainWorld(t)
	lb, group := w.lb(), w.group()
	for port := range int32(50) {
		w.listen(lb, "TCP", port+1, group)
	}
	w.is(w.tryListen(lb, "TCP", 51, group), "TooManyListeners")
}

func TestGroupInUseCannotBeDeletedUntilAfterItsLastListener(t *testing.T) {
	w := newWorld(t, awssim.Options{Delays: awssim.Delays{GroupInUseLinger: time.Second}})
	lb, group := w.lb(), w.group()
	for _, listener := range []*string{w.listen(lb, "TCP", 80, group), w.listen(lb, "TCP", 81, group)} {
		w.advance(time.Hour)
		w.is(w.deleteGroup(group), "ResourceInUse")
		must(w.elb.DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: listener}))
	}
	w.is(w.deleteGroup(group), "ResourceInUse")
	w.advance(time.Second)
	w.is(w.deleteGroup(group), ok)
}

func TestListenerAndGroupProtocolsMustMatch(t *testing.T) {
	w := plainWorld(t)
	compatible := map[types.ProtocolEnum][]types.ProtocolEnum{
		"TCP": {"TCP", "TCP_UDP"}, "TLS": {"TCP", "TLS"}, "UDP": {"UDP", "TCP_UDP"}, "TCP_UDP": {"TCP_UDP"}, "QUIC": {"QUIC",
			"TCP_QUIC"}, "TCP_QUIC": {"TCP_QUIC"},
	}
	for listener, groups := range compatible {
		for group := range compatible {
			want := pick(slices.Contains(groups, group), ok, "IncompatibleProtocols")
			if got := w.tryListen(w.lb(), listener, 80, w.group(speaking(group))); got != want {
				t.Errorf("%s to %s: got %q, want %q", listener, group, got, want)
			}
		}
	}
	w.is(w.tryListen(w.lb(), "HTTP", 80, w.group()), "UnsupportedProtocol")
}

func TestTLSListenerRules(t *testing.T) {
	w := plainWorld(t)
	w.sim.RemoveCertificate(certificate + "-gone")
	for name, c := range map[string]struct {
		edit func(*listenerInput)
		want string
	}{
		"no certificate": {func(in *listenerInput) { in.Certificates = nil }, invalid},
		"two certificates": {func(in *listenerInput) { in.Certificates = certificates(certificate, certificate+"2") },
			invalid},
		"malformed certificate": {func(in *listenerInput) { in.Certificates = certificates("example.com") }, invalid},
		"absent certificate": {func(in *listenerInput) { in.Certificates = certificates(certificate + "-gone") },
			"CertificateNotFound"},
		"IAM certificate": {func(in *listenerInput) {
			in.Certificates = certificates("arn:aws:iam::123456789012:server-certificate/a")
		}, ok},
		"certificate on TCP": {func(in *listenerInput) { in.Protocol = "TCP" }, invalid},
		"unknown policy": {func(in *listenerInput) { in.SslPolicy = new("ELBSecurityPolicy-1999") },
			"SSLPolicyNotFound"},
		"unknown ALPN policy": {func(in *listenerInput) { in.AlpnPolicy = []string{"h2"} }, "ALPNPolicyNotFound"},
		"mixed group protocols": {func(in *listenerInput) {
			in.DefaultActions = forward([]*string{w.group(), w.group(speaking("TLS"))})
		}, misconfigured},
		"group stickiness": {func(in *listenerInput) { in.DefaultActions = stuck(in.DefaultActions) }, misconfigured},
	} {
		in := listenerOn(w.lb(), "TLS", 443, w.group())
		c.edit(in)
		if got := code(w.elb.CreateListener(ctx, in)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func stuck(actions []types.Action) []types.Action {
	actions[0].ForwardConfig.TargetGroupStickinessConfig = &types.TargetGroupStickinessConfig{Enabled: new(true)}
	return actions
}

func TestListenerCertificates(t *testing.T) {
	w := plainWorld(t)
	listener := w.listen(w.lb(), "TLS", 443, w.group())
	add := func(arns ...string) string {
		return code(w.elb.AddListenerCertificates(ctx, &elb.AddListenerCertificatesInput{
			ListenerArn: listener, Certificates: certificates(arns...),
		}))
	}
	remove := func(arn string) string {
		return code(w.elb.RemoveListenerCertificates(ctx, &elb.RemoveListenerCertificatesInput{
			ListenerArn: listener, Certificates: certificates(arn),
		}))
	}
	w.is(add(certificate+"a", certificate+"b"), invalid)
	w.is(remove(certificate), "OperationNotPermitted")
	for i := range 25 {
		w.is(add(fmt.Sprint(certificate, i)), ok)
	}
	w.is([]string{add(certificate + "0"), add(certificate + "a"), remove(certificate + "0"), add(certificate)}, []string{
		ok, "TooManyCertificates", ok, ok,
	})
	w.is(
		len(must(w.elb.DescribeListenerCertificates(ctx,
			&elb.DescribeListenerCertificatesInput{ListenerArn: listener})).Certificates), 26)
}

func TestModifyListenerKeepsOmittedFieldsAndMovesGroups(t *testing.T) {
	w := plainWorld(t)
	lb, before, after := w.lb(), w.group(), w.group()
	listener := w.listen(lb, "TLS", 443, before)
	moved := must(
		w.elb.ModifyListener(ctx,
			&elb.ModifyListenerInput{
				ListenerArn: listener, DefaultActions: []types.Action{{Type: "forward", TargetGroupArn: after}},
			})).Listeners[0]
	w.is([]any{*moved.Port, *moved.SslPolicy, *moved.Certificates[0].CertificateArn}, []any{
		int32(443), "ELBSecurityPolicy-2016-08", certificate,
	})
	attached := must(w.elb.DescribeTargetGroups(ctx, &elb.DescribeTargetGroupsInput{LoadBalancerArn: lb})).TargetGroups
	w.is([]any{len(attached), attached[0].TargetGroupArn, attached[0].LoadBalancerArns}, []any{1, after, []string{*lb}})
	w.is(w.tryListen(w.lb(), "TCP", 80, before), ok)

	plain := must(w.elb.ModifyListener(ctx, &elb.ModifyListenerInput{ListenerArn: listener, Protocol: "TCP"})).Listeners[0]
	w.is(plain.SslPolicy == nil && plain.Certificates == nil, true)
	w.is(code(w.elb.ModifyListener(ctx, &elb.ModifyListenerInput{ListenerArn: listener, Protocol: "TLS"})), invalid)
}

func TestForwardActionRules(t *testing.T) {
	w := plainWorld(t)
	a, b := w.group(), w.group()
	listener := w.listen(w.lb(dualStack), "TCP", 80, a)
	w.is(w.reroute(listener, forward([]*string{a, b}, 0, 999)), ok)
	w.is(w.reroute(listener, forward([]*string{a, b}, 1, 1000)), invalid)
	w.is(w.reroute(listener, forward([]*string{a, a})), invalid)
	w.is(w.reroute(listener, forward([]*string{a, absent(b)})), "TargetGroupNotFound")
	w.is(w.reroute(listener, forward([]*string{a, w.group(ofIPv6)})), misconfigured)
	w.is(w.reroute(listener, []types.Action{{Type: "redirect"}}), "InvalidLoadBalancerAction")
	conflicting := forward([]*string{a, b})
	conflicting[0].TargetGroupArn = a
	w.is(w.reroute(listener, conflicting), invalid)
}

func TestStickyGroupsNeedAStickyAction(t *testing.T) {
	w := plainWorld(t)
	a, b := w.group(), w.group()
	listener := w.listen(w.lb(), "TCP", 80, a, b)
	w.is(w.setGroupAttribute(a, "stickiness.enabled", "true"), misconfigured)
	w.is(w.reroute(listener, stuck(forward([]*string{a, b}))), ok)
	w.is(w.setGroupAttribute(a, "stickiness.enabled", "true"), ok)
	w.is(w.reroute(listener, forward([]*string{a, b})), misconfigured)
	w.is(w.reroute(listener, forward([]*string{a})), ok)
}

func TestQUICRules(t *testing.T) {
	w := plainWorld(t)
	quic, udp := func() *string { return w.group(speaking("QUIC")) }, w.group(speaking("UDP"))
	w.is(w.tryListen(w.lb(guardedBy(w.SharedSecurityGroup)), "QUIC", 443, quic()), misconfigured)
	w.is(w.tryListen(w.lb(dualStack), "QUIC", 443, quic()), misconfigured)
	lb, group := w.lb(), quic()
	listener := w.listen(lb, "QUIC", 443, group)
	w.is(w.tryListen(lb, "QUIC", 444, quic()), misconfigured)
	w.is(w.tryListen(lb, "UDP", 53, udp), misconfigured)
	w.is(code(w.elb.ModifyListener(ctx, &elb.ModifyListenerInput{ListenerArn: listener, Port: new(int32(444))})),
		misconfigured)
	w.is(w.register(group, targets("10.0.64.9")...), invalid)
	identified := types.TargetDescription{Id: new("10.0.64.9"), QuicServerId: new("0x0123456789abcdef")}
	w.is([]string{w.register(group, identified), w.register(udp, identified)}, []string{ok, invalid})
}

func TestIPv6GroupsNeedDualStackAndDualStackUDPNeedsThem(t *testing.T) {
	w := plainWorld(t)
	w.is(w.tryListen(w.lb(), "TCP", 80, w.group(ofIPv6)), misconfigured)
	w.is(w.tryListen(w.lb(dualStack), "UDP", 53, w.group(speaking("UDP"))), misconfigured)
}

func TestOnlyTCPListenersHaveAnIdleTimeout(t *testing.T) {
	w := plainWorld(t)
	lb := w.lb()
	set := func(listener *string, seconds string) string {
		return code(w.elb.ModifyListenerAttributes(ctx, &elb.ModifyListenerAttributesInput{
			ListenerArn: listener, Attributes: []types.ListenerAttribute{
				{Key: new("tcp.idle_timeout.seconds"), Value: &seconds},
			},
		}))
	}
	tcp, tls := w.listen(lb, "TCP", 80, w.group()), w.listen(lb, "TLS", 443, w.group())
	w.is(
		must(w.elb.DescribeListenerAttributes(ctx,
			&elb.DescribeListenerAttributesInput{ListenerArn: tcp})).Attributes[0].Value, new("350"))
	w.is([]string{set(tcp, "59"), set(tcp, "6000"), set(tls, "400")}, []string{invalid, ok, invalid})
}
