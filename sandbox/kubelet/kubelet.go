// Package kubelet stands in for the scheduler, the kubelets and kube-proxy of a
// whole cluster. No container runs: pods get addresses and statuses, and answer
// the simulated load balancers' health checks.
package kubelet

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coreinformers "k8s.io/client-go/informers/core/v1"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Pod annotations that, set to "false", make a pod misbehave.
const (
	ReadyAnnotation   = "sandbox.nlbsync.dev/ready"
	HealthyAnnotation = "sandbox.nlbsync.dev/healthy"
)

const (
	workers = 8
	// Each informer has one index, by what the kubelet looks its objects up by.
	lookup = "lookup"
)

// Network hands out pod addresses, as the CNI plugin does.
type Network interface {
	// Attach returns a pod's addresses, IPv4 first. instance is empty for a node that is not one.
	Attach(instance, zone string) ([]string, error)
	Detach(addresses []string)
}

// Kubelet runs every pod of one cluster.
type Kubelet struct {
	client                        kubernetes.Interface
	network                       Network
	log                           *slog.Logger
	pods, nodes, services, slices cache.SharedIndexInformer
	queue                         workqueue.TypedRateLimitingInterface[task]
	turn                          atomic.Uint64
	cancel                        context.CancelFunc
	goroutines                    sync.WaitGroup

	// mu is never held during a call to the network, whose lock health checks hold.
	mu        sync.RWMutex
	running   map[string]*runningPod
	byAddress map[string]*runningPod
}

// task names a node, or a pod by namespace/name.
type task struct{ node, pod string }

func indexBy[T any](keys func(T) []string) cache.Indexers {
	return cache.Indexers{lookup: func(object any) ([]string, error) { return keys(object.(T)), nil }}
}

func find[T any](informer cache.SharedIndexInformer, key string) (found []T) {
	objects, _ := informer.GetIndexer().ByIndex(lookup, key) // The index exists.
	for _, object := range objects {
		found = append(found, object.(T))
	}
	return found
}

func get[T any](informer cache.SharedIndexInformer, key string) *T {
	object, _, _ := informer.GetStore().GetByKey(key)
	typed, _ := object.(*T)
	return typed
}

// Start returns once the kubelet knows the cluster. ctx bounds only the start.
func Start(ctx context.Context, client kubernetes.Interface, network Network, log *slog.Logger) (*Kubelet, error) {
	k := &Kubelet{
		client: client, network: network, log: log, running: map[string]*runningPod{}, byAddress: map[string]*runningPod{},
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[task](10*time.Millisecond, 2*time.Second)),
		pods: coreinformers.NewPodInformer(client, "", 0, indexBy(func(pod *corev1.Pod) []string {
			return []string{pod.Spec.NodeName}
		})),
		nodes: coreinformers.NewNodeInformer(client, 0, indexBy(func(node *corev1.Node) []string {
			return []string{Instance(node)}
		})),
		services: coreinformers.NewServiceInformer(client, "", 0, indexBy(serviceLookups)),
		slices: discoveryinformers.NewEndpointSliceInformer(client, "", 0,
			indexBy(func(slice *discoveryv1.EndpointSlice) []string {
				return []string{slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]}
			})),
	}
	_, podErr := k.pods.AddEventHandler(onChange(func(key string) { k.queue.Add(task{pod: key}) }))
	_, nodeErr := k.nodes.AddEventHandler(onChange(func(key string) { k.queue.Add(task{node: key}) }))
	if err := errors.Join(podErr, nodeErr); err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	k.cancel = cancel
	var synced []cache.InformerSynced
	for _, informer := range []cache.SharedIndexInformer{k.pods, k.nodes, k.services, k.slices} {
		k.goroutines.Go(func() { informer.RunWithContext(life) })
		synced = append(synced, informer.HasSynced)
	}
	if !cache.WaitForCacheSync(ctx.Done(), synced...) {
		k.Stop()
		return nil, ctx.Err()
	}
	for range workers {
		k.goroutines.Go(func() { k.work(life) })
	}
	return k, nil
}

// Stop ends every pod and frees its addresses.
func (k *Kubelet) Stop() {
	k.cancel()
	k.queue.ShutDown()
	k.goroutines.Wait()
	for key := range k.running {
		k.release(key)
	}
}

func onChange(enqueue func(key string)) cache.ResourceEventHandler {
	handle := func(object any) {
		if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object); err == nil {
			enqueue(key)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) }, DeleteFunc: handle,
	}
}

func (k *Kubelet) work(ctx context.Context) {
	for {
		next, stopped := k.queue.Get()
		if stopped {
			return
		}
		var err error
		if next.node != "" {
			err = k.syncNode(ctx, next.node)
		} else {
			err = k.syncPod(ctx, next.pod)
		}
		// After a conflict or a deletion, the watch brings the object back here.
		if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil {
			k.queue.Forget(next)
		} else {
			k.log.Warn("retrying", "node", next.node, "pod", next.pod, "error", err)
			k.queue.AddRateLimited(next)
		}
		k.queue.Done(next)
	}
}

// Instance returns the EC2 instance that a node's providerID names, or "".
func Instance(node *corev1.Node) string {
	id := node.Spec.ProviderID[strings.LastIndex(node.Spec.ProviderID, "/")+1:]
	if !strings.HasPrefix(id, "i-") {
		return ""
	}
	return id
}

// serviceLookups finds a Service by its node ports and by its target ports.
func serviceLookups(service *corev1.Service) []string {
	keys := []string{strconv.Itoa(int(service.Spec.HealthCheckNodePort))}
	for _, port := range service.Spec.Ports {
		keys = append(keys, strconv.Itoa(int(port.NodePort)),
			targetKey(service.Namespace, port.Protocol, port.TargetPort.IntVal))
	}
	return keys
}

func targetKey(namespace string, protocol corev1.Protocol, port int32) string {
	return namespace + "/" + string(protocol) + "/" + strconv.Itoa(int(port))
}
