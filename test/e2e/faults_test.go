package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	bustypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/topology"
)

// interrupt starts a change, and runs fault when the change's first such write has landed but its caller does not
// know yet.
func (u *user) interrupt(action string, change func(), fault func() error) {
	u.t.Helper()
	var once sync.Once
	outcome := make(chan error, 1)
	defer u.stage.afterEachWrite(func(call simcall.Call) {
		if input, _ := json.Marshal(call.Input); call.Action == action && strings.Contains(string(input), u.namespace) {
			once.Do(func() { outcome <- fault() })
		}
	})()
	change()
	select {
	case err := <-outcome:
		u.check(err)
	case <-u.bounded().Done():
		u.t.Fatalf("the change led to no %s", action)
	}
}

func (u *user) killDuring(function topology.Name, action string, change func()) {
	u.t.Helper()
	u.interrupt(action, change, func() error {
		if u.KillFunction(function) == 0 {
			return fmt.Errorf("%s was not running", function)
		}
		return nil
	})
}

// moveTargetPort starts the replacement of both target groups of serveWeb's Service.
func (u *user) moveTargetPort(port int32) {
	u.t.Helper()
	service := balanced("web", ipTargets)
	for i := range service.Spec.Ports {
		service.Spec.Ports[i].TargetPort = intstr.FromInt32(port)
	}
	u.apply(service)
}

func TestFunctionKilledMidChange(t *testing.T) {
	scenario(t)
	for action, function := range map[string]topology.Name{
		"ModifyListener": topology.LoadBalancer, "RegisterTargets": topology.Targets,
	} {
		t.Run(string(function), func(t *testing.T) {
			u := busy.enter(t)
			created, pods := u.serveWeb()
			verdict := u.guardTraffic(created.nlb())
			u.killDuring(function, action, func() { u.moveTargetPort(9090) })
			moved := u.awaitServing("web", routes{"tcp/80": at(9090, pods), "tcp/443": at(9090, pods)})
			u.check(verdict(), same("NLB", moved.nlb().ARN, created.nlb().ARN))
		})
	}
}

func TestLeaderKilledMidChange(t *testing.T) {
	u := quiet.enter(t)
	created, _ := u.serveWeb()
	verdict := u.guardTraffic(created.nlb())
	deadline := u.bounded()
	u.interrupt("CreateTargetGroup", func() { u.moveTargetPort(9090) }, func() error {
		return u.KillForwarderLeader(deadline)
	})
	// Nobody leads now, so only the successor can report this.
	pods := u.scale("web", 3)
	u.awaitServing("web", routes{"tcp/80": at(9090, pods), "tcp/443": at(9090, pods)})
	u.check(verdict())
}

func TestForwarderCutOffFromAWS(t *testing.T) {
	u := quiet.enter(t)
	u.apply(balanced("old", ipTargets))
	created, _ := u.serveWeb()
	u.awaitServing("old", nil)
	u.check(u.WaitIdle(u.bounded()))
	before := u.writes()

	u.CutOffForwarder()
	t.Cleanup(u.RestoreForwarder)
	u.annotate("web", tagsKey+"=team=a")
	pods := u.scale("web", 3)
	u.kubectl("delete", "service", "old", "--wait=false")
	u.apply(balanced("new", ipTargets))
	u.awaitRefusal("new", "Reconciling")
	// Silence is no evidence, however many sweeps hear it.
	u.sweepFor(u.Config.Cleanup.Grace.Std() * 3 / 2)
	u.check(
		same("writes during the cut", u.writes(), before), same("hostname", hostname(u.service("web")),
			created.nlb().DNSName),
		same("finalizers", u.service("old").Finalizers, []string{names.Finalizer}),
	)

	u.RestoreForwarder()
	u.awaitServing("web", webRoutes(pods))
	u.awaitTags("web", map[string]string{"team": "a"})
	u.awaitServing("new", nil)
	u.kubectl("wait", "--for=delete", "service/old", "--timeout="+patience.String())
	u.check(same("resources of the deleted Service", u.inAWS("old").names(), nil))
}

// poison marks the events that a test sent in order to see them in a dead-letter queue.
const poison = "poison-"

func TestBadEventsAreDeadLetteredAndHoldUpNothing(t *testing.T) {
	u := busy.enter(t)
	mark := poison + u.namespace
	header := fmt.Sprintf(`"cluster": %q, "clusterUID": "x", "changeID": %q`, u.Config.Cluster, mark)
	var entries []bustypes.PutEventsRequestEntry
	for _, kind := range []events.Type{events.TypeServiceChanged, events.TypeEndpointsChanged, events.TypeInventory} {
		for _, detail := range []string{`{"schema": 99, %s, "data": {}}`, `{"schema": 1, %s, "data": "text"}`,
			`{"schema": 1, %s, "gzip": "AAAA"}`} {
			entries = append(entries, bustypes.PutEventsRequestEntry{
				EventBusName: &u.Stack.Bus, Source: new(kind.Source(u.Config.Cluster)), DetailType: new(string(kind)), Detail: new(
					fmt.Sprintf(detail, header)),
			})
		}
	}
	u.ok(eventbridge.NewFromConfig(u.AWSConfig()).PutEvents(ctx, &eventbridge.PutEventsInput{Entries: entries}))

	// The bad events share these queues and batches until they are given up.
	_, pods := u.serveWeb()
	u.eventually(func() error {
		dead := 0
		for _, message := range u.DeadLetters() {
			dead += strings.Count(message.Body, mark)
		}
		return same("dead letters", dead, len(entries))
	})
	u.awaitServing("web", webRoutes(pods))
	u.check(u.logged(string(topology.LoadBalancer), "schema 99", "upgrade the stack"))
}
