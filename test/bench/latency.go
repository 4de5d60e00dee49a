package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/sandbox/msgsim"
	"nlbsync.dev/nlbsync/sandbox/proc"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/topology"
	"nlbsync.dev/nlbsync/test/harness"
	"nlbsync.dev/nlbsync/test/scale"
)

const latencySamples = 200

// probe is a Service without a selector, whose one slice the benchmark writes itself.
type probe struct {
	instance string
	slice    *discoveryv1.EndpointSlice
	// awaited is the newest address, and arrived hears when RegisterTargets names it.
	awaited atomic.Value
	arrived chan time.Time
}

// latencies times changes of an EndpointSlice: from sending the write, and from the API server's reply to it.
func (c *cluster) latencies(ctx context.Context) (whole, ours scale.Latencies, err error) {
	p, err := c.newProbe(ctx)
	if err != nil {
		return nil, nil, err
	}
	c.SetInterceptor(p.intercept)
	defer c.SetInterceptor(nil)
	// The first few fill the group, and wait for the load balancer to be made.
	const warmUp = 3
	for i := range warmUp + latencySamples {
		c.progress.set(sandboxPart, "timing endpoint changes, %d of %d", max(i-warmUp, 0), latencySamples)
		address, err := c.AWS.AssignPodAddress(p.instance, false)
		if err == nil {
			err = c.awaitQuietTargets(ctx)
		}
		if err != nil {
			return nil, nil, err
		}
		p.awaited.Store(address)
		kept := p.slice.Endpoints[:min(i, warmUp)]
		p.slice.Endpoints = append(kept, discoveryv1.Endpoint{Addresses: []string{address}})
		sent := time.Now()
		if p.slice, err = c.Kube.Client.DiscoveryV1().EndpointSlices(harness.Namespace).Update(ctx, p.slice,
			metav1.UpdateOptions{}); err != nil {
			return nil, nil, err
		}
		replied := time.Now()
		select {
		case at := <-p.arrived:
			whole, ours = append(whole, at.Sub(sent)), append(ours, at.Sub(replied))
		case <-ctx.Done():
			return nil, nil, fmt.Errorf("%s was not registered: %w", address, context.Cause(ctx))
		}
	}
	return whole[warmUp:], ours[warmUp:], nil
}

// awaitQuietTargets leaves out the other queues: in a large cluster, cleanup's is seldom empty.
func (c *cluster) awaitQuietTargets(ctx context.Context) error {
	return proc.Await(ctx, func() error {
		messages := c.Messaging.Messages(c.Stack.QueueURLPrefix + string(topology.Targets))
		if slices.ContainsFunc(messages, func(m msgsim.Message) bool { return m.State != msgsim.Delayed }) {
			return errors.New("the targets function is still busy")
		}
		return nil
	})
}

func (c *cluster) newProbe(ctx context.Context) (*probe, error) {
	port := harness.TCP(80, 8080)
	service := ipService(fmt.Sprint("probe-", c.services), port)
	service.Spec.Selector = nil
	if _, err := c.Kube.Client.CoreV1().Services(harness.Namespace).Create(ctx, service,
		metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	slice, err := c.Kube.Client.DiscoveryV1().EndpointSlices(harness.Namespace).Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Name: service.Name, Labels: map[string]string{discoveryv1.LabelServiceName: service.Name},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{
			{Name: &port.Name, Port: &port.TargetPort.IntVal, Protocol: new(corev1.ProtocolTCP)},
		},
	}, metav1.CreateOptions{})
	instance := c.AWS.LaunchInstance(c.Network.Zones[0].PrivateSubnet, c.Network.NodeSecurityGroup)
	return &probe{instance: instance.ID, slice: slice, arrived: make(chan time.Time, 1)}, err
}

func (p *probe) intercept(_ context.Context, call simcall.Call, perform func() error) error {
	if input, ok := call.Input.(*elb.RegisterTargetsInput); ok {
		// The swap lets each address arrive once.
		if slices.ContainsFunc(input.Targets, func(t types.TargetDescription) bool {
			return p.awaited.CompareAndSwap(*t.Id, "")
		}) {
			p.arrived <- time.Now()
		}
	}
	return perform()
}
