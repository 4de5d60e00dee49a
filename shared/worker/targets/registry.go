package targets

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/shared/cloud"
	"nlbsync.dev/nlbsync/shared/plan/targets"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/spec"
)

// batchSize is below the sizes at which users have seen RegisterTargets fail.
const batchSize = 200

const anyZone = "all"

// registry is who is in a group.
type registry struct {
	health map[targets.Target]targets.Health
	// described is what names each target in a call.
	described map[targets.Target]types.TargetDescription
	// doubtful means that AWS's answer did not bear out a recent call.
	doubtful bool
}

func (s *session) registered(ctx context.Context, g group) (registry, error) {
	found, err := s.Cloud.TargetHealth(ctx, g.ID)
	known := registry{health: make(map[targets.Target]targets.Health, len(found)), described: make(map[targets.Target]types.TargetDescription, len(found))}
	for _, entry := range found {
		target := targets.NewTarget(aws.ToString(entry.Target.Id), aws.ToInt32(entry.Target.Port))
		known.health[target] = targets.Health(entry.TargetHealth.State)
		description := types.TargetDescription{Id: entry.Target.Id, Port: entry.Target.Port, QuicServerId: entry.Target.QuicServerId}
		if aws.ToString(entry.Target.AvailabilityZone) == anyZone {
			description.AvailabilityZone = entry.Target.AvailabilityZone
		}
		known.described[target] = description
	}
	if s.pass != nil {
		known.doubtful = targets.Correct(known.health, s.pass.Recent.History(record.Subject(g.ID)))
	}
	// The answer may not show yet that the NLB has left a zone.
	for _, candidate := range g.roster.Wanted {
		inAnyZone := known.described[candidate.Target].AvailabilityZone != nil
		if g.lacksZoneOf(candidate) && !inAnyZone && known.health[candidate.Target] == targets.Healthy {
			known.health[candidate.Target] = targets.Unused
		}
	}
	return known, err
}

// Bad targets must not use up the account's 20 tokens for registration.
const (
	maxSplits  = 6
	maxRetried = 3
)

// apply registers, then deregisters. It returns the targets that AWS refuses, and whether nothing is left to do.
func (s *session) apply(ctx context.Context, g group, change targets.Change, registered registry, suspects []string) (refused []string, complete bool, err error) {
	var joining, leaving []types.TargetDescription
	doubtful := map[string]types.TargetDescription{}
	for _, candidate := range change.Register {
		description, err := s.describe(ctx, g, candidate)
		if err != nil {
			return nil, false, err
		}
		if slices.Contains(suspects, candidate.String()) {
			doubtful[candidate.String()] = description
		} else {
			joining = append(joining, description)
		}
	}
	for _, target := range change.Deregister {
		description, shown := registered.described[target]
		if !shown {
			if description, err = s.describe(ctx, g, targets.Candidate{Target: target}); err != nil {
				return nil, false, err
			}
		}
		leaving = append(leaving, description)
	}
	in := &sender{session: s, group: g, verb: "register", effect: targets.Joined, call: func(batch []types.TargetDescription) error {
		return cloud.Send(ctx, s.Cloud.ELB.RegisterTargets, &elb.RegisterTargetsInput{TargetGroupArn: &g.ID, Targets: batch})
	}}
	out := &sender{session: s, group: g, verb: "deregister", effect: targets.Left, call: func(batch []types.TargetDescription) error {
		return cloud.Send(ctx, s.Cloud.ELB.DeregisterTargets, &elb.DeregisterTargetsInput{TargetGroupArn: &g.ID, Targets: batch})
	}}
	// Whatever goes wrong with registering, a dead pod's address must still leave.
	if err := errors.Join(in.send(joining), out.send(leaving)); err != nil {
		return nil, false, err
	}
	if in.unfinished && (len(leaving) > 0 || in.splits == maxSplits) {
		s.outcome.Within(time.Second) // there may be room under the quota now, or more to try
	}
	// Those refused before are tried a few at a time, in turn.
	suspects = slices.DeleteFunc(slices.Clone(suspects), func(name string) bool { return doubtful[name].Id == nil })
	turn := min(len(suspects), maxRetried)
	for _, name := range suspects[:turn] {
		if err := in.send([]types.TargetDescription{doubtful[name]}); err != nil {
			return nil, false, err
		}
	}
	return slices.Concat(suspects[turn:], in.refused), !in.unfinished && !out.unfinished && turn == len(suspects), nil
}

