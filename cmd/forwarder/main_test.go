package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/convert"
	"nlbsync.dev/nlbsync/shared/names"
)

const distinctWarnings = 30

func TestLinksNoLoadBalancerOrEC2Client(t *testing.T) {
	for _, dependency := range strings.Fields(string(must(exec.Command("go", "list", "-deps", ".").Output()))) {
		if strings.Contains(dependency, "service/ec2") || strings.Contains(dependency, "elasticloadbalancing") ||
			strings.Contains(dependency, "sandbox") {
			t.Errorf("the forwarder links %s", dependency)
		}
	}
}

// TestLifeOfAService follows one Service through two leaders. Each step builds on the last.
func TestLifeOfAService(t *testing.T) {
	r := newRig(t, true)
	r.createNode("a")
	// A Lease this long can only change hands in time by being released.
	first := r.start("--lease-duration=300s")
	service, status := r.provision()
	r.gatePod(service, status)
	r.leaveMalformedMessage()
	for _, want := range []string{
		"nlbsync_forwarder_leader 1", "nlbsync_forwarder_services 1", `events_total{result="ok",type="ServiceChanged"} 1`,
	} {
		if !strings.Contains(first.get("/metrics"), want) {
			t.Errorf("/metrics lacks %s", want)
		}
	}
	if log := string(must(os.ReadFile(first.log))); !strings.Contains(log, `"changeID":"`+service.ChangeID) ||
		strings.Contains(log, "forbidden") {
		t.Error("the log must carry the change ID and no refusal by RBAC")
	}

	second := r.start("--lease-duration=6s")
	if first.get("/healthz") != "ok\n" || !strings.Contains(second.get("/metrics"), "nlbsync_forwarder_leader 0") {
		t.Error("want a healthy leader and a standby")
	}
	first.Stop(time.Minute)
	r.checkSuccession(service, status)
	r.deleteService()
	r.depose(second)

	r.mu.Lock()
	defer r.mu.Unlock()
	if got := slices.Sorted(maps.Keys(r.actions)); !slices.Equal(got,
		[]string{"events:PutEvents", "sqs:DeleteMessageBatch", "sqs:ReceiveMessage"}) {
		t.Errorf("called %v", got)
	}
}

func (r *rig) web() *corev1.Service {
	return must(r.Client.CoreV1().Services("default").Get(r.t.Context(), "web", get))
}

func (r *rig) eventsWithReason(reason string) []corev1.Event {
	return must(r.Client.CoreV1().Events("default").List(r.t.Context(),
		metav1.ListOptions{FieldSelector: "involvedObject.name=web,reason=" + reason})).Items
}

func (r *rig) provision() (arrival, events.Status) {
	must(r.Client.CoreV1().Services("default").Create(r.t.Context(), loadBalancer("web"), create))
	service, sent := awaitEvent(r, func(*events.Service) bool { return true })
	if web := r.web(); !slices.Contains(web.Finalizers, names.Finalizer) ||
		!meta.IsStatusConditionFalse(web.Status.Conditions, "Ready") {
		r.t.Errorf("published before the finalizer and condition were on: %+v", web)
	}
	must(r.Client.CoreV1().Services("default").Patch(r.t.Context(), "web", types.StrategicMergePatchType,
		[]byte(`{"status":{"conditions":[
		{"type":"Theirs","status":"True","reason":"Fine","message":"","lastTransitionTime":"2030-01-01T00:00:00Z"}]}}`),
		metav1.PatchOptions{}, "status"))

	status := events.Status{Ref: service.Ref, InputHash: service.Hash, Ready: true, Reason: "Reconciled",
		Ingress:      &events.Address{Hostname: "Web.elb.example.com"},
		OneOffEvents: []events.OneOffEvent{{Notice: events.Notice{Reason: "Repaired", Message: "100% done"}, At: time.Now()}}}
	warned := status
	for i := range distinctWarnings {
		warned.Warnings = append(warned.Warnings, events.Notice{Reason: "UnknownAnnotation", Message: fmt.Sprint("key ", i)})
	}
	r.reply(sent, warned)
	r.await("every warning is an Event of its own", func() bool {
		return len(r.eventsWithReason("UnknownAnnotation")) == distinctWarnings
	})
	shown := r.web().Status
	if !meta.IsStatusConditionTrue(shown.Conditions, "Ready") || !meta.IsStatusConditionTrue(shown.Conditions, "Theirs") ||
		shown.LoadBalancer.Ingress[0].Hostname != "web.elb.example.com" {
		r.t.Errorf("status is %+v", shown)
	}
	return sent, status
}

