package awssim

import "net/netip"

// Blocks lists the CIDR blocks that a VPC has or has had, and those of its subnets. It is not a call.
func (s *Sim) Blocks(vpcID string) (own, subnets []netip.Prefix) {
	s.locked(func() {
		v := s.vpcs.items[vpcID]
		if v == nil {
			return
		}
		for _, block := range v.blocks {
			own = append(own, block.prefix)
		}
		for _, sub := range v.subnets {
			subnets = append(subnets, sub.v4.prefix, sub.v6.prefix)
		}
	})
	return own, subnets
}
