package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	cleanup "nlbsync.dev/nlbsync/functions/cleanup/worker"
	"nlbsync.dev/nlbsync/functions/runner"
	"nlbsync.dev/nlbsync/shared/convert"
	"nlbsync.dev/nlbsync/shared/record"
)

func init() { register((*App).rebindCommand) }

var uidPattern = regexp.MustCompile(`^[A-Za-z0-9-]{1,64}$`)

func (a *App) rebindCommand() *cobra.Command {
	var formerUID string
	cmd := &cobra.Command{
		Use:   "rebind",
		Short: "Bind the stack to a cluster that replaces the old one",
		Long: "Rebind makes the stack obey the cluster of the current context, and refuse the one that it obeyed.\n" +
			"Each Service then gets the load balancer that one of its namespace and name had. Nothing is deleted.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("former-uid") {
				return a.rebind(cmd.Context())
			}
			if !uidPattern.MatchString(formerUID) {
				return fmt.Errorf("--former-uid %.80q is not a UID: give the value of the resources' tag nlbsync.dev/cluster-uid",
					formerUID)
			}
			return a.trustFormer(cmd.Context(), formerUID)
		},
	}
	a.addYes(cmd)
	cmd.Flags().StringVar(&formerUID, "former-uid", "", "keep the binding, and take over the resources tagged with "+
		"this cluster UID")
	return cmd
}

func (a *App) rebind(ctx context.Context) error {
	kube, err := a.kube()
	if err != nil {
		return err
	}
	stack, err := a.stack(ctx)
	if err != nil {
		return err
	}
	uid, err := kube.clusterUID(ctx)
	if err != nil {
		return err
	}
	if stack.Link.UID == uid {
		a.say("The stack for %q is already bound to this cluster.", stack.Config.Cluster)
		return nil
	}
	if err := a.checkSuccessor(ctx, stack, kube); err != nil {
		return err
	}
	a.say("The stack for %q will obey the cluster at %s, with UID %s.", stack.Config.Cluster, kube.Config.Host, uid)
	if err := a.describeBound(ctx, stack); err != nil {
		return err
	}
	if err := a.confirm(ctx, "Rebind the stack?"); err != nil {
		return err
	}
	if err := changeBinding(ctx, stack, uid, func(b *record.ClusterLink) { b.Rebind(uid) }); err != nil {
		return err
	}
	a.say("Rebound. With the forwarder's next inventory, each Service gets its old load balancer. " +
		"`nlbsync cleanup` lists those that none claims.")
	return nil
}

// checkSuccessor refuses a cluster that would leave the stack with no forwarder to obey.
func (a *App) checkSuccessor(ctx context.Context, stack runner.Stack, kube *kubeClients) error {
	lease, err := kube.forwarderLease(ctx)
	if errors.Is(err, errNoLease) {
		// A cluster may be bound before the chart is installed, but not in place of a cluster that is alive.
		heard, err := lastInventory(ctx, stack)
		if age := stack.Now().Sub(heard); err == nil && age <= overdueAfter(stack) {
			return fmt.Errorf("the cluster at %s has no forwarder, and the bound one sent an inventory %s ago, so nothing was "+
				"changed: choose another --context, or install the chart in this cluster first", kube.Config.Host, roughly(age))
		}
		return err
	} else if err != nil {
		return err
	}
	switch cluster, region := lease.Annotations[convert.LeaseCluster], lease.Annotations[convert.LeaseRegion]; {
	case cluster != stack.Config.Cluster:
		return fmt.Errorf("this cluster's forwarder publishes for %q, not for %q: choose another --context", cluster,
			stack.Config.Cluster)
	case region != "" && region != a.account.Region:
		return fmt.Errorf("this cluster's forwarder publishes in %s, not in %s: choose another --context or --region", region,
			a.account.Region)
	}
	return nil
}

func (a *App) describeBound(ctx context.Context, stack runner.Stack) error {
	if stack.Link.UID == "" {
		return nil
	}
	a.say("It will refuse the cluster with UID %s, whose load balancers stop following its pods and nodes.",
		stack.Link.UID)
	heard, err := lastInventory(ctx, stack)
	if age := stack.Now().Sub(heard); err == nil && age <= overdueAfter(stack) {
		a.sayIn(red, "That cluster may be alive: its last inventory is %s old. If both are to run, give this one its own "+
			"name and stack.", roughly(age))
	}
	return err
}

func (a *App) trustFormer(ctx context.Context, formerUID string) error {
	stack, err := a.stack(ctx)
	switch {
	case err != nil:
		return err
	case stack.Link.UID == "":
		return checkBinding(stack, formerUID)
	case stack.Link.UID == formerUID:
		return fmt.Errorf("%s is the cluster that the stack is bound to: to replace it, run `nlbsync rebind` without "+
			"--former-uid", formerUID)
	}
	a.say("Services will take over the resources that a cluster named %q with UID %s left. That cluster must be gone.",
		stack.Config.Cluster, formerUID)
	if err := a.confirm(ctx, "Take them over?"); err != nil {
		return err
	}
	if err := changeBinding(ctx, stack, stack.Link.UID, func(b *record.ClusterLink) { b.Trust(formerUID) }); err != nil {
		return err
	}
	a.say("Done. The stack is listing the account for them. `nlbsync cleanup` lists those that no Service claims.")
	return nil
}

// changeBinding changes the cluster link, but only if its UID is still the one that the user saw, or is wantedUID.
func changeBinding(ctx context.Context, stack runner.Stack, wantedUID string, change func(*record.ClusterLink)) error {
	item, err := stack.Table.ClusterLink(ctx)
	if err != nil {
		return err
	}
	err = item.Update(ctx, func(b *record.ClusterLink) error {
		if b.UID != stack.Link.UID && b.UID != wantedUID {
			return errors.New("the binding changed meanwhile, so nothing was done: run the command again")
		}
		change(b)
		return nil
	})
	if err != nil {
		return err
	}
	stack.Link = *item.Value
	return cleanup.RequestSweep(ctx, stack, true)
}
