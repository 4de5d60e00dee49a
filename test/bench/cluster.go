package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"nlbsync.dev/nlbsync/infra/sandbox"
	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/test/harness"
)

// cluster is a sandbox and what has been put in it.
type cluster struct {
	*sandbox.Sandbox
	progress              *progress
	services, pods, nodes int
}

func appName(number int) string { return fmt.Sprint("app-", number) }

func ipService(name string, ports ...corev1.ServicePort) *corev1.Service {
	service := harness.NewService(name, harness.Annotations{"nlb-target-type": "ip", "scheme": "internal"}, ports...)
	service.Spec.AllocateLoadBalancerNodePorts = new(false)
	return service
}

// grow adds nodes, then pods, then the Services that share those pods, and waits until all are Ready.
func (c *cluster) grow(ctx context.Context, to size) error {
	for ; c.nodes < to.nodes; c.nodes++ {
		if _, err := c.AddNode(ctx); err != nil {
			return err
		}
	}
	api, first := c.Kube.Client.CoreV1(), c.services
	err := c.create("pods", &c.pods, to.pods, func(i int) error {
		_, err := api.Pods(harness.Namespace).Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprint("pod-", i), Labels: map[string]string{"app": appName(first + i%(to.services-first))},
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.com/app"}}},
		}, metav1.CreateOptions{})
		return err
	})
	if err == nil {
		err = c.awaitPods(ctx)
	}
	// The sandbox's inventories come every two seconds, and each has a backlog sent again, so none may build up.
	const batch = 100
	for err == nil && c.services < to.services {
		err = c.create("Services", &c.services, min(c.services+batch, to.services), func(i int) error {
			_, err := api.Services(harness.Namespace).Create(ctx,
				ipService(appName(i), harness.TCP(80, 8080), harness.TCP(443, 8443)), metav1.CreateOptions{})
			return err
		})
		if err == nil {
			err = c.awaitServices(ctx)
		}
	}
	if err != nil {
		return err
	}
	return c.awaitTargets(ctx)
}

// create raises the count to the total, several objects at a time.
func (c *cluster) create(kind string, count *int, total int, one func(int) error) error {
	var next atomic.Int64
	next.Store(int64(*count))
	errs := make([]error, 8)
	var running sync.WaitGroup
	for worker := range errs {
		running.Go(func() {
			for errs[worker] == nil {
				i := int(next.Add(1)) - 1
				if i >= total {
					return
				}
				c.progress.set(sandboxPart, "creating %s, %d of %d", kind, i, total)
				errs[worker] = one(i)
			}
		})
	}
	running.Wait()
	*count = max(*count, total)
	return errors.Join(errs...)
}

func (c *cluster) retagOne(ctx context.Context) error {
	const patch = `{"metadata": {"annotations": ` +
		`{"service.beta.kubernetes.io/aws-load-balancer-additional-resource-tags": "team=a"}}}`
	_, err := c.Kube.Client.CoreV1().Services(harness.Namespace).Patch(ctx, appName(0), types.MergePatchType,
		[]byte(patch), metav1.PatchOptions{})
	if err != nil {
		return err
	}
	return poll(ctx, func(context.Context) (bool, error) {
		return slices.ContainsFunc(c.AWS.Snapshot().LoadBalancers, func(b awssim.LoadBalancer) bool {
			return b.Tags["team"] != ""
		}), nil
	})
}

func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, done)
}

func (c *cluster) awaitPods(ctx context.Context) error {
	c.progress.set(sandboxPart, "waiting for pods to run")
	return poll(ctx, func(ctx context.Context) (bool, error) {
		pending, err := c.Kube.Client.CoreV1().Pods(harness.Namespace).List(ctx, metav1.ListOptions{
			FieldSelector: "status.phase!=Running", Limit: 1,
		})
		return err == nil && len(pending.Items) == 0, err
	})
}

func (c *cluster) awaitServices(ctx context.Context) error {
	return poll(ctx, func(ctx context.Context) (bool, error) {
		list, err := c.Kube.Client.CoreV1().Services(harness.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		waiting := 0
		for _, service := range list.Items {
			if service.Spec.LoadBalancerClass != nil &&
				!meta.IsStatusConditionTrue(service.Status.Conditions, names.ReadyCondition) {
				waiting++
			}
		}
		c.progress.set(sandboxPart, "%d of %d Services are not Ready", waiting, c.services)
		return waiting == 0, nil
	})
}

// awaitTargets is needed because a Service can be Ready before Kubernetes has written its endpoints.
func (c *cluster) awaitTargets(ctx context.Context) error {
	return poll(ctx, func(context.Context) (bool, error) {
		targets := 0
		for _, group := range c.AWS.Snapshot().TargetGroups {
			targets += len(group.Targets)
		}
		c.progress.set(sandboxPart, "%d targets of %d", targets, 2*c.pods)
		return targets >= 2*c.pods, nil
	})
}
