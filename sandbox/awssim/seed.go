package awssim

import (
	"fmt"
	"net/netip"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Network is what SeedCluster made.
type Network struct {
	VPCID string
	Zones []Zone
	// NodeSecurityGroup starts with no inbound rule.
	NodeSecurityGroup string
	// SharedSecurityGroup is the backend group that the stack creates.
	SharedSecurityGroup string
}

// Zone names an Availability Zone and the IDs of its subnets.
type Zone struct{ Name, PublicSubnet, PrivateSubnet string }

// Instance is a running instance.
type Instance struct{ ID, Zone, PrivateIP, InterfaceID string }

// PodInterface is a branch interface. IPv6 is empty if its subnet has no IPv6 block.
type PodInterface struct{ ID, Zone, PrivateIP, IPv6 string }

// setUp runs a helper, which neither suffers read lag nor causes it.
func setUp[T any](s *Sim, helper func(s *Sim, out *T)) (out T) {
	s.mutate(func(account *Sim) {
		lag, into := account.opts.Delays.ReadLag, &out
		defer func() { account.opts.Delays.ReadLag = lag }()
		if account.opts.Delays.ReadLag = 0; account != s {
			into = new(T) // the replica's, long after the caller has its answer
		}
		helper(account, into)
	})
	return out
}

// SeedCluster makes the VPC 10.0.0.0/16 of a cluster, with IPv6. Its public subnets are
// 10.0.{0,16,32}.0/20 and its private ones 10.0.{64,96,128}.0/19; the rest is free.
func (s *Sim) SeedCluster(cluster string) Network {
	seeded := setUp(s, func(s *Sim, network *Network) {
		clusterTag := "kubernetes.io/cluster/" + cluster
		v := s.addVPC(netip.MustParsePrefix("10.0.0.0/16"), true, map[string]string{"Name": cluster})
		addSubnet := func(z *zone, kind, role string, third, bits int) *subnet {
			v6 := v.blocks[1].prefix.Addr().As16()
			v6[7] = byte(len(v.subnets))
			return s.addSubnet(v, z, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(third), 0}), bits),
				netip.PrefixFrom(netip.AddrFrom16(v6), 64),
				map[string]string{
					"Name": cluster + "-" + kind + "-" + z.id, "kubernetes.io/role/" + role: "1", clusterTag: "shared",
				})
		}
		var public, private []*subnet
		for i, letter := range "abc" {
			z := s.zones.items[s.opts.Region+string(letter)]
			public = append(public, addSubnet(z, "public", "elb", 16*i, 20))
			private = append(private, addSubnet(z, "private", "internal-elb", 64+32*i, 19))
			network.Zones = append(network.Zones, Zone{z.id, public[i].id, private[i].id})
		}
		s.addRouteTable(v, s.newID("igw"), "", public)
		s.addRouteTable(v, "", s.newID("nat"), private)
		network.VPCID = v.id
		network.NodeSecurityGroup = s.addSecurityGroup(v, cluster+"-nodes", "Cluster nodes",
			map[string]string{clusterTag: "owned"}).id
		network.SharedSecurityGroup = s.addSecurityGroup(v, cluster+"-nlbsync-backend",
			"Carried by every load balancer of the cluster",
			map[string]string{"nlbsync.dev/cluster": cluster}).id
	})
	if s.replica != nil {
		s.locked(func() { s.replica.catchUp(s.now) }) // a VPC is far older than any lag
	}
	return seeded
}

// mustSpecify panics, because a helper's bad argument is a mistake in its caller's set-up.
func (s *Sim) mustSpecify(subnetID string, groupIDs []string) interfaceSpec {
	spec, err := s.specifyInterfaces(1, subnetID, groupIDs, nil, false)
	if err != nil {
		panic(fmt.Sprintf("awssim: %v", err))
	}
	spec.ipv6 = spec.subnet.v6.prefix.IsValid()
	return spec
}

// LaunchInstance starts an instance, with a primary IPv6 address if the subnet has a block.
// It panics if the subnet is absent or full, or a group is absent.
func (s *Sim) LaunchInstance(subnetID string, groupIDs ...string) Instance {
	return setUp(s, func(s *Sim, out *Instance) {
		i := s.addInstance(s.mustSpecify(subnetID, groupIDs), "", s.newID("r"), nil)
		*out = Instance{i.id, i.subnet.zone.id, i.primary.v4[0].String(), i.primary.id}
	})
}

// SetPrimaryIPv6 says whether an instance's first IPv6 address is a primary one. On EKS it often is not.
func (s *Sim) SetPrimaryIPv6(instanceID string, primary bool) {
	s.mutate(func(s *Sim) { s.instances.items[instanceID].primary.primaryIPv6 = primary })
}

// TerminateInstance ends an instance, if it exists, and frees its pods' addresses.
// Where it is registered, it stays as an unused target.
func (s *Sim) TerminateInstance(id string) {
	s.mutate(func(s *Sim) {
		if i := s.instances.items[id]; i != nil {
			s.setInstanceState(i, terminated)
		}
	})
}

// AssignPodAddress adds a secondary address to an instance's interface, as the VPC CNI does.
func (s *Sim) AssignPodAddress(instanceID string, ipv6 bool) (address string, err error) {
	type assignment struct {
		address string
		err     error
	}
	result := setUp(s, func(s *Sim, out *assignment) {
		i := s.instances.items[instanceID]
		if i == nil || i.primary == nil {
			out.err = s.instances.absent(instanceID)
			return
		}
		if out.err = i.subnet.needFree(1, ipv6); out.err == nil {
			addr := i.subnet.nextFree(ipv6)
			i.primary.assign(addr)
			out.address = addr.String()
		}
	})
	return result.address, result.err
}

// CreatePodInterface makes the branch interface of a pod that has its own security groups.
// It panics as LaunchInstance does.
func (s *Sim) CreatePodInterface(subnetID string, groupIDs ...string) PodInterface {
	return setUp(s, func(s *Sim, out *PodInterface) {
		spec := s.mustSpecify(subnetID, groupIDs)
		spec.kind, spec.description = ec2types.NetworkInterfaceTypeBranch, "aws-k8s-branch-eni"
		n := s.addInterface(spec)
		*out = PodInterface{ID: n.id, Zone: n.subnet.zone.id, PrivateIP: n.v4[0].String()}
		if spec.ipv6 {
			out.IPv6 = n.v6[0].String()
		}
	})
}

// ReleasePodAddress frees an address from AssignPodAddress, or deletes the pod interface
// that has it. Any other address is ignored. Of several VPCs that have it, one loses it.
func (s *Sim) ReleasePodAddress(address string) {
	addr, err := netip.ParseAddr(address)
	if err != nil {
		return
	}
	s.mutate(func(s *Sim) {
		for _, v := range sortedValues(s.vpcs.items) {
			n := v.addresses[addr]
			if n == nil {
				continue
			}
			if n.kind == ec2types.NetworkInterfaceTypeBranch {
				s.removeInterface(n)
				return
			}
			if addresses, _ := n.family(addr); (*addresses)[0] != addr {
				n.release(addr)
				return
			}
		}
	})
}
