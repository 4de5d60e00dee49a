package awssim

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const (
	running    = ec2types.InstanceStateNameRunning
	stopped    = ec2types.InstanceStateNameStopped
	terminated = ec2types.InstanceStateNameTerminated

	terminatedListedFor = time.Hour
)

var instanceStateCodes = map[ec2types.InstanceStateName]int32{running: 16, terminated: 48, stopped: 80}

type instance struct {
	meta
	subnet       *subnet
	primary      *netInterface // nil once terminated
	machine      ec2types.InstanceType
	reservation  string
	state        ec2types.InstanceStateName
	runningSince time.Time
	// operated means that a service such as EKS Auto Mode manages it.
	operated bool
}

func (s *Sim) addInstance(
	spec interfaceSpec, machine ec2types.InstanceType, reservation string, tags map[string]string,
) *instance {
	n, sub := s.addInterface(spec), spec.subnet
	i := &instance{
		s.instances.newMeta(tags), sub, n, cmp.Or(machine, ec2types.InstanceTypeM5Large), reservation, running, s.now, false,
	}
	s.instances.add(i, link{"vpc-id", sub.vpc.id}, link{"subnet-id", sub.id}, link{"availability-zone", sub.zone.id},
		link{"instance-state-name", string(running)}, link{"instance-type", string(i.machine)}, link{
			"reservation-id", reservation,
		},
		link{"private-ip-address", n.v4[0].String()}, link{"private-dns-name", s.privateDNSName(n.v4[0])})
	i.relink("instance.group-id", each(n.groups, idOf)...)
	n.instance, n.primaryIPv6 = i, true
	n.link("attachment.instance-id", i.id)
	n.relink("status", string(n.status()))
	return i
}

func (s *Sim) privateDNSName(addr netip.Addr) string {
	host := "ip-" + strings.ReplaceAll(addr.String(), ".", "-")
	if s.opts.Region == "us-east-1" {
		return host + ".ec2.internal"
	}
	return host + "." + s.opts.Region + ".compute.internal"
}

func (s *Sim) runInstances(in *ec2.RunInstancesInput) (*ec2.RunInstancesOutput, error) {
	reservation, repeated := s.launches[val(in.ClientToken)]
	if !repeated {
		var err error
		if reservation, err = s.launch(in); err != nil {
			return nil, err
		}
		if token := val(in.ClientToken); token != "" {
			s.launches[token] = reservation
		}
	}
	instances := each(s.instances.having("reservation-id", reservation), s.viewInstance)
	return &ec2.RunInstancesOutput{ReservationId: &reservation, OwnerId: new(s.opts.Account), Instances: instances}, nil
}

func (s *Sim) launch(in *ec2.RunInstancesInput) (reservation string, err error) {
	least, most := int(val(in.MinCount)), int(val(in.MaxCount))
	switch {
	case least < 1 || most < least:
		return "", badValue("MinCount must be at least 1 and at most MaxCount")
	case most > 1 && in.PrivateIpAddress != nil:
		return "", refuse("InvalidParameterCombination", "PrivateIpAddress can be given for one instance only")
	case len(in.NetworkInterfaces) > 0:
		return "", refuse("UnsupportedOperation", "The simulator takes SubnetId and SecurityGroupIds, not NetworkInterfaces")
	}
	spec, err := s.specifyInterfaces(least, val(in.SubnetId), in.SecurityGroupIds, in.PrivateIpAddress,
		val(in.Ipv6AddressCount) > 0)
	if err != nil {
		return "", err
	}
	tags, err := s.instances.creationTags(in.TagSpecifications, s.interfaces.kind, "volume")
	if err != nil {
		return "", err
	}
	if spec.tags, err = s.interfaces.creationTags(in.TagSpecifications, s.instances.kind, "volume"); err != nil {
		return "", err
	}
	reservation = s.newID("r")
	for range min(most, spec.subnet.v4.free()) {
		s.addInstance(spec, in.InstanceType, reservation, tags).primary.primaryIPv6 = val(in.EnablePrimaryIpv6)
	}
	return reservation, nil
}

func (s *Sim) setInstanceState(i *instance, state ec2types.InstanceStateName) {
	if i.state == state {
		return
	}
	i.state, i.runningSince = state, s.now
	i.relink("instance-state-name", string(state))
	if state != terminated {
		return
	}
	s.removeInterface(i.primary)
	i.primary = nil
	i.unlink(func(l link) bool {
		return oneOf(l.filter, "vpc-id", "subnet-id", "private-ip-address", "private-dns-name", "instance.group-id")
	})
	s.after(terminatedListedFor, func() { s.instances.remove(i) })
}

func (s *Sim) changeInstances(ids []string, state ec2types.InstanceStateName) ([]ec2types.InstanceStateChange, error) {
	if len(ids) == 0 {
		return nil, missing("InstanceId")
	}
	for _, id := range ids {
		i, err := s.instances.find(id)
		if err != nil {
			return nil, err
		}
		if i.state == terminated && state != terminated {
			return nil, refuse("IncorrectInstanceState", "The instance '%s' is terminated", id)
		}
	}
	return each(ids, func(id string) ec2types.InstanceStateChange {
		i := s.instances.items[id]
		previous := i.viewState()
		s.setInstanceState(i, state)
		return ec2types.InstanceStateChange{InstanceId: &id, PreviousState: previous, CurrentState: i.viewState()}
	}), nil
}

