package cleanup

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

// delay holds each event of the kinds back for that long, or for ever if it is negative.
func (w world) delay(by time.Duration, kinds ...events.Type) {
	w.Chaos.Fate = func(_ string, body []byte) []time.Duration {
		for _, kind := range kinds {
			if !strings.Contains(string(body), `"`+string(kind)+`"`) {
				continue
			}
			if by < 0 {
				return nil
			}
			return []time.Duration{by}
		}
		return []time.Duration{0}
	}
}

func (w world) hasEndpoints(service string) bool {
	item, err := w.Stack().Table.Endpoints(ctx, Key(service))
	w.Must(err)
	return item.Exists()
}

// deleteWithPods deletes "web" as the deletion of its namespace does: the pods go after it.
func (w world) deleteWithPods() {
	w.Delete("web")
	w.Run(100 * time.Millisecond)
	w.Scale("web", 0)
}

func TestEndpointsGoWithTheirService(t *testing.T) {
	w := serving(t, ip)
	w.deleteWithPods()
	if !w.RunUntil(5*time.Minute, func() bool { return w.Service("web") == nil }) || w.hasEndpoints("web") {
		t.Errorf("the Service is %v, and its endpoints are stored: %t", w.Service("web"), w.hasEndpoints("web"))
	}
}

func TestEndpointsNeverOutliveTheirService(t *testing.T) {
	unheardOf := func(w world) {
		w.delay(-1, events.TypeServiceChanged, events.TypeServiceDeleted)
		w.Apply(NewService("web", ip, TCP(80, 8080)))
		w.Run(5 * time.Second)
		if !w.hasEndpoints("web") {
			w.t.Fatal("the endpoints did not arrive")
		}
		w.vanish("web")
	}
	each(t, map[string]func(world){
		"they arrive after the release": func(w world) {
			w.serve(ip, "web")
			w.delay(3*time.Minute, events.TypeEndpointsChanged)
			w.deleteWithPods()
		},
		"they arrive after a forced deletion": func(w world) {
			w.delay(3*time.Minute, events.TypeEndpointsChanged)
			w.apply(ip, "web")
			w.Run(5 * time.Second)
			w.ForceDelete("web")
		},
		"a slow copy stores them after the release": func(w world) {
			w.serve(ip, "web")
			w.Chaos.Fate = func(string, []byte) []time.Duration { return []time.Duration{0, time.Second} }
			slowed := false
			w.Chaos.Latency = func(call simcall.Call) time.Duration {
				input, reads := call.Input.(*dynamodb.GetItemInput)
				if slowed || !reads || !strings.Contains(fmt.Sprint(input.Key[topology.PartitionKey]), topology.EndpointsPrefix) {
					return 0
				}
				slowed = true
				return 45 * time.Second
			}
			w.Scale("web", 1)
			w.Run(3 * time.Second)
			w.Delete("web")
		},
		"the Service is never heard of": unheardOf,
		"its successor is never heard of": func(w world) {
			w.serve(ip, "web")
			w.Delete("web")
			w.Settle()
			unheardOf(w)
		},
	}, func(t *testing.T, history func(world)) {
		w := newWorld(t, Options{})
		w.Sweep = false
		history(w)
		w.Run(5 * time.Minute)
		if w.hasEndpoints("web") || w.Record("web").Lifetime() == 0 {
			t.Errorf("endpoints are stored: %t; the record lives for %s", w.hasEndpoints("web"), w.Record("web").Lifetime())
		}
	})
}

func TestEndpointsThatNoRecordNamesAreFound(t *testing.T) {
	w := serving(t, ip)
	item, err := w.Stack().Table.Endpoints(ctx, Key("old"))
	w.Must(err)
	w.Must(item.Update(ctx, func(input *record.Input[events.Endpoints]) error {
		input.Accept(w.Stack().Header(events.Version{Term: 1, Counter: 1}), &events.Endpoints{Hash: "leaked"})
		return nil
	}))
	w.Run(time.Hour + 2*topology.SweepInterval)
	if w.hasEndpoints("old") || !w.hasEndpoints("web") {
		t.Errorf("stored: the leaked endpoints %t, the live ones %t", w.hasEndpoints("old"), w.hasEndpoints("web"))
	}
}

func TestAReturningServiceGetsItsEndpoints(t *testing.T) {
	each(t, map[string][2]func(world){
		"made again": {
			func(w world) { w.ForceDelete("web") },
			func(w world) { w.Apply(NewService("web", ip, TCP(80, 8080))) },
		},
		"of type LoadBalancer again": {
			func(w world) { w.Edit("web", func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeClusterIP }) },
			func(w world) { w.Edit("web", func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeLoadBalancer }) },
		},
	}, func(t *testing.T, steps [2]func(world)) {
		w := serving(t, ip)
		steps[0](w)
		w.Run(time.Second)
		w.delay(40*time.Second, events.TypeServiceChanged)
		steps[1](w)
		w.Scale("web", 4)
		w.Run(3 * time.Minute)
		w.Settle()
		w.mustReachPods("web")
	})
}
