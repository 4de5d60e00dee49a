package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/proc"
)

const (
	fleetSize     = 100
	manyEndpoints = 5000
)

func (u *user) callLog() (calls []awssim.LoggedCall) {
	u.t.Helper()
	response, err := http.Get(u.Endpoint + "/_sandbox/calls")
	u.check(err)
	defer response.Body.Close()
	u.check(json.NewDecoder(response.Body).Decode(&calls))
	return calls
}

// costs checks the ELBv2 and EC2 calls from a settled stack to the end of a change, and returns the bytes read.
func (u *user) costs(work string, maxReads, maxWrites int, change func()) (bytes int) {
	u.t.Helper()
	before := len(u.callLog())
	change()
	u.settle()
	var reads, writes []string
	for _, call := range u.callLog()[before:] {
		if isRead(call) {
			reads, bytes = append(reads, call.Caller+":"+call.Action), bytes+call.Bytes
		} else {
			writes = append(writes, call.Caller+":"+call.Action)
		}
	}
	u.t.Logf("%s: %d reads of %d bytes, %d writes", work, len(reads), bytes, len(writes))
	if len(reads) > maxReads || len(writes) > maxWrites {
		u.t.Errorf("%s may take %d reads and %d writes, and took\n%d: %s\n%d: %s", work, maxReads, maxWrites, len(reads),
			reads, len(writes), writes)
	}
	return bytes
}

func (u *user) costOfCreating(service string, pods []string) (bytes int) {
	u.t.Helper()
	return u.costs("create "+service, 12, 9, func() {
		u.apply(sharingWebPods(service))
		u.awaitServing(service, webRoutes(pods))
	})
}

func sharingWebPods(name string) *corev1.Service {
	service := balanced(name, ipTargets, private)
	service.Spec.Selector["app"] = "web"
	return service
}

func TestCallBudgets(t *testing.T) {
	u := quiet.enter(t)
	u.apply(balanced("first", ipTargets, private), app("first", 3), app("web", 3))
	pods := u.pods("web", 3)
	u.awaitServing("first", webRoutes(u.pods("first", 3)))
	u.settle()

	beside1 := u.costOfCreating("web", pods)
	published := len(u.changeIDs("ServiceChanged", "web"))
	u.costs("edit an unrelated annotation", 0, 0, func() { u.annotate("web", "example.com/owner=someone") })
	u.check(same("events after an unrelated edit", len(u.changeIDs("ServiceChanged", "web")), published))
	u.costs("add one tag", 2, 6, func() {
		u.annotate("web", tagsKey+"=team=a")
		u.awaitTags("web", map[string]string{"team": "a"})
	})
	u.costs("add one pod", 3, 2, func() { u.awaitServing("web", webRoutes(u.scale("web", 4))) })

	pods = u.scale("web", 3)
	u.growFleet()
	if beside100 := u.costOfCreating("www", pods); beside100 > beside1*11/10 {
		t.Errorf("a create reads %d bytes beside one Service, and %d beside %d", beside1, beside100, fleetSize)
	}
	u.costs("restart the forwarder, then fail over", 0, 0, func() {
		for _, end := range []func(*proc.Process){func(p *proc.Process) { p.Stop(patience) }, (*proc.Process).Kill} {
			leader, err := u.ForwarderLeader(u.bounded())
			u.check(err)
			end(leader)
			u.ok(u.ForwarderLeader(u.bounded()))
			u.check(u.WaitInventory(u.bounded()))
		}
	})
	u.check(u.allReady(fleetSize + 1))
}

func (u *user) growFleet() {
	for i := 2; i < fleetSize; i++ {
		u.ok(u.Kube.Client.CoreV1().Services(u.namespace).Create(ctx, sharingWebPods(fmt.Sprint("fleet-", i)),
			metav1.CreateOptions{}))
	}
	u.eventually(func() error { return errors.Join(u.WaitIdle(u.bounded()), u.allReady(fleetSize)) })
	u.settle()
}

func (u *user) allReady(services int) error {
	list, err := u.Kube.Client.CoreV1().Services(u.namespace).List(ctx, metav1.ListOptions{})
	u.check(err, same("Services", len(list.Items), services))
	for _, service := range list.Items {
		if err := isReady(&service); err != nil {
			return err
		}
	}
	return nil
}

func TestThousandsOfEndpointsTravelWhole(t *testing.T) {
	u := quiet.enter(t)
	service := balanced("web", ipTargets)
	service.Spec.Selector, service.Spec.Ports = nil, []corev1.ServicePort{tcp(80)}
	u.apply(service)
	const perSlice = 1000
	var addresses []string
	for i := range manyEndpoints / perSlice {
		addresses = append(addresses, u.createSlice(fmt.Sprint("web-", i), perSlice)...)
	}
	awaitTargets := func(addresses []string) {
		t.Helper()
		want := strings.Join(at(podPort, addresses), "\n")
		u.eventually(func() error {
			if got := u.inAWS("web").registered(); strings.Join(got, "\n") != want {
				return fmt.Errorf("the %d targets are not the %d endpoints", len(got), len(addresses))
			}
			return isReady(u.service("web"))
		})
	}
	awaitTargets(addresses)
	u.kubectl("delete", "endpointslice", "web-0")
	awaitTargets(addresses[perSlice:])
}

// createSlice gives the Service "web" ready endpoints that have addresses on the nodes, but no pods.
func (u *user) createSlice(name string, size int) (addresses []string) {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{
			{Name: new(tcp(80).Name), Port: new(int32(podPort))},
		},
	}
	instances := u.instances()
	for i := range size {
		address, err := u.AWS.AssignPodAddress(instances[i%len(instances)], false)
		u.check(err)
		u.t.Cleanup(func() { u.AWS.ReleasePodAddress(address) })
		addresses, slice.Endpoints =
			append(addresses, address), append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}})
	}
	u.ok(u.Kube.Client.DiscoveryV1().EndpointSlices(u.namespace).Create(ctx, slice, metav1.CreateOptions{}))
	return addresses
}