func (r *rig) gatePod(service arrival, status events.Status) {
	pod := r.runPod("web", "a", "10.0.0.1", corev1.ConditionFalse).TargetRef
	awaitGate := func(want corev1.ConditionStatus, mention string) {
		r.await("the gate is "+string(want), func() bool {
			conditions := must(r.Client.CoreV1().Pods("default").Get(r.t.Context(), pod.Name, get)).Status.Conditions
			return len(conditions) == 2 && slices.ContainsFunc(conditions, func(c corev1.PodCondition) bool {
				return c.Type == names.ReadinessGate && c.Status == want && strings.Contains(c.Message, mention)
			})
		})
	}
	awaitEvent(r, func(e *events.Endpoints) bool {
		sets := e.Backends[0].Sets
		return len(sets) == 1 && sets[0].Endpoints[0] == events.Endpoint{
			Address: "10.0.0.1", Zone: "us-east-1a", Instance: "i-0a", GatedPod: string(pod.UID),
		}
	})
	awaitGate(corev1.ConditionFalse, "default/web")

	r.runPod("other", "a", "10.0.0.2", corev1.ConditionTrue)
	status.ClearedPods = []string{string(pod.UID)}
	r.reply(service, status)
	awaitGate(corev1.ConditionTrue, "")
	if err := r.Client.CoreV1().Pods("default").Delete(r.t.Context(), pod.Name, metav1.DeleteOptions{}); err != nil {
		r.t.Fatal(err)
	}
	awaitEvent(r, func(e *events.Endpoints) bool { return slices.Contains(e.Backends[0].Gone, "10.0.0.1") })
	status.Needs.Addresses = []string{"10.0.0.2"}
	r.reply(service, status)
	awaitEvent(r, func(e *events.Endpoints) bool { return slices.Contains(e.Backends[0].Lingering, "10.0.0.2") })
}

func (r *rig) leaveMalformedMessage() {
	must(r.sim.SQS("user", nil).SendMessage(r.t.Context(), &sqs.SendMessageInput{
		QueueUrl: &r.stack.StatusQueueURL, MessageBody: new("junk"),
	}))
	r.await("only the malformed message is left", func() bool {
		left := r.sim.Messages(r.stack.StatusQueueURL)
		return len(left) == 1 && left[0].Body == "junk" && left[0].Receives > 0
	})
}

func (r *rig) checkSuccession(service arrival, status events.Status) {
	var inventory arrival
	r.await("the new leader's inventory lists the Service", func() bool {
		var listed *events.Inventory
		listed, inventory = awaitEvent(r, func(*events.Inventory) bool { return true })
		return inventory.Version.Term > service.Version.Term && len(listed.Entries) == 1 &&
			listed.Entries[0].Hash == status.InputHash
	})
	lease := must(r.Client.CoordinationV1().Leases(leaseNamespace).Get(r.t.Context(), convert.LeaseName, get))
	want := map[string]string{"nlbsync.dev/term": strconv.FormatInt(inventory.Version.Term, 10),
		"nlbsync.dev/cluster": "prod", "nlbsync.dev/region": "us-east-1", "nlbsync.dev/take-over": "false"}
	if !maps.Equal(want, lease.Annotations) || lease.Labels["app.kubernetes.io/name"] != "nlbsync" {
		r.t.Errorf("the Lease has %v and %v", lease.Annotations, lease.Labels)
	}
	status.OneOffEvents = append(status.OneOffEvents, events.OneOffEvent{
		Notice: events.Notice{Reason: "Later"}, At: time.Now(),
	})
	r.reply(inventory, status)
	r.await("the new happening shows", func() bool { return len(r.eventsWithReason("Later")) == 1 })
	if repaired := r.eventsWithReason("Repaired"); len(repaired) != 1 || repaired[0].Count != 1 ||
		repaired[0].Message != "100% done" {
		r.t.Errorf("want the old happening once, got %+v", repaired)
	}
}

func (r *rig) deleteService() {
	must(r.Kubectl(r.t.Context(), "", "delete", "service", "web", "--wait=false"))
	deletion, sent := awaitEvent(r, func(*events.Deletion) bool { return true })
	r.reply(sent, events.Status{
		Ref: deletion.Ref, InputHash: deletion.Hash, Reason: "Deleting", Ingress: &events.Address{}, Released: true,
	})
	r.await("the Service is gone", func() bool {
		_, err := r.Client.CoreV1().Services("default").Get(r.t.Context(), "web", get)
		return apierrors.IsNotFound(err)
	})
}

func (r *rig) depose(leader replica) {
	must(r.Client.CoordinationV1().Leases(leaseNamespace).Patch(r.t.Context(), convert.LeaseName, types.MergePatchType,
		[]byte(`{"spec":{"holderIdentity":"another","leaseDurationSeconds":300}}`), metav1.PatchOptions{}))
	select {
	case <-leader.Done():
	case <-time.After(time.Minute):
		r.t.Fatal("the deposed leader still runs")
	}
	if !strings.Contains(string(must(os.ReadFile(leader.log))), `"error":"lost the Lease"`) {
		r.t.Error("the log does not say why it exited")
	}
}
