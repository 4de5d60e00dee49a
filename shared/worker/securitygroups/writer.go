package securitygroups

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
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
		if work.refusal != nil {
			ledger.Refusals[work.group] = explainRefusal(work)
		}
		if held := work.held(); len(held) > 0 {
			ledger.Granted[work.group] = held
		}
		if len(work.Revoke) > 0 {
			ledger.HeldFor = found.unaccounted()
		}
	}
	return ledger, tellRepairs(ctx, pass, &found, before, ledger)
}

func explainRefusal(work *edit) events.Notice {
	notice := cloud.Explain("admit the load balancer on the nodes' security group "+work.group, work.refusal)
	if notice.Reason == "QuotaExceeded" && slices.ContainsFunc(work.want, func(rule record.Rule) bool { return strings.Contains(rule.Peer, "/") }) {
		notice.Message += " Load balancers without security groups, as with disable-nlb-sg, take rules of their own; all others share a few."
	}
	return notice
}

// apply grants on every group before it revokes on any, since a node's rules may be
// moving from one to another. A group that is gone does not stop the rest.
func (s *survey) apply(ctx context.Context, editor *editor, mayNarrow bool) (edits []*edit, err error) {
	tolerate := func(work *edit, err error) error {
		if cloud.KindOf(err) == cloud.Missing {
			work.refusal, err = err, nil
		}
		return err
	}
	for _, group := range s.want.Groups() {
		work, err := editor.widen(ctx, group, s.byService(group), s.have[group])
		if err = tolerate(work, err); err != nil {
			return nil, err
		}
		edits = append(edits, work)
	}
	for _, work := range edits {
		if len(work.Revoke) == 0 {
			continue
		}
		if editor.Now().Sub(s.takenAt) > surveyLife {
			if err := s.addLateClaims(ctx, editor); err != nil {
				return nil, err
			}
		}
		if err := tolerate(work, editor.narrow(ctx, work, s.needs(work.group, work.Revoke, mayNarrow))); err != nil {
			return nil, err
		}
	}
	return edits, nil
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