// sender makes the calls for one direction.
type sender struct {
	*session
	group        group
	verb, effect string
	call         func([]types.TargetDescription) error

	splits     int
	refused    []string
	unfinished bool
}

func (s *sender) send(all []types.TargetDescription) error {
	for batch := range slices.Chunk(all, batchSize) {
		if err := s.attempt(batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) attempt(batch []types.TargetDescription) (err error) {
	if s.pass != nil {
		err = s.call(batch)
		s.note(batch, err)
	}
	badTarget := cloud.Code(err) == "InvalidTarget" || cloud.Code(err) == "ValidationError"
	switch {
	case err == nil:
		s.outcome.Did = append(s.outcome.Did, fmt.Sprintf("%s %s in target group %s", s.verb, summarize(batch), s.group.Name))
		return nil
	case cloud.KindOf(err) != cloud.Refused:
		return err
	case badTarget && len(batch) > 1 && (s.splits < maxSplits || len(s.refused) == 0):
		// One bad target fails its whole call, so the batch is halved until it stands alone.
		s.splits = min(s.splits+1, maxSplits)
		if err := s.attempt(batch[:len(batch)/2]); err != nil {
			return err
		}
		return s.attempt(batch[len(batch)/2:])
	case badTarget && len(batch) == 1:
		s.refused = append(s.refused, summarize(batch))
	}
	s.unfinished = true
	notice := cloud.Explain(fmt.Sprintf("%s %s on port %d", s.verb, summarize(batch), s.group.Identity.ListenerPort), err)
	if notice.Reason == "AccessDenied" {
		return err
	}
	s.warn("TargetRefused", "%s", notice.Message)
	return nil
}

func (s *sender) note(batch []types.TargetDescription, err error) {
	effect := s.effect
	if cloud.IsUnanswered(err) {
		effect = targets.Unanswered
	} else if err != nil {
		return
	}
	values := make(map[string]string, len(batch))
	for _, target := range batch {
		values[targets.NewTarget(*target.Id, *target.Port).String()] = effect
	}
	s.pass.Recent.Note(record.Subject(s.group.ID), values, s.Now())
}

func summarize(batch []types.TargetDescription) string {
	const shown = 3
	var names []string
	for _, target := range batch[:min(len(batch), shown)] {
		names = append(names, targets.Target{ID: *target.Id, Port: *target.Port}.String())
	}
	if len(batch) > shown {
		names = append(names, fmt.Sprintf("%d more", len(batch)-shown))
	}
	return strings.Join(names, ", ")
}

func (s *session) describe(ctx context.Context, g group, candidate targets.Candidate) (_ types.TargetDescription, err error) {
	description := types.TargetDescription{Id: &candidate.ID, Port: &candidate.Port}
	if strings.Contains(g.Identity.Protocol, spec.QUIC) && candidate.Endpoint.QUICServerID != "" {
		description.QuicServerId = &candidate.Endpoint.QUICServerID
	}
	// Only an address that is on no EC2 node can be outside the VPC.
	if g.Identity.TargetType == spec.TargetInstance || candidate.Endpoint.Instance != "" || candidate.Endpoint.Interface != "" {
		return description, nil
	}
	if s.vpcBlocks == nil {
		if s.vpcBlocks, err = s.Cloud.VPCBlocks(ctx, s.Config.VPC); err != nil {
			return description, err
		}
	}
	if !slices.ContainsFunc(s.vpcBlocks, func(block string) bool { return contains(block, candidate.ID) }) {
		description.AvailabilityZone = aws.String(anyZone)
	}
	return description, nil
}

func contains(block, address string) bool {
	prefix, err := netip.ParsePrefix(block)
	parsed, _ := netip.ParseAddr(address)
	return err == nil && prefix.Contains(parsed)
}
