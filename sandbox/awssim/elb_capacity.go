package awssim

import (
	"slices"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

const decreasesPerDay = 2

type capacity struct {
	units               int32
	modifiedAt, readyAt time.Time
	recentDecreases     int32
}

func errCapacityWithTLS() error {
	return misconfigured("Capacity reservation is not supported on Network Load Balancers with TLS listeners")
}

func (s *Sim) modifyCapacityReservation(
	in *elb.ModifyCapacityReservationInput,
) (*elb.ModifyCapacityReservationOutput, error) {
	lb, err := s.findBalancer(val(in.LoadBalancerArn))
	if err != nil {
		return nil, err
	}
	c, units := &lb.capacity, val(val(in.MinimumLoadBalancerCapacity).CapacityUnits)
	switch {
	case units < 0 || val(in.ResetCapacityReservation) == (val(in.MinimumLoadBalancerCapacity).CapacityUnits != nil):
		return nil, invalid("Specify either a number of CapacityUnits or ResetCapacityReservation")
	case units > 0 && slices.ContainsFunc(sortedValues(lb.listeners), func(l *listener) bool {
		return l.protocol == protoTLS
	}):
		return nil, errCapacityWithTLS()
	case s.opts.Unsure.CapacityNeedsActive && s.now.Before(lb.activeAt):
		return nil, misconfigured("Capacity cannot be reserved while the load balancer is provisioning")
	case s.now.Before(c.readyAt):
		return nil, refuse("CapacityReservationPending", "There is a pending capacity reservation")
	case units < c.units && c.recentDecreases >= decreasesPerDay:
		return nil, refuse("CapacityDecreaseRequestLimitExceeded", "Reserved capacity can be decreased only twice a day")
	case units < c.units:
		c.recentDecreases++
		s.after(24*time.Hour, func() { c.recentDecreases-- })
	case units > c.units:
		c.readyAt = s.now.Add(s.opts.Delays.Provisioning)
	}
	c.units, c.modifiedAt = units, s.now
	return new(elb.ModifyCapacityReservationOutput(s.viewCapacity(lb))), nil
}

func (s *Sim) describeCapacityReservation(
	in *elb.DescribeCapacityReservationInput,
) (*elb.DescribeCapacityReservationOutput, error) {
	lb, err := s.findBalancer(val(in.LoadBalancerArn))
	if err != nil {
		return nil, err
	}
	return new(s.viewCapacity(lb)), nil
}

func (s *Sim) viewCapacity(lb *balancer) elb.DescribeCapacityReservationOutput {
	c := lb.capacity
	out := elb.DescribeCapacityReservationOutput{
		DecreaseRequestsRemaining:   new(decreasesPerDay - c.recentDecreases),
		MinimumLoadBalancerCapacity: &elbtypes.MinimumLoadBalancerCapacity{CapacityUnits: &c.units},
		CapacityReservationState:    []elbtypes.ZonalCapacityReservationState{},
	}
	if !c.modifiedAt.IsZero() {
		out.LastModifiedTime = wireTime(c.modifiedAt)
	}
	if c.units == 0 {
		return out
	}
	out.CapacityReservationState = each(sortedKeys(lb.nodes), func(zone string) elbtypes.ZonalCapacityReservationState {
		state := elbtypes.ZonalCapacityReservationState{
			AvailabilityZone: &zone, State: &elbtypes.CapacityReservationStatus{
				Code: elbtypes.CapacityReservationStateEnumPending,
			},
		}
		if !s.now.Before(c.readyAt) {
			state.State.Code = elbtypes.CapacityReservationStateEnumProvisioned
			state.EffectiveCapacityUnits = new(float64(c.units) / float64(len(lb.nodes)))
		}
		return state
	})
	return out
}
