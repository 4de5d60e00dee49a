package awssim_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

func TestATLSListenerHasNoAttributesToRead(t *testing.T) {
	w := plainWorld(t)
	for protocol, want := range map[types.ProtocolEnum]string{"TCP": ok, "TLS": invalid} {
		listener := w.listen(w.lb(), protocol, 443, w.group())
		w.is(code(w.elb.DescribeListenerAttributes(ctx, &elb.DescribeListenerAttributesInput{ListenerArn: listener})), want)
	}
}

func TestTheLogBucketCannotBeEmptiedEvenWithLogsOff(t *testing.T) {
	w := plainWorld(t)
	lb := w.lb()
	w.is(w.setLBAttribute(lb, "access_logs.s3.bucket", "logs"), ok)
	w.is(w.setLBAttribute(lb, "access_logs.s3.bucket", ""), invalid)
}

func TestOnlyADualStackBalancerTakesTheGatewayAttribute(t *testing.T) {
	w := plainWorld(t)
	w.is(w.setLBAttribute(w.lb(), "ipv6.deny_all_igw_traffic", "true"), invalid)
	w.is(w.setLBAttribute(w.lb(dualStack), "ipv6.deny_all_igw_traffic", "true"), ok)
}

func TestTheDNSThresholdIsOffOrAtLeastTheRoutingOne(t *testing.T) {
	w := plainWorld(t)
	for _, unit := range []string{"count", "percentage"} {
		group := w.group()
		for _, step := range [][3]string{
			{"dns_failover", "2", ok}, {"unhealthy_state_routing", "3", invalid}, {"unhealthy_state_routing", "2", ok},
			{"dns_failover", "1", invalid}, {"dns_failover", "off", ok}, {"unhealthy_state_routing", "9", ok},
		} {
			got := w.setGroupAttribute(group, "target_group_health."+step[0]+".minimum_healthy_targets."+unit, step[1])
			w.is([3]string{step[0], step[1], got}, step)
		}
	}
}

func withSourceNAT(in *lbInput) { in.EnablePrefixForIpv6SourceNat = "on" }

func TestDualStackUDPNeedsSourceNAT(t *testing.T) {
	w := plainWorld(t)
	w.is(w.tryListen(w.lb(dualStack), "UDP", 53, w.group(speaking("UDP"), ofIPv6)), misconfigured)
	w.is(w.tryListen(w.lb(dualStack, withSourceNAT), "UDP", 53, w.group(speaking("UDP"), ofIPv6)), ok)
}

func TestSourceNATIsFixedWhileThereIsAUDPListener(t *testing.T) {
	w := plainWorld(t)
	const first, second = "2600:1f18:1:0:8::/80", "2600:1f18:1:0:9::/80"
	mapping := func(prefix *string) types.SubnetMapping {
		return types.SubnetMapping{SubnetId: &w.Zones[0].PublicSubnet, SourceNatIpv6Prefix: prefix}
	}
	lb := w.lb(dualStack, withSourceNAT, mapped(mapping(new(first))))
	set := func(nat types.EnablePrefixForIpv6SourceNatEnum, prefix *string) string {
		return code(w.elb.SetSubnets(ctx, &elb.SetSubnetsInput{
			LoadBalancerArn: lb, EnablePrefixForIpv6SourceNat: nat, SubnetMappings: []types.SubnetMapping{mapping(prefix)},
		}))
	}
	listener := w.listen(lb, "UDP", 53, w.group(speaking("UDP"), ofIPv6))
	w.is([]string{set("on", new(first)), set("on", new(second)), set("off", nil)}, []string{
		ok, misconfigured, misconfigured,
	})
	must(w.elb.DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: listener}))
	w.is([]string{set("on", new(second)), set("off", nil)}, []string{ok, ok})
}

func TestAnIPv6InstanceTargetNeedsAPrimaryAddress(t *testing.T) {
	w := plainWorld(t)
	group, instance := w.group(ofInstances, ofIPv6), w.sim.LaunchInstance(w.Zones[0].PrivateSubnet, w.NodeSecurityGroup)
	for _, primary := range []bool{false, true} {
		w.sim.SetPrimaryIPv6(instance.ID, primary)
		found := must(w.ec2.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{
			Filters: filter("attachment.instance-id", instance.ID),
		}))
		w.is(*found.NetworkInterfaces[0].Ipv6Addresses[0].IsPrimaryIpv6, primary)
		w.is(w.register(group, targets(instance.ID)...), pick(primary, ok, "InvalidTarget"))
	}
}
