package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"nlbsync.dev/nlbsync/cmd/forwarder/core"
	"nlbsync.dev/nlbsync/cmd/forwarder/memcluster"
	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/names"
)

// flakyFunctions refuse every fifth entry, and answer each other Service with Ready.
type flakyFunctions struct {
	t       *testing.T
	core    *core.Forwarder
	entries atomic.Int64
}

func (f *flakyFunctions) Publish(_ context.Context, envelopes []events.Envelope) []error {
	errs := make([]error, len(envelopes))
	for i, envelope := range envelopes {
		if f.entries.Add(1)%5 == 0 {
			errs[i] = errors.New("InternalFailure")
		} else if err := f.answer(envelope); err != nil {
			f.t.Error(err)
		}
	}
	return errs
}

func (f *flakyFunctions) answer(envelope events.Envelope) error {
	event, err := envelope.Decode()
	if err != nil {
		return err
	}
	switch payload := event.Payload.(type) {
	case *events.Service:
		event.Payload = &events.Status{Ref: payload.Ref, InputHash: payload.Hash, Ready: true, Reason: "Reconciled",
			Ingress: &events.Address{Hostname: "lb.example.com"}}
	case *events.Inventory:
		checked := &events.InventoryChecked{ResendNodes: true}
		for _, entry := range payload.Entries {
			checked.ResendServices, checked.ResendEndpoints =
				append(checked.ResendServices, entry.Key), append(checked.ResendEndpoints, entry.Key)
		}
		event.Payload = checked
	default:
		return nil
	}
	body, err := event.Marshal()
	if err != nil {
		return err
	}
	return f.core.Receive(body)
}

func editApp(cluster *memcluster.Cluster, name string, port int32) {
	labels := map[string]string{"app": name}
	cluster.PutService(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name,
			Annotations: map[string]string{"service.beta.kubernetes.io/aws-load-balancer-nlb-target-type": "ip"}},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new(names.Class), Selector: labels,
			Ports: []corev1.ServicePort{{Port: port}}},
	})
	cluster.PutPod(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint(name, "-", port), Labels: labels},
		Spec:       corev1.PodSpec{ReadinessGates: []corev1.PodReadinessGate{{ConditionType: names.ReadinessGate}}},
	})
	cluster.PutSlice(&discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name},
		},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{fmt.Sprint("10.0.0.", port)}}},
	})
}

// This runs every lane at once, which also gives the race detector something to see.
func TestConcurrentLanesConvergeThroughPartialFailures(t *testing.T) {
	const apps, edits = 20, 10
	cluster, queues, functions := memcluster.New(time.Now), newLanes(), &flakyFunctions{t: t}
	forwarder := core.New(core.Config{
		ClusterName: "prod", ClusterUID: "uid", Term: 1, InventoryInterval: 20 * time.Millisecond,
		Now: time.Now, NewID: func() string { return "id" },
	}, cluster, queues, functions)
	functions.core = forwarder
	defer cluster.Listen(forwarder)()
	forwarder.Start()
	var running, editing sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	running.Go(func() { queues.run(ctx, forwarder) })
	for app := range apps {
		editing.Go(func() {
			name := fmt.Sprint("app-", app)
			for port := range int32(edits) {
				editApp(cluster, name, port+1)
				if err := wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) {
					status := cluster.GetService(events.KeyOf("shop", name)).Status
					return meta.IsStatusConditionTrue(status.Conditions, names.ReadyCondition) &&
						len(status.LoadBalancer.Ingress) == 1 &&
						status.LoadBalancer.Ingress[0].Ports[0].Port == port+1, nil
				}); err != nil {
					t.Errorf("%s never showed port %d: %+v", name, port+1, forwarder.Stats())
					return
				}
			}
		})
	}
	editing.Wait()
}
