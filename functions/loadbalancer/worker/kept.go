package worker

import (
	"context"
	"maps"

	"nlbsync.dev/nlbsync/shared/plan/balancer"
	"nlbsync.dev/nlbsync/shared/spec"
)

// kept returns the values of an adoption. The tags are the truth, since the table may have been lost.
// The record's copy carries them over to the successor of an NLB that someone has deleted.
func (s *session) kept() spec.Kept {
	if kept, known := s.state.Kept(); known || s.record.Deletion != nil {
		return kept
	}
	return s.record.Resources.Kept
}

// rereadRequest parses the Service again if the tags hold other values than the record.
func (s *session) rereadRequest() {
	if kept := s.kept(); !maps.Equal(kept, s.record.Resources.Kept) {
		observed := s.record.Snapshot()
		observed.Resources.Kept = kept
		s.request = understand(s.Stack, observed)
	}
}

func (s *session) keep(ctx context.Context, step balancer.Keep) error {
	if err := s.Cloud.SetTags(ctx, step.Balancer.ID, step.Tags); err != nil {
		return err
	}
	return s.Cloud.RemoveTags(ctx, step.Balancer.ID, step.Emptied())
}
