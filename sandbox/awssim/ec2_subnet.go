package awssim

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// zone has its name as its ID.
type zone struct {
	meta
	zoneID, kind string
}

const localZone = "local-zone"

// seedZones makes the zones a to f and one Local Zone, REGION-lz-1a.
func (s *Sim) seedZones() {
	region := s.opts.Region
	short := region
	if parts := strings.Split(region, "-"); len(parts) == 3 && parts[1] != "" {
		short = parts[0] + parts[1][:1] + parts[2]
	}
	add := func(name, id, kind string) {
		s.zones.add(&zone{meta{id: name}, id, kind},
			link{"zone-id", id}, link{"zone-type", kind}, link{"region-name", region}, link{"state", "available"})
	}
	for i, letter := range "abcdef" {
		add(region+string(letter), short+"-az"+strconv.Itoa(i+1), "availability-zone")
	}
	add(region+"-lz-1a", short+"-lz1-az1", localZone)
}

func (s *Sim) describeAvailabilityZones(
	in *ec2.DescribeAvailabilityZonesInput,
) (*ec2.DescribeAvailabilityZonesOutput, error) {
	filters, err := s.zones.alsoBy("zone-id", in.ZoneIds, in.Filters)
	if err != nil {
		return nil, err
	}
	zones, _, err := describe(s.zones, query{ids: in.ZoneNames, filters: filters},
		func(z *zone) ec2types.AvailabilityZone {
			optIn := ec2types.AvailabilityZoneOptInStatusOptInNotRequired
			if z.kind == localZone {
				optIn = ec2types.AvailabilityZoneOptInStatusOptedIn
			}
			return ec2types.AvailabilityZone{
				ZoneName: new(z.id), ZoneId: new(z.zoneID), ZoneType: new(z.kind), RegionName: new(s.opts.Region),
				State: ec2types.AvailabilityZoneStateAvailable, OptInStatus: optIn,
			}
		})
	return &ec2.DescribeAvailabilityZonesOutput{AvailabilityZones: zones}, err
}

type subnet struct {
	meta
	vpc    *vpc
	zone   *zone
	v4, v6 addressPool
	// natPrefixes counts the source NAT prefixes assigned automatically.
	natPrefixes uint16
}

// addressPool hands out addresses in rotation, so a freed one is reused last.
type addressPool struct {
	prefix netip.Prefix // invalid if the subnet lacks this family
	cursor netip.Addr
	used   int
}

func (sub *subnet) pool(ipv6 bool) *addressPool {
	if ipv6 {
		return &sub.v6
	}
	return &sub.v4
}

// usable excludes the first four addresses and the last, which AWS reserves.
func (p *addressPool) usable(addr netip.Addr) bool {
	return p.prefix.Contains(addr.Prev().Prev().Prev().Prev()) && p.prefix.Contains(addr.Next())
}

func (p *addressPool) free() int {
	if !p.prefix.IsValid() {
		return 0
	}
	return 1<<min(p.prefix.Addr().BitLen()-p.prefix.Bits(), 30) - 5 - p.used
}

// nextFree must be called only when the pool has a free address.
func (sub *subnet) nextFree(ipv6 bool) netip.Addr {
	p := sub.pool(ipv6)
	for {
		if p.cursor = p.cursor.Next(); !p.prefix.Contains(p.cursor) {
			p.cursor = p.prefix.Addr()
		}
		if sub.available(p.cursor) {
			return p.cursor
		}
	}
}

func (sub *subnet) available(addr netip.Addr) bool {
	return sub.pool(addr.Is6()).usable(addr) && sub.vpc.addresses[addr] == nil
}

func (sub *subnet) needFree(count int, ipv6 bool) error {
	if sub.pool(ipv6).free() < count {
		return refuse("InsufficientFreeAddressesInSubnet", "Subnet %s does not have enough free addresses", sub.id)
	}
	return nil
}

func (s *Sim) addSubnet(v *vpc, z *zone, v4, v6 netip.Prefix, tags map[string]string) *subnet {
	sub := &subnet{
		meta: s.subnets.newMeta(tags), vpc: v, zone: z, v4: addressPool{prefix: v4}, v6: addressPool{prefix: v6},
	}
	v.subnets = append(v.subnets, sub)
	s.subnets.add(sub, link{"vpc-id", v.id}, link{"availability-zone", z.id}, link{"availability-zone-id", z.zoneID},
		link{"cidr-block", v4.String()}, link{"state", "available"})
	return sub
}

