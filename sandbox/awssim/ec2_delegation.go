package awssim

import (
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// prefixAddresses is the size of a delegated IPv4 prefix. Of an IPv6 one, only that many addresses are simulated.
const prefixAddresses = 16

func addressesOf(prefix netip.Prefix) (all []netip.Addr) {
	for addr := prefix.Addr(); len(all) < prefixAddresses; addr = addr.Next() {
		all = append(all, addr)
	}
	return all
}

// delegate gives the interface a free /28 or /80. No filter matches the addresses in it.
func (n *netInterface) delegate(ipv6 bool) (netip.Prefix, error) {
	pool, bits := n.subnet.pool(ipv6), 28
	if ipv6 {
		bits = 80
	}
	for prefix := netip.PrefixFrom(pool.prefix.Addr(), bits); pool.prefix.Contains(prefix.Addr()); {
		all := addressesOf(prefix)
		if !slices.ContainsFunc(all, func(addr netip.Addr) bool { return !n.subnet.available(addr) }) {
			for _, addr := range all {
				n.subnet.vpc.addresses[addr] = n
			}
			n.prefixes, pool.used = append(n.prefixes, prefix), pool.used+prefixAddresses
			return prefix, nil
		}
		next := all[prefixAddresses-1].Next()
		if bytes := next.As16(); ipv6 {
			bytes[9], bytes[15] = bytes[9]+1, 0
			next = netip.AddrFrom16(bytes)
		}
		prefix = netip.PrefixFrom(next, bits)
	}
	return netip.Prefix{}, refuse("InsufficientCidrBlocks", "Subnet %s has no free block for a prefix", n.subnet.id)
}

func (n *netInterface) assignPrefixes(count int) (*ec2.AssignPrivateIpAddressesOutput, error) {
	before, _ := n.viewPrefixes()
	for range count {
		if _, err := n.delegate(false); err != nil {
			return nil, err
		}
	}
	after, _ := n.viewPrefixes()
	return &ec2.AssignPrivateIpAddressesOutput{
		NetworkInterfaceId: new(n.id), AssignedIpv4Prefixes: after[len(before):],
	}, nil
}

func (n *netInterface) releasePrefixes() {
	for _, prefix := range n.prefixes {
		for _, addr := range addressesOf(prefix) {
			delete(n.subnet.vpc.addresses, addr)
		}
		n.subnet.pool(prefix.Addr().Is6()).used -= prefixAddresses
	}
}

func (n *netInterface) viewPrefixes() (v4 []ec2types.Ipv4PrefixSpecification, v6 []ec2types.Ipv6PrefixSpecification) {
	for _, prefix := range n.prefixes {
		if prefix.Addr().Is6() {
			v6 = append(v6, ec2types.Ipv6PrefixSpecification{Ipv6Prefix: new(prefix.String())})
		} else {
			v4 = append(v4, ec2types.Ipv4PrefixSpecification{Ipv4Prefix: new(prefix.String())})
		}
	}
	return v4, v6
}

// DelegatePrefix gives an interface a prefix, as the VPC CNI does, and returns an address in it.
// It panics if the interface is absent or its subnet is full.
func (s *Sim) DelegatePrefix(interfaceID string, ipv6 bool) (address string) {
	return setUp(s, func(s *Sim, out *string) {
		prefix, err := s.interfaces.items[interfaceID].delegate(ipv6)
		if err != nil {
			panic(err)
		}
		*out = prefix.Addr().Next().String()
	})
}