func (s *Sim) stopInstances(in *ec2.StopInstancesInput) (*ec2.StopInstancesOutput, error) {
	changes, err := s.changeInstances(in.InstanceIds, stopped)
	return &ec2.StopInstancesOutput{StoppingInstances: changes}, err
}

func (s *Sim) startInstances(in *ec2.StartInstancesInput) (*ec2.StartInstancesOutput, error) {
	changes, err := s.changeInstances(in.InstanceIds, running)
	return &ec2.StartInstancesOutput{StartingInstances: changes}, err
}

func (s *Sim) terminateInstances(in *ec2.TerminateInstancesInput) (*ec2.TerminateInstancesOutput, error) {
	changes, err := s.changeInstances(in.InstanceIds, terminated)
	return &ec2.TerminateInstancesOutput{TerminatingInstances: changes}, err
}

func (s *Sim) modifyInstanceAttribute(
	in *ec2.ModifyInstanceAttributeInput,
) (*ec2.ModifyInstanceAttributeOutput, error) {
	i, err := s.instances.find(val(in.InstanceId))
	if err != nil {
		return nil, err
	}
	if len(in.Groups) == 0 {
		return nil, refuse("UnsupportedOperation", "The simulator modifies only an instance's Groups")
	}
	if i.state == terminated {
		return nil, refuse("IncorrectInstanceState", "The instance '%s' is terminated", i.id)
	}
	groups, err := s.interfaceGroups(i.subnet.vpc, in.Groups)
	if err != nil {
		return nil, err
	}
	i.primary.setGroups(groups)
	i.relink("instance.group-id", each(groups, idOf)...)
	return &ec2.ModifyInstanceAttributeOutput{}, nil
}

func (s *Sim) describeInstances(in *ec2.DescribeInstancesInput) (*ec2.DescribeInstancesOutput, error) {
	hidden := func(i *instance) bool { return i.operated && !val(in.IncludeManagedResources) }
	q := query{in.InstanceIds, in.Filters, in.MaxResults, in.NextToken}
	page, next, err := describeExcept(s.instances, q, hidden, itself)
	out := &ec2.DescribeInstancesOutput{Reservations: []ec2types.Reservation{}, NextToken: next}
	positions := map[string]int{}
	for _, i := range page {
		if _, listed := positions[i.reservation]; !listed {
			positions[i.reservation] = len(out.Reservations)
			out.Reservations = append(out.Reservations, ec2types.Reservation{
				ReservationId: new(i.reservation), OwnerId: new(s.opts.Account),
			})
		}
		r := &out.Reservations[positions[i.reservation]]
		r.Instances = append(r.Instances, s.viewInstance(i))
	}
	return out, err
}

func (i *instance) viewState() *ec2types.InstanceState {
	return &ec2types.InstanceState{Name: i.state, Code: new(instanceStateCodes[i.state])}
}

func (s *Sim) viewInstance(i *instance) ec2types.Instance {
	out := ec2types.Instance{
		InstanceId: new(i.id), InstanceType: i.machine, State: i.viewState(), LaunchTime: wireTime(i.createdAt),
		Placement: &ec2types.Placement{AvailabilityZone: new(i.subnet.zone.id)}, Tags: i.ec2Tags(),
	}
	n := i.primary
	if n == nil {
		return out
	}
	out.VpcId, out.SubnetId, out.SecurityGroups = new(i.subnet.vpc.id), new(i.subnet.id), n.groupIdentifiers()
	out.PrivateIpAddress, out.PrivateDnsName = new(n.v4[0].String()), new(s.privateDNSName(n.v4[0]))
	if len(n.v6) > 0 {
		out.Ipv6Address = new(n.v6[0].String())
	}
	out.NetworkInterfaces = []ec2types.InstanceNetworkInterface{{
		NetworkInterfaceId: new(n.id), InterfaceType: new(string(n.kind)), Status: n.status(), OwnerId: new(s.opts.Account),
		VpcId: new(i.subnet.vpc.id), SubnetId: new(i.subnet.id), Groups: n.groupIdentifiers(), PrivateIpAddress: new(
			n.v4[0].String()),
		Attachment: &ec2types.InstanceNetworkInterfaceAttachment{
			AttachmentId: new("eni-attach-" + idSuffix(n.id)), DeviceIndex: new(int32(0)),
			Status: ec2types.AttachmentStatusAttached,
		},
		PrivateIpAddresses: each(n.v4, func(addr netip.Addr) ec2types.InstancePrivateIpAddress {
			return ec2types.InstancePrivateIpAddress{PrivateIpAddress: new(addr.String()), Primary: new(addr == n.v4[0])}
		}),
		Ipv6Addresses: each(n.v6, func(addr netip.Addr) ec2types.InstanceIpv6Address {
			return ec2types.InstanceIpv6Address{Ipv6Address: new(addr.String()), IsPrimaryIpv6: new(addr == n.v6[0])}
		}),
	}}
	return out
}
