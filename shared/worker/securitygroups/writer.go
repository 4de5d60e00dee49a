package securitygroups

import (
	"cmp"
	"context"
	"errors"
	"time"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/cloud"
	"nlbsync.dev/nlbsync/shared/plan/rules"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/runner"
	"nlbsync.dev/nlbsync/shared/store"
)

// servicesPerSecond spaces the writer's passes so that reading every record costs
// the same per Service at any size. A small cluster never waits.
const servicesPerSecond = 100

// write makes one pass of the single writer, or returns how long to wait for one.
func write(ctx context.Context, pass *runner.Pass, item *store.Item[record.Ledger], repair bool) (wait time.Duration, err error) {
	lease, thorough := pass.Lease(), repair
	err = item.Update(ctx, func(ledger *record.Ledger) error {
		if wait = ledger.NextAt.Sub(pass.Now()); ledger.Lease.Held(pass.Now()) {
			wait = time.Second
		}
		if wait > 0 {
			return store.ErrUnchanged
		}
		// A pass that did not finish may have granted on groups that the ledger does not list.
		thorough = repair || ledger.Started != ledger.Finished || ledger.Started == 0
		ledger.Lease = lease
		ledger.Started++
		return nil
	})
	if err != nil || item.Value.Lease.Owner != lease.Owner {
		return wait, err
	}
	editor, staleFor := nodeEditor(pass.Stack, item.Value.Recent.Since(pass.FreshUntil())), pass.Config.Timing.StaleFor.Std()
	result, err := reconcile(ctx, pass, editor, item, thorough)
	unseen, lags := errors.AsType[record.Unseen](err)
	if lags {
		wait = unseen.Wait(pass.Now(), staleFor)
	} else if cloud.MeterOf(ctx).Unanswered {
		wait = staleFor
	}
	releaseErr := item.Update(ctx, func(ledger *record.Ledger) error {
		if ledger.Lease.Owner != lease.Owner {
			return runner.ErrSuperseded
		}
		if ledger.Lease = (record.Lease{}); err == nil {
			result.Started, result.Finished = ledger.Started, ledger.Started
			*ledger = result
		} else if wait > 0 {
			ledger.NextAt = pass.Now().Add(wait)
		}
		ledger.Recent = *editor.recent
		return nil
	})
	if lags {
		return wait, releaseErr
	}
	return 0, cmp.Or(err, releaseErr)
}

func reconcile(ctx context.Context, pass *runner.Pass, editor *editor, item *store.Item[record.Ledger], thorough bool) (record.Ledger, error) {
	before := item.Value.Granted
	// These writes are for all Services, so they are no part of what this pass did for its own.
	defer func() { pass.Log.InfoContext(ctx, "node rules checked", "did", editor.did) }()
	// The table may have been emptied since the invocation read the binding, and before it took this lease.
	binding, err := pass.Table.Binding(ctx)
	if err != nil {
		return record.Ledger{}, err
	}
	found, err := takeSurvey(ctx, editor, before.Groups(), thorough)
	if err == nil {
		err = item.Reload(ctx)
	}
	if err != nil {
		return record.Ledger{}, err
	}
	// With the lease gone, the table may have been emptied under the survey, and the claims be incomplete.
	if item.Value.Lease.Owner != pass.Lease().Owner {
		return record.Ledger{}, runner.ErrSuperseded
	}
	ledger := record.Ledger{Granted: record.RuleSet{}, VPCBlocks: found.vpcBlocks, Refusals: map[string]events.Notice{}}
	if spacing := len(found.records) / servicesPerSecond; spacing > 1 {
		ledger.NextAt = pass.Now().Add(time.Duration(spacing) * time.Second)
	}
	edits, err := found.apply(ctx, editor, found.mayNarrow(*binding.Value))
	if err != nil {
		return ledger, err
	}
	for _, work := range edits {
		id := work.group.ID
		if notice, refused := work.explain(); refused {
			ledger.Refusals[id] = notice
		}
		if held := work.held(); len(held) > 0 {
			ledger.Granted[id] = held
		}
		claimed := rules.Cover(found.claims[id], pass.Config.SharedSecurityGroup)
		if len(rules.Diff(claimed, work.group.Have).Revoke) > 0 {
			ledger.HeldFor = found.unaccounted()
		}
	}
	return ledger, tellRepairs(ctx, pass, &found, before, ledger)
}

// tellRepairs gives an Event to each Service whose acknowledged rules had gone.
func tellRepairs(ctx context.Context, pass *runner.Pass, found *survey, before record.RuleSet, after record.Ledger) error {
	existed := record.RuleSet{}
	for group, have := range found.have {
		for _, existing := range have {
			existed[group] = append(existed[group], existing.Rule)
		}
	}
	if existed.Covers(before) {
		return nil
	}
	for _, item := range found.records {
		var restored []string
		needs := rules.Expand(item.Value.Rules.Granted, found.vpcBlocks)
		for _, group := range needs.Groups() {
			for _, rule := range needs[group] {
				if one := (record.RuleSet{group: {rule}}); before.Covers(one) && !existed.Covers(one) && after.Granted.Covers(one) {
					restored = append(restored, "admit "+rule.String()+" on "+group)
				}
			}
		}
		if len(restored) == 0 {
			continue
		}
		err := pass.Change(ctx, item, func(r *record.Record) error {
			r.Tell(runner.Repaired(restored), true, pass.Now())
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
