package worker

import (
	"context"
	"slices"

	securitygroups "nlbsync.dev/nlbsync/functions/securitygroups/worker"
	"nlbsync.dev/nlbsync/shared/plan/balancer"
)

// confirmMove comes just before a round that moves clients onto another path: a write that does, or a
// new hostname. The path's rules must still be there, and the Service must still be what was planned for.
func (s *session) confirmMove(ctx context.Context, steps []balancer.Write, wasServing string) error {
	handsOver := wasServing != "" && s.state.Serving != wasServing
	if s.pass == nil || !handsOver && !slices.ContainsFunc(steps, s.movesClients) {
		return nil
	}
	err := securitygroups.Confirm(ctx, s.pass)
	// A Destroy is confirmed when its turn comes.
	if err == nil && (handsOver || slices.ContainsFunc(steps, s.changesSource)) {
		err = s.pass.Confirm(ctx)
	}
	if err != nil && handsOver {
		s.state.Serving = wasServing
	}
	return err
}

func (s *session) movesClients(step balancer.Write) bool {
	switch step := step.(type) {
	case balancer.ModifyListener:
		weighted := func(config balancer.ListenerConfig) []balancer.Forward {
			return slices.DeleteFunc(slices.Clone(config.Forwards), func(f balancer.Forward) bool { return f.Weight == 0 })
		}
		have := step.Listener.Config
		return have.Protocol != step.Config.Protocol || !slices.Equal(weighted(have), weighted(step.Config))
	case balancer.ModifyHealthCheck:
		return step.Group.Carrying && step.VoidsVerdicts()
	case balancer.SetSubnets, balancer.SetSecurityGroups:
		return true
	}
	return s.changesSource(step)
}

// changesSource reports whether serving targets are to see connections come from other addresses.
func (s *session) changesSource(step balancer.Write) bool {
	change, configures := step.(balancer.Configure)
	if !configures || change.Values["preserve_client_ip.enabled"] == "" {
		return false
	}
	group := s.state.GroupByARN(change.Subject.ARN)
	return group != nil && group.Carrying
}
