package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"nlbsync.dev/nlbsync/shared/convert"
)

// ErrLostLease ends a leader's process: its state belongs to a term that is over.
var ErrLostLease = errors.New("lost the Lease")

func newIdentity() string {
	host, _ := os.Hostname()
	return host + "_" + rand.Text()[:8]
}

// elect waits for the Lease and runs lead until ctx ends or the Lease is lost. It
// gives the Lease up only after lead has returned.
func (s *Shell) elect(ctx context.Context, lead func(context.Context) error) error {
	won := make(chan context.Context, 1)
	duration := s.options.LeaseDuration
	renewDeadline := duration * 2 / 3
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	lease := &lock{lost: resign, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: s.options.Namespace, Name: convert.LeaseName},
		Labels:     map[string]string{convert.LeaseLabel: convert.LeaseLabelValue},
		Client:     s.clients.leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: s.identity},
	}}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: Name, Lock: lease, WatchDog: s.watchdog,
		LeaseDuration: duration, RenewDeadline: renewDeadline, RetryPeriod: duration * 2 / 15,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(held context.Context) {
				lease.held.Store(true)
				won <- held
			},
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	s.watchdog.SetLeaderElection(elector)
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(election)
	}()
	defer func() {
		resign()
		if <-resigned; !elector.IsLeader() {
			return
		}
		releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewDeadline)
		defer cancel()
		if err := lease.release(releasing); err != nil {
			s.options.Log.Warn("cannot release the Lease, so a standby must wait for it to run out", "error", err)
		}
	}()

	select {
	case <-ctx.Done():
		return nil
	case held := <-won:
		term, end := context.WithCancel(held)
		defer end()
		defer context.AfterFunc(ctx, end)()
		err := lead(term)
		if ctx.Err() != nil {
			return nil
		}
		if held.Err() != nil {
			return ErrLostLease
		}
		return err
	}
}

// claimTerm writes the next term on the Lease. The clock is a floor, so terms
// keep growing even if someone deletes the Lease.
func (s *Shell) claimTerm(ctx context.Context) (term int64, err error) {
	leases := s.clients.leases.Leases(s.options.Namespace)
	err = s.retry(ctx, "claim a term", func(ctx context.Context) error {
		lease, err := leases.Get(ctx, convert.LeaseName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if holder := lease.Spec.HolderIdentity; holder == nil || *holder != s.identity {
			return fmt.Errorf("%w before the term began", ErrLostLease)
		}
		previous, _ := strconv.ParseInt(lease.Annotations[convert.LeaseTerm], 10, 63)
		term = max(previous+1, time.Now().Unix())
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, convert.LeaseTerm, strconv.FormatInt(term, 10))
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, convert.LeaseCluster, s.options.Cluster)
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, convert.LeaseRegion, s.options.Region)
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, convert.LeaseTakeOver, strconv.FormatBool(s.options.TakeOver))
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
	return term, err
}
