package awssim_test

import (
	"net/netip"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

func TestListingsHideManagedResourcesUnlessAsked(t *testing.T) {
	w := plainWorld(t)
	node := w.sim.LaunchInstance(w.Zones[0].PrivateSubnet, w.NodeSecurityGroup)
	w.sim.HandToAutoMode(node.ID)
	count := func(in ec2.DescribeNetworkInterfacesInput) int {
		return len(must(w.ec2.DescribeNetworkInterfaces(ctx, &in)).NetworkInterfaces)
	}
	attached := filter("attachment.instance-id", node.ID)
	w.is(count(ec2.DescribeNetworkInterfacesInput{Filters: attached}), 0)
	w.is(count(ec2.DescribeNetworkInterfacesInput{Filters: attached, IncludeManagedResources: new(true)}), 1)
	w.is(count(ec2.DescribeNetworkInterfacesInput{NetworkInterfaceIds: []string{node.InterfaceID}}), 1)
	for include, want := range map[bool]int{false: 0, true: 1} {
		in := &ec2.DescribeInstancesInput{Filters: filter("instance-id", node.ID), IncludeManagedResources: &include}
		w.is(len(must(w.ec2.DescribeInstances(ctx, in)).Reservations), want)
	}
}

func TestNoFilterMatchesAnAddressInADelegatedPrefix(t *testing.T) {
	w := plainWorld(t)
	node := w.sim.LaunchInstance(w.Zones[0].PrivateSubnet, w.NodeSecurityGroup)
	assign := &ec2.AssignPrivateIpAddressesInput{NetworkInterfaceId: &node.InterfaceID, Ipv4PrefixCount: new(int32(1))}
	v4 := netip.MustParsePrefix(*must(w.ec2.AssignPrivateIpAddresses(ctx, assign)).AssignedIpv4Prefixes[0].Ipv4Prefix)
	v6 := w.sim.DelegatePrefix(node.InterfaceID, true)
	byID := &ec2.DescribeNetworkInterfacesInput{NetworkInterfaceIds: []string{node.InterfaceID}}
	eni := must(w.ec2.DescribeNetworkInterfaces(ctx, byID)).NetworkInterfaces[0]
	delegated := netip.MustParsePrefix(*eni.Ipv6Prefixes[0].Ipv6Prefix)
	w.is([]any{*eni.Ipv4Prefixes[0].Ipv4Prefix, v4.Bits()}, []any{v4.String(), 28})
	w.is([]any{delegated.Contains(netip.MustParseAddr(v6)), delegated.Bits()}, []any{true, 80})
	for name, address := range map[string]string{
		"addresses.private-ip-address": v4.Addr().String(), "ipv6-addresses.ipv6-address": v6,
	} {
		in := &ec2.DescribeNetworkInterfacesInput{Filters: filter(name, address)}
		w.is(len(must(w.ec2.DescribeNetworkInterfaces(ctx, in)).NetworkInterfaces), 0)
	}
}
