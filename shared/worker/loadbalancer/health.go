package loadbalancer

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"nlbsync.dev/nlbsync/shared/plan/balancer"
	"nlbsync.dev/nlbsync/shared/plan/targets"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
)

// readHealth counts a target as still being checked if its verdict may predate a recent write.
// Such a target is not trusted to take traffic over, and is not given up either.
func (s *session) readHealth(ctx context.Context, group *balancer.Group) error {
	if group.Health != nil {
		return nil
	}
	described, err := s.Cloud.TargetHealth(ctx, group.ID)
	if err != nil {
		return err
	}
	registered, zones := map[targets.Target]targets.Health{}, map[string]string{}
	for _, entry := range described {
		target := targets.NewTarget(aws.ToString(entry.Target.Id), aws.ToInt32(entry.Target.Port))
		registered[target], zones[target.ID] = targets.Health(entry.TargetHealth.State), aws.ToString(entry.Target.AvailabilityZone)
	}
	subject := record.Subject(group.ID)
	targets.Correct(registered, s.RecentOf(s.record, topology.Targets).History(subject))
	checks := s.recent.History(subjectChecks)[subject]
	voided := slices.Contains(checks, checksVoided) || s.Now().Before(group.VerdictsFrom)
	justAdmitted := len(s.RecentOf(s.record, topology.SecurityGroups).History(record.SubjectClaim)) > 0
	health := &balancer.Health{}
	for target, state := range registered {
		if state == targets.Draining {
			continue
		}
		member := balancer.Member{ID: target.ID, Zone: zones[target.ID]}
		switch {
		case voided || state == targets.Initial || state == targets.Unsure || state == targets.Unused && checks != nil:
			health.Initial++
		case state == targets.Healthy:
			health.Healthy++
			member.Healthy = true
		case state == targets.Unused:
			health.Unused++
		case justAdmitted:
			health.Initial++
		default:
			health.Unhealthy++
		}
		health.Members = append(health.Members, member)
	}
	group.Health = health
	return nil
}

func (s *session) readNodeZones(ctx context.Context) error {
	if s.state.NodeZones != nil {
		return nil
	}
	view, err := s.Table.NodeView(ctx)
	if err != nil {
		return err
	}
	s.state.NodeZones = map[string]string{}
	if nodes := view.Value.From(s.Binding.UID); nodes != nil {
		for _, node := range nodes.Nodes {
			s.state.NodeZones[node.Instance] = node.Zone
		}
	}
	return nil
}
