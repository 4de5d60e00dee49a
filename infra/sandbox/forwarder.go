package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"nlbsync.dev/nlbsync/infra/chart"
	"nlbsync.dev/nlbsync/sandbox/proc"
	"nlbsync.dev/nlbsync/shared/topology"
)

// The forwarder's service account.
const (
	Namespace      = "nlbsync-system"
	ServiceAccount = "nlbsync-forwarder"
)

const restartDelay = time.Second

func (s *Sandbox) startForwarders(ctx context.Context) error {
	if s.options.Forwarders == 0 {
		return nil
	}
	clusterRules, namespaceRules, err := chart.Rules()
	if err != nil {
		return err
	}
	kubeconfig, err := s.Kube.ServiceAccountKubeconfig(ctx, Namespace, ServiceAccount)
	if err != nil {
		return err
	}
	if err := s.Kube.Grant(ctx, Namespace, ServiceAccount, clusterRules, namespaceRules); err != nil {
		return err
	}
	interval := cmp.Or(s.options.InventoryInterval, inventoryInterval)
	if s.options.Sweep > 0 {
		interval = min(interval, s.options.Sweep)
	}
	args := []string{
		"--cluster=" + s.options.Cluster, "--status-queue-url=" + s.Stack.StatusQueueURL,
		"--take-over=" + strconv.FormatBool(s.options.TakeOver),
		"--kubeconfig=" + kubeconfig, "--namespace=" + Namespace, "--listen=127.0.0.1:0",
		"--inventory-interval=" + interval.String(), "--lease-duration=" + leaseDuration.String(),
	}
	for i := range s.options.Forwarders {
		spec := proc.Spec{
			Path: filepath.Join(s.options.BinDir, "forwarder"), Args: args,
			Log: s.path("logs", fmt.Sprintf("forwarder-%d.log", i+1)),
		}
		s.forwarders.run(func(ctx context.Context) {
			for again := true; again; again = pause(ctx, restartDelay) {
				s.runForwarder(ctx, spec)
			}
		})
	}
	ctx, cancel := context.WithTimeout(ctx, firstInventoryTimeout)
	defer cancel()
	if err = s.WaitInventory(ctx); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w\n%s\n%s", err, proc.Tail(s.path("logs", "forwarder-1.log")),
			proc.Tail(s.path("logs", string(topology.Cleanup)+"-1.log")))
	}
	return err
}

func (s *Sandbox) runForwarder(ctx context.Context, spec proc.Spec) {
	// Its session token tells this process's calls from another forwarder's.
	token := fmt.Sprintf("%s-%d", forwarderCaller, s.launches.Add(1))
	spec.Env = append(s.awsEnv("nlbsync-"+forwarderCaller).list(), "AWS_SESSION_TOKEN="+token)
	process, err := proc.Start(spec)
	if err != nil {
		s.log.Error("cannot start the forwarder", "error", err)
		return
	}
	s.forwarderProcesses.Store(token, process)
	defer s.forwarderProcesses.Delete(token)
	select {
	case <-ctx.Done():
		process.Stop(2 * time.Second)
	case <-process.Done():
		s.log.Warn("restarting the forwarder", "log", spec.Log)
	}
}

// ForwarderLeader waits until a running forwarder has published, which only the leader does.
func (s *Sandbox) ForwarderLeader(ctx context.Context) (leader *proc.Process, err error) {
	err = proc.Await(ctx, func() error {
		found, _ := s.forwarderProcesses.Load(s.calls.lastPublisher.Load())
		if leader, _ = found.(*proc.Process); leader == nil || leader.Failure() != nil {
			return errors.New("no forwarder leads")
		}
		return nil
	})
	return leader, err
}

// KillForwarderLeader kills the leader, which leaves its Lease held. It is restarted a second later.
func (s *Sandbox) KillForwarderLeader(ctx context.Context) error {
	leader, err := s.ForwarderLeader(ctx)
	if err == nil {
		leader.Kill()
	}
	return err
}
