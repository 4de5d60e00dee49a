package adopt

import (
	"context"
	"errors"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nlbsync.dev/nlbsync/cmd/nlbsync/adopt"
	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/sandbox/simcall"
)

// cluster implements adopt.Cluster on the World's, with each request passing the operator's interceptor.
type cluster struct{ *stage }

func (c cluster) request(action string, write bool, perform func()) error {
	return c.intercept(ctx, simcall.Call{Service: "kubernetes", Action: action, Write: write}, func() error {
		perform()
		return nil
	})
}

func (c cluster) Service(_ context.Context, key events.Key) (service *corev1.Service, err error) {
	err = c.request("GetService", false, func() { service = c.Kube.GetService(key) })
	return service, err
}

func (c cluster) Services(context.Context) (services []corev1.Service, err error) {
	err = c.request("ListServices", false, func() {
		for _, key := range c.Kube.Services() {
			services = append(services, *c.Kube.GetService(key))
		}
	})
	return services, err
}

func (c cluster) edit(action string, seen *corev1.Service, edit func(*corev1.Service)) error {
	var conflict error
	err := c.request(action, true, func() {
		key := events.KeyOf(seen.Namespace, seen.Name)
		if live := c.Kube.GetService(key); live == nil || live.ResourceVersion != seen.ResourceVersion {
			conflict = apierrors.NewConflict(corev1.Resource("services"), seen.Name, errors.New("modified"))
			return
		}
		c.Kube.EditService(key, edit)
		if live := c.Kube.GetService(key); live != nil {
			seen.ResourceVersion = live.ResourceVersion
			c.Apply(live) // so that the World's checks know the new annotations
			seen.ResourceVersion = c.Kube.GetService(key).ResourceVersion
		}
	})
	return errors.Join(err, conflict)
}

func (c cluster) Update(_ context.Context, service *corev1.Service) error {
	written := service.DeepCopy()
	return c.edit("UpdateService", service, func(live *corev1.Service) {
		live.Finalizers, live.Annotations = written.Finalizers, written.Annotations
	})
}

func (c cluster) UpdateStatus(_ context.Context, service *corev1.Service) error {
	written := service.DeepCopy()
	return c.edit("UpdateStatus", service, func(live *corev1.Service) {
		live.Status.Conditions = written.Status.Conditions
	})
}

func (c cluster) Pods(_ context.Context, namespace string, _ map[string]string) ([]corev1.Pod, error) {
	if namespace == "" {
		return c.controllerPods, nil
	}
	return nil, nil
}

func (c cluster) Leases(_ context.Context, name string) ([]coordinationv1.Lease, error) {
	if lease := c.leases[name]; lease != nil {
		return []coordinationv1.Lease{lease()}, nil
	}
	return nil, nil
}

func (c cluster) Bindings(context.Context) (bindings []adopt.Binding, err error) {
	err = c.request("ListBindings", false, func() { bindings = slices.Clone(c.bindings) })
	return bindings, err
}

func (c cluster) RemoveBinding(_ context.Context, binding adopt.Binding, dryRun bool) error {
	return c.request("RemoveBinding", !dryRun, func() {
		c.bindings = slices.DeleteFunc(c.bindings, func(b adopt.Binding) bool { return b == binding && !dryRun })
	})
}
