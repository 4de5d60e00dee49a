package kube

import (
	"context"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// lock wraps the Lease so that losing it ends the term at once. By default client-go keeps leading until its renew
// deadline, even after it has read that another replica holds the Lease.
type lock struct {
	resourcelock.Interface
	held atomic.Bool
	// lost is called when a read shows that the Lease has changed hands.
	lost func()
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && l.held.Load() && record.HolderIdentity != l.Identity() {
		l.lost()
		return nil, nil, ErrLostLease
	}
	return record, raw, err
}

// release frees the Lease if it is still ours. Client-go's ReleaseOnCancel frees a
// successor's too, and keeps the term going for as long as the API server does not answer.
func (l *lock) release(ctx context.Context) error {
	for {
		record, _, err := l.Interface.Get(ctx)
		if err != nil || record.HolderIdentity != l.Identity() {
			return err
		}
		now := metav1.Now()
		err = l.Update(ctx, resourcelock.LeaderElectionRecord{
			LeaderTransitions: record.LeaderTransitions, LeaseDurationSeconds: 1, AcquireTime: now, RenewTime: now,
		})
		if !apierrors.IsConflict(err) {
			return err
		}
	}
}
