package worker

import (
	"context"
	"slices"

	"nlbsync.dev/nlbsync/functions/runner"
	"nlbsync.dev/nlbsync/shared/aws/store"
	"nlbsync.dev/nlbsync/shared/pace"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
)

// checkRetained stops sparing the groups of a retained NLB that someone has deleted.
// The loadbalancer worker looks for the NLB again before it deletes them.
func (s *sweeper) checkRetained(ctx context.Context, items []*runner.RecordItem) error {
	for _, item := range items {
		seen := item.Value.Snapshot()
		if !seen.Resources.Retained || seen.Service != nil || s.Config.Cleanup.ReportOnly {
			continue
		}
		var balancers []string
		for _, name := range seen.Names() {
			if name.Kind == record.KindBalancer {
				balancers = append(balancers, name.Name)
			}
		}
		found, err := s.NewReader().Balancers(ctx, balancers...)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(balancers, func(name string) bool { return found[name] != nil }) {
			continue
		}
		s.Log.InfoContext(ctx, "a retained load balancer is gone", "service", seen.Key, "resources", seen.Names())
		err = s.Change(ctx, item, func(r *record.Record) error {
			if r.Version != seen.Version || r.Evidence != seen.Evidence {
				return store.ErrUnchanged
			}
			if r.Deletion == nil {
				r.Resources.Retained = false // with no word from the cluster, the rest needs an orphan's evidence
			}
			r.Want(topology.LoadBalancer, pace.Background, s.Now())
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
