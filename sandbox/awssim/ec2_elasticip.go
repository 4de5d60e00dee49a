package awssim

import (
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

type elasticIP struct {
	meta
	address string
	holder  *netInterface
}

func (s *Sim) allocateAddress(in *ec2.AllocateAddressInput) (*ec2.AllocateAddressOutput, error) {
	tags, err := s.elasticIPs.creationTags(in.TagSpecifications)
	if err != nil {
		return nil, err
	}
	// 198.18.0.0/15 is reserved for benchmarks, so these addresses are nobody's.
	s.publicAddresses++
	n := s.publicAddresses
	ip := &elasticIP{
		meta:    s.elasticIPs.newMeta(tags),
		address: netip.AddrFrom4([4]byte{198, 18 + byte(n>>16&1), byte(n >> 8), byte(n)}).String(),
	}
	s.elasticIPs.add(ip, link{"public-ip", ip.address}, link{"domain", "vpc"})
	return &ec2.AllocateAddressOutput{AllocationId: new(ip.id), PublicIp: new(ip.address), Domain: ec2types.DomainTypeVpc},
		nil
}

func (s *Sim) releaseAddress(in *ec2.ReleaseAddressInput) (*ec2.ReleaseAddressOutput, error) {
	ip, err := s.elasticIPs.find(val(in.AllocationId))
	if err != nil {
		return nil, err
	}
	if ip.holder != nil {
		return nil, refuse("InvalidIPAddress.InUse", "Address %s is in use by %s", ip.address, ip.holder.id)
	}
	s.elasticIPs.remove(ip)
	return &ec2.ReleaseAddressOutput{}, nil
}

func (s *Sim) describeAddresses(in *ec2.DescribeAddressesInput) (*ec2.DescribeAddressesOutput, error) {
	filters, err := s.elasticIPs.alsoBy("public-ip", in.PublicIps, in.Filters)
	if err != nil {
		return nil, refuse("InvalidAddress.NotFound", "One of the addresses %q was not found", in.PublicIps)
	}
	addresses, _, err := describe(s.elasticIPs, query{ids: in.AllocationIds, filters: filters},
		func(ip *elasticIP) ec2types.Address {
			out := ec2types.Address{
				AllocationId: new(ip.id), PublicIp: new(ip.address), Domain: ec2types.DomainTypeVpc,
				NetworkBorderGroup: new(s.opts.Region), Tags: ip.ec2Tags(),
			}
			if n := ip.holder; n != nil {
				out.AssociationId, out.NetworkInterfaceId = new("eipassoc-"+idSuffix(n.id)), new(n.id)
				out.PrivateIpAddress = new(n.v4[0].String())
			}
			return out
		})
	return &ec2.DescribeAddressesOutput{Addresses: addresses}, err
}
