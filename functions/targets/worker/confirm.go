package worker

import (
	"context"
	"slices"

	securitygroups "nlbsync.dev/nlbsync/functions/securitygroups/worker"
	"nlbsync.dev/nlbsync/shared/plan/targets"
)

// confirmRules checks the security group rules in AWS before live targets are deregistered in favour of targets on
// another port or behind another security group.
func (s *session) confirmRules(ctx context.Context, g group, change targets.Change) error {
	lives := func(target targets.Target) bool { return g.roster.Fate(target.ID) != targets.Gone }
	if s.pass == nil || !g.HasTraffic() || len(g.roster.Wanted) == 0 || !slices.ContainsFunc(change.Deregister, lives) {
		return nil
	}
	return securitygroups.Confirm(ctx, s.pass)
}
