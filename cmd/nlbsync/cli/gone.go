package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"nlbsync.dev/nlbsync/shared/convert"
)

// goneAfter is the silence after which a cluster may be declared gone, unless the grace period is shorter.
const goneAfter = 10 * time.Minute

func (m *removal) silenceNeeded() time.Duration {
	return min(goneAfter, m.stack.Config.Cleanup.Grace.Std())
}

func (m *removal) checkSilence(ctx context.Context) error {
	stack, err := m.app.stack(ctx)
	if err != nil {
		return err
	}
	if stack.Link.UID != m.stack.Link.UID {
		return errors.New("the stack was rebound meanwhile, so nothing was changed")
	}
	heard, err := lastInventory(ctx, stack)
	if age := stack.Now().Sub(heard); err == nil && age < m.silenceNeeded() {
		return fmt.Errorf("the cluster %q sent an inventory %s ago, so nothing was changed: delete its Services, or try "+
			"again once it has been silent for %s",
			stack.Config.Cluster, roughly(age), m.silenceNeeded())
	}
	return err
}

// witnessSilence waits for an inventory if none is on record, and fails if one comes. A live cluster has none on record
// just after a rebind or the loss of the table.
func (m *removal) witnessSilence(ctx context.Context) error {
	if heard, err := lastInventory(ctx, m.stack); err != nil || !heard.IsZero() {
		return err
	}
	if m.timeout < m.silenceNeeded() {
		return fmt.Errorf("the stack has no inventory of this cluster, so the command must listen for one for %s: raise "+
			"--timeout", m.silenceNeeded())
	}
	m.app.note("The stack has no inventory of this cluster. Listening for one for %s.", m.silenceNeeded())
	for end := m.stack.Now().Add(m.silenceNeeded()); m.stack.Now().Before(end); {
		if err := m.app.pause(ctx); err != nil {
			return err
		}
		if err := m.checkSilence(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkContext fails unless the kubeconfig context is unset, unreachable or another cluster's.
func (m *removal) checkContext(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	var uid string
	kube, err := m.app.kube()
	if err == nil {
		uid, err = kube.clusterUID(ctx)
	}
	switch {
	case errors.Is(err, errNoContext), errors.Is(err, context.DeadlineExceeded), errors.As(err, new(*net.OpError)):
		return nil
	case err != nil:
		return fmt.Errorf("cannot tell whether the cluster still answers, so nothing was changed (%s)\n"+
			"Sign in or mend the context. If the cluster is certainly gone, pass --kubeconfig /dev/null", err.Error())
	case uid == m.stack.Link.UID:
		return errors.New("the cluster still answers in this context, and only its forwarder is silent, so nothing was " +
			"changed: run `nlbsync doctor`")
	}
	if annotations, _ := m.app.leaseAnnotations(ctx); annotations[convert.LeaseCluster] == m.stack.Config.Cluster {
		m.app.sayIn(red, "This context has another cluster named %q. To give it these load balancers, run `nlbsync rebind` "+
			"instead.", m.stack.Config.Cluster)
	}
	return nil
}
