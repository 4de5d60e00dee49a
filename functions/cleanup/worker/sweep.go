package worker

import (
	"cmp"
	"context"
	"time"

	"nlbsync.dev/nlbsync/functions/runner"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/aws/store"
	"nlbsync.dev/nlbsync/shared/pace"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
)

const (
	// readShare is the part of the account's ELBv2 read rate that the sweep may use.
	readShare   = 0.2
	timerSlack  = 2 * time.Second
	stepRetries = 2
)

// sweeper takes the steps of a round. Its progress is saved after each, so that any invocation can go on.
type sweeper struct {
	*runner.Pass
	record.Sweep
}

func sweep(ctx context.Context, pass *runner.Pass) runner.Outcome {
	item, err := pass.Table.Sweep(ctx)
	if err != nil {
		return runner.Outcome{Err: err}
	}
	for !cloud.OutOfTime(ctx) {
		s := &sweeper{Pass: pass, Sweep: *item.Value}
		if s.Phase == record.PhaseIdle && !s.Requested && pass.Link.Listed {
			return runner.Outcome{}
		}
		if wait := s.NotBefore.Sub(pass.Now()); wait > 0 {
			return runner.Outcome{Again: wait}
		}
		began, before := pass.Now(), cloud.MeterOf(ctx).Cost[pace.Any]
		stepErr := s.step(ctx)
		s.spend(ctx, cloud.MeterOf(ctx).Cost[pace.Any]-before, began)
		if err := s.save(ctx, item, stepErr); err != nil {
			return runner.Outcome{Err: err}
		}
	}
	return runner.Outcome{Err: cloud.ErrOutOfTime}
}

// spend delays the next step according to the calls just made, to keep the sweep within its share of the rate.
func (s *sweeper) spend(ctx context.Context, calls int, began time.Time) {
	if s.Config.RateShare == 0 {
		return
	}
	// SQS delays are whole seconds, and a late timer must not slow the round.
	if began.Sub(s.NotBefore) > timerSlack {
		s.NotBefore = began
	}
	rate := pace.Any.Rate() * s.Config.RateShare * readShare
	// The sweep halves its rate while passes queue for the rate buckets, so that registering targets is not slowed.
	if buckets, err := s.Table.Pace(ctx); err == nil && buckets.Value.HasQueue(s.Config.RateShare, s.Now()) {
		rate /= 2
	}
	s.NotBefore = s.NotBefore.Add(time.Duration(float64(calls) / rate * float64(time.Second)))
}

func mustPause(ctx context.Context, err error) bool {
	return cloud.KindOf(err) == cloud.Throttled || cloud.OutOfTime(ctx)
}

// save stores the sweep's progress, and keeps a request for a new round that arrived during the step. After a failed
// step that is to be repeated, it stores only the delay.
func (s *sweeper) save(ctx context.Context, item *store.Item[record.Sweep], stepErr error) error {
	phase := item.Value.Phase
	if err := s.Confirm(ctx); err != nil {
		return err
	}
	repeat := stepErr != nil && !s.giveUp(ctx, phase, stepErr)
	err := item.Update(ctx, func(progress *record.Sweep) error {
		if repeat {
			progress.NotBefore = s.NotBefore
			if cloud.KindOf(stepErr) == cloud.Refused && progress.Phase != record.PhaseDrift {
				progress.Cursor = "" // AWS's marker may have expired
			}
			return nil
		}
		began := phase == record.PhaseIdle
		list := progress.ListRequested && (!began || s.Phase != record.PhaseBalancers)
		requested := list || progress.Requested && !began
		*progress = s.Sweep
		progress.Requested, progress.ListRequested = requested, list
		return nil
	})
	return cmp.Or(stepErr, err)
}

// giveUp skips a step that keeps failing, so that drift is still repaired. A round whose listing is skipped judges no
// orphans. A new table's first listing is never skipped.
func (s *sweeper) giveUp(ctx context.Context, phase record.Phase, err error) bool {
	if !s.Link.Listed || mustPause(ctx, err) || s.Record.Work[topology.Cleanup].Failures < stepRetries {
		return false
	}
	s.Log.ErrorContext(ctx, "a step of the sweep keeps failing, and is left for the next round", "phase", phase,
		"error", err)
	if phase != record.PhaseDrift {
		s.Phase, s.Cursor, s.Unread = record.PhaseDrift, "", nil
	}
	return true
}

func (s *sweeper) step(ctx context.Context) error {
	if len(s.Unread) > 0 {
		return s.readTags(ctx)
	}
	switch s.Phase {
	case record.PhaseIdle:
		// A listing's cost grows with the account, so it runs only twice per grace period of orphans.
		if s.Phase, s.Cursor = record.PhaseOrphans, ""; !s.Link.Listed || s.ListRequested ||
			s.Now().Sub(s.ListedAt) >= s.Config.Cleanup.Grace.Std()/2 {
			s.Phase = record.PhaseBalancers
		}
		return nil
	case record.PhaseBalancers:
		return s.listBalancers(ctx)
	case record.PhaseGroups:
		return s.listGroups(ctx)
	case record.PhaseSecurityGroups:
		return s.finishListing(ctx)
	case record.PhaseOrphans:
		s.Phase = record.PhaseDrift
		return s.judgeOrphans(ctx)
	}
	return s.checkDrift(ctx)
}
