package kube

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
)

const leaseDuration = 15 * time.Second

// leaseServer holds one Lease, which starts free.
type leaseServer struct {
	coordinationclient.CoordinationV1Interface
	coordinationclient.LeaseInterface

	mu    sync.Mutex
	lease coordinationv1.Lease
	// reachable is open while calls hang.
	reachable chan struct{}
}

func (s *leaseServer) Leases(string) coordinationclient.LeaseInterface { return s }

func (s *leaseServer) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *leaseServer) call(ctx context.Context, do func() error) (lease *coordinationv1.Lease, err error) {
	var reachable chan struct{}
	if s.locked(func() { reachable = s.reachable }); reachable != nil {
		select {
		case <-reachable:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	s.locked(func() { err, lease = do(), s.lease.DeepCopy() })
	return lease, err
}

func (s *leaseServer) Get(ctx context.Context, _ string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	return s.call(ctx, func() error { return nil })
}

func (s *leaseServer) Update(
	ctx context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions,
) (*coordinationv1.Lease, error) {
	return s.call(ctx, func() error {
		if lease.ResourceVersion != s.lease.ResourceVersion {
			return apierrors.NewConflict(coordinationv1.Resource("leases"), lease.Name, errors.New("modified"))
		}
		s.lease = *lease.DeepCopy()
		s.bump()
		return nil
	})
}

func (s *leaseServer) bump() {
	version, _ := strconv.Atoi(s.lease.ResourceVersion)
	s.lease.ResourceVersion = strconv.Itoa(version + 1)
}

func (s *leaseServer) handOver() {
	s.locked(func() { s.lease.Spec.HolderIdentity = new("successor"); s.bump() })
}

func (s *leaseServer) holder() (holder string) {
	s.locked(func() { holder = *s.lease.Spec.HolderIdentity })
	return holder
}

// leading returns a replica's term once it has begun, and a wait for its election to end.
func leading(ctx context.Context, server *leaseServer) (term context.Context, result func() error) {
	shell := &Shell{
		options: Options{LeaseDuration: leaseDuration, Log: slog.New(slog.DiscardHandler)}, clients: clients{leases: server},
		identity: "first",
		watchdog: leaderelection.NewLeaderHealthzAdaptor(leaseDuration),
	}
	began, ended := make(chan context.Context), make(chan error, 1)
	go func() {
		ended <- shell.elect(ctx, func(term context.Context) error {
			began <- term
			<-term.Done()
			return nil
		})
	}()
	term = <-began
	synctest.Wait()
	return term, func() error { return <-ended }
}

func TestTermEndsAtTheFirstSightOfASuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, start := &leaseServer{}, time.Now()
		term, result := leading(t.Context(), server)
		server.handOver()
		<-term.Done()
		if took := time.Since(start); took > 2*time.Second {
			t.Errorf("it led for %s beside its successor", took)
		}
		if err := result(); !errors.Is(err, ErrLostLease) || server.holder() != "successor" {
			t.Errorf("got %v, and the holder is %q", err, server.holder())
		}
	})
}

func TestCutOffLeaderStopsBeforeItsLeaseRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, start := &leaseServer{}, time.Now()
		term, result := leading(t.Context(), server)
		server.locked(func() { server.reachable = make(chan struct{}) })
		<-term.Done()
		if took := time.Since(start); took >= leaseDuration {
			t.Errorf("it led for %s on a Lease of %s", took, leaseDuration)
		}
		if err := result(); !errors.Is(err, ErrLostLease) {
			t.Errorf("got %v", err)
		}
	})
}

func TestLeaderReleasesOnlyItsOwnLease(t *testing.T) {
	for _, want := range []string{"", "successor"} {
		synctest.Test(t, func(t *testing.T) {
			server := &leaseServer{}
			ctx, stop := context.WithCancel(t.Context())
			_, result := leading(ctx, server)
			if want != "" {
				server.handOver()
			}
			stop()
			if err := result(); err != nil || server.holder() != want {
				t.Errorf("got %v, and the holder is %q, want %q", err, server.holder(), want)
			}
		})
	}
}