func (s *Sim) createSubnet(in *ec2.CreateSubnetInput) (*ec2.CreateSubnetOutput, error) {
	v, err := s.vpcs.find(val(in.VpcId))
	if err != nil {
		return nil, err
	}
	zoneName := valOr(in.AvailabilityZone, s.opts.Region+"a")
	if in.AvailabilityZoneId != nil {
		zoneName = *in.AvailabilityZoneId
		for _, z := range s.zones.having("zone-id", zoneName) {
			zoneName = z.id
		}
	}
	z, err := s.zones.find(zoneName)
	if err != nil {
		return nil, err
	}
	v4, v6, err := v.subnetBlocks(in)
	if err != nil {
		return nil, err
	}
	tags, err := s.subnets.creationTags(in.TagSpecifications)
	if err != nil {
		return nil, err
	}
	return &ec2.CreateSubnetOutput{Subnet: new(s.viewSubnet(s.addSubnet(v, z, v4, v6, tags)))}, nil
}

func (v *vpc) subnetBlocks(in *ec2.CreateSubnetInput) (v4, v6 netip.Prefix, err error) {
	if v4, err = parseIPv4Block(val(in.CidrBlock), "InvalidSubnet.Range"); err != nil {
		return v4, v6, err
	}
	if err = v.checkRoomFor(v4); err != nil || in.Ipv6CidrBlock == nil {
		return v4, v6, err
	}
	if v6, err = parseCIDR("ipv6CidrBlock", *in.Ipv6CidrBlock, true); err != nil {
		return v4, v6, err
	}
	if v6.Bits() > 64 {
		return v4, v6, refuse("InvalidSubnet.Range", "The IPv6 CIDR '%s' is smaller than /64", v6)
	}
	return v4, v6, v.checkRoomFor(v6)
}

func (v *vpc) checkRoomFor(p netip.Prefix) error {
	if !v.covers(p) {
		return refuse("InvalidSubnet.Range", "The CIDR '%s' is outside the blocks of %s", p, v.id)
	}
	if other := v.subnetOverlapping(p); other != nil {
		return refuse("InvalidSubnet.Conflict", "The CIDR '%s' conflicts with %s", p, other.id)
	}
	return nil
}

func (s *Sim) describeSubnets(in *ec2.DescribeSubnetsInput) (*ec2.DescribeSubnetsOutput, error) {
	subnets, next, err := describe(s.subnets, query{in.SubnetIds, in.Filters, in.MaxResults, in.NextToken}, s.viewSubnet)
	return &ec2.DescribeSubnetsOutput{Subnets: subnets, NextToken: next}, err
}

func (s *Sim) viewSubnet(sub *subnet) ec2types.Subnet {
	out := ec2types.Subnet{
		SubnetId: new(sub.id), SubnetArn: new(s.arn("ec2", "subnet/"+sub.id)), VpcId: new(sub.vpc.id),
		OwnerId:          new(s.opts.Account),
		AvailabilityZone: new(sub.zone.id), AvailabilityZoneId: new(sub.zone.zoneID), State: ec2types.SubnetStateAvailable,
		CidrBlock: new(sub.v4.prefix.String()), AvailableIpAddressCount: new(int32(sub.v4.free())),
		DefaultForAz: new(false), MapPublicIpOnLaunch: new(false), Ipv6Native: new(false), Tags: sub.ec2Tags(),
		Ipv6CidrBlockAssociationSet: []ec2types.SubnetIpv6CidrBlockAssociation{},
	}
	if sub.v6.prefix.IsValid() {
		out.Ipv6CidrBlockAssociationSet = append(out.Ipv6CidrBlockAssociationSet, ec2types.SubnetIpv6CidrBlockAssociation{
			AssociationId: new("subnet-cidr-assoc-" + idSuffix(sub.id)), Ipv6CidrBlock: new(sub.v6.prefix.String()),
			Ipv6CidrBlockState: &ec2types.SubnetCidrBlockState{State: ec2types.SubnetCidrBlockStateCodeAssociated},
		})
	}
	return out
}
