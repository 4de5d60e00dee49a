package memcluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/cmd/forwarder/core"
	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/convert"
)

// PutService works like `kubectl apply`: an existing Service keeps its UID,
// finalizers, deletion timestamp and status. A new one gets a UID if it has none.
func (c *Cluster) PutService(service *corev1.Service) {
	service = service.DeepCopy()
	c.change(func() notice {
		if old := c.services[events.KeyOf(service.Namespace, service.Name)].object; old != nil {
			service.UID, service.Finalizers, service.DeletionTimestamp, service.Status =
				old.UID, old.Finalizers, old.DeletionTimestamp, old.Status
		} else if service.UID == "" {
			service.UID = c.newUID()
		}
		return c.storeService(service)
	})
}

// EditService changes any part of a Service, and reports whether it exists. The edit must not call the cluster.
func (c *Cluster) EditService(key events.Key, edit func(*corev1.Service)) (found bool) {
	c.change(func() notice {
		service := c.services[key].object.DeepCopy()
		if found = service != nil; !found {
			return nil
		}
		edit(service)
		return c.storeService(service)
	})
	return found
}

// DeleteService marks a Service for deletion. It goes when it has no finalizers.
func (c *Cluster) DeleteService(key events.Key) {
	now := metav1.NewTime(c.now())
	c.EditService(key, func(service *corev1.Service) {
		service.DeletionTimestamp = cmp.Or(service.DeletionTimestamp, &now)
	})
}

// GetService returns nil for a Service that does not exist.
func (c *Cluster) GetService(key events.Key) *corev1.Service {
	return read(c, func() *corev1.Service { return c.services[key].object.DeepCopy() })
}

func (c *Cluster) storeService(service *corev1.Service) notice {
	key := events.KeyOf(service.Namespace, service.Name)
	service.ResourceVersion = c.nextRevision()
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
	if service.DeletionTimestamp != nil && len(service.Finalizers) == 0 {
		delete(c.services, key)
	} else {
		c.services[key] = stored[corev1.Service, corev1.Service]{service, convert.TrimService(service)}
	}
	return func(listener core.Listener) { listener.ServiceChanged(key) }
}

// PutPod creates or replaces a pod. One with no UID keeps that of the pod it
// replaces, or gets a new one. Gate conditions that it does not list are kept too.
func (c *Cluster) PutPod(pod *corev1.Pod) {
	pod = pod.DeepCopy()
	key := events.KeyOf(pod.Namespace, pod.Name)
	c.change(func() notice {
		if old := c.pods[key].object; old != nil && (pod.UID == "" || pod.UID == old.UID) {
			pod.UID = old.UID
			for _, gate := range old.Spec.ReadinessGates {
				if at := conditionIndex(old, gate.ConditionType); at >= 0 && conditionIndex(pod, gate.ConditionType) < 0 {
					pod.Status.Conditions = append(pod.Status.Conditions, old.Status.Conditions[at])
				}
			}
		} else if pod.UID == "" {
			pod.UID = c.newUID()
		}
		return c.storePod(key, pod)
	})
}

func conditionIndex(pod *corev1.Pod, kind corev1.PodConditionType) int {
	return slices.IndexFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == kind
	})
}

// EditPod changes any part of a pod, and reports whether it exists. The edit must not call the cluster.
func (c *Cluster) EditPod(key events.Key, edit func(*corev1.Pod)) (found bool) {
	c.change(func() notice {
		pod := c.pods[key].object.DeepCopy()
		if found = pod != nil; !found {
			return nil
		}
		edit(pod)
		return c.storePod(key, pod)
	})
	return found
}

// DeletePod removes a pod at once. To make it terminate, set its deletion timestamp.
func (c *Cluster) DeletePod(key events.Key) {
	c.change(func() notice { return c.storePod(key, nil) })
}

// GetPod returns nil for a pod that does not exist.
func (c *Cluster) GetPod(key events.Key) *corev1.Pod {
	return read(c, func() *corev1.Pod { return c.pods[key].object.DeepCopy() })
}

func (c *Cluster) storePod(key events.Key, pod *corev1.Pod) notice {
	namespace, _ := key.Split()
	var after *core.Pod
	before := c.pods[key].trimmed
	if before != nil {
		delete(c.pods, key)
		for _, address := range before.Addresses {
			unlist(c.podsAt, events.KeyOf(namespace, address), before)
		}
	}
	if pod != nil {
		pod.ResourceVersion = c.nextRevision()
		after = core.PodOf(pod)
		c.pods[key] = stored[corev1.Pod, core.Pod]{pod, after}
		for _, address := range after.Addresses {
			at := events.KeyOf(namespace, address)
			c.podsAt[at] = append(c.podsAt[at], after)
		}
	}
	if before == after {
		return nil
	}
	return func(listener core.Listener) { listener.PodChanged(before, after) }
}

func unlist[T comparable](index map[events.Key][]T, key events.Key, item T) {
	if index[key] = without(index[key], item); len(index[key]) == 0 {
		delete(index, key)
	}
}

// PutSlice creates or replaces an EndpointSlice, whose kubernetes.io/service-name label names its Service.
func (c *Cluster) PutSlice(slice *discoveryv1.EndpointSlice) {
	c.storeSlice(events.KeyOf(slice.Namespace, slice.Name), core.SliceOf(slice))
}

// DeleteSlice removes the EndpointSlice "namespace/name".
func (c *Cluster) DeleteSlice(key events.Key) { c.storeSlice(key, nil) }

func (c *Cluster) storeSlice(key events.Key, after *core.Slice) {
	c.change(func() notice {
		var services []events.Key
		if before := c.slices[key]; before != nil {
			delete(c.slices, key)
			unlist(c.slicesOf, before.Service, before)
			services = append(services, before.Service)
		}
		if after != nil {
			c.slices[key] = after
			c.slicesOf[after.Service] = append(c.slicesOf[after.Service], after)
			services = append(services, after.Service)
		}
		return func(listener core.Listener) {
			for _, service := range slices.Compact(services) {
				listener.SlicesChanged(service)
			}
		}
	})
}

// PutNode creates or replaces a node.
func (c *Cluster) PutNode(node *corev1.Node) {
	c.storeNode(node.Name, core.NodeOf(node.DeepCopy()))
}

// DeleteNode removes a node, but not its pods.
func (c *Cluster) DeleteNode(name string) { c.storeNode(name, nil) }

func (c *Cluster) storeNode(name string, after *core.Node) {
	c.change(func() notice {
		before := c.nodes[name]
		delete(c.nodes, name)
		if after != nil {
			c.nodes[name] = after
		}
		return func(listener core.Listener) { listener.NodeChanged(before, after) }
	})
}
