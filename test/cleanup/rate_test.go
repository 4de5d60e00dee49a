package cleanup

import (
	"fmt"
	"slices"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

// fleet builds Services with no rate limits, then turns on AWS's default ones and the stack's default pacing.
func fleet(t *testing.T, services []string, ports int32, annotations Annotations) world {
	w := newWorld(t, Options{Seed: 1, Unchecked: true, AWS: awssim.Options{Quotas: awssim.RaisedQuotas()}})
	w.Sweep = false
	var list []corev1.ServicePort
	for i := range ports {
		list = append(list, TCP(80+i, 8080+i))
	}
	for _, name := range services {
		w.Scale(name, 2)
		w.Apply(NewService(name, annotations, list...))
	}
	w.Settle()
	w.MustBeReady(services...)
	w.AWS.SetThrottle(true)
	w.Config.RateShare, w.Sweep, w.Calls = config.Default().RateShare, true, nil
	return w
}

// mustStayWithinAFifth checks the sweep's ELBv2 reads in every window of that length, and that nothing was throttled.
func (w world) mustStayWithinAFifth(window time.Duration) {
	w.t.Helper()
	var reads []time.Time
	most := 0
	for _, call := range w.Calls {
		if call.Err != nil && cloud.KindOf(call.Err) == cloud.Throttled {
			w.t.Fatalf("%s by %s was throttled", call.Action, call.Caller)
		}
		if call.Caller == string(topology.Cleanup) && call.Service == "elasticloadbalancing" {
			reads = append(slices.DeleteFunc(reads, func(at time.Time) bool { return call.At.Sub(at) >= window }), call.At)
			most = max(most, len(reads))
		}
	}
	allowed := int(awssim.DefaultBuckets().ELBDescribe.Refill * window.Seconds() / 5)
	if w.t.Logf("at most %d reads in %s, of %d allowed", most, window, allowed); most > allowed {
		w.t.Error("the sweep used more than a fifth of the read rate")
	}
}

// slowestRepair deletes a listener just after the sweep has read it, for the first, a middle and the last Service
// of a round. The harness's short grace period puts a listing into every round.
func (w world) slowestRepair() (slowest time.Duration) {
	items, err := w.Stack().Table.Records(ctx)
	w.Must(err)
	for _, i := range []int{0, len(items) / 2, len(items) - 1} {
		_, name := items[i].Value.Key.Split()
		arn := w.Balancer(name).ARN
		w.runUntilCall(func(call Call) bool {
			input, ok := call.Input.(*elb.DescribeListenersInput)
			return ok && call.Caller == string(topology.Cleanup) && *input.LoadBalancerArn == arn
		})
		w.deleteListener(w.listener(name).ARN)
		began := w.Now()
		w.runUntilCall(func(call Call) bool { return call.Action == "CreateListener" && call.Err == nil })
		slowest = max(slowest, w.Now().Sub(began))
		w.Run(30 * time.Second)
		w.mustServe(name)
	}
	w.t.Logf("the slowest repair took %s", slowest.Round(time.Second))
	return slowest
}

func (w world) runUntilCall(match func(Call) bool) {
	w.t.Helper()
	before := len(w.Calls)
	if !w.RunUntil(time.Hour, func() bool { return len(w.Calls) > before && match(w.Calls[len(w.Calls)-1]) }) {
		w.t.Fatal("the awaited call did not come within an hour")
	}
}

func TestHundredServicesAreRepairedWithinFiveMinutes(t *testing.T) {
	each(t, map[string]Annotations{
		"pods": ip, "nodes": nil, "cross-zone": {"nlb-target-type": "ip", "attributes": crossZone + "=true"},
	}, func(t *testing.T, annotations Annotations) {
		w := fleet(t, numbered(100), 2, annotations)
		if w.slowestRepair() > 5*time.Minute {
			t.Error("that is more than five minutes")
		}
		w.mustStayWithinAFifth(5 * time.Minute)
	})
}

// Each target group's attributes take a call of their own, so these Services need more reads than five minutes allow.
func TestAttributesOnEveryGroupSlowTheSweepAndNotTheAccount(t *testing.T) {
	t.Parallel()
	w := fleet(t, numbered(100), 2, Annotations{
		"nlb-target-type": "ip", "attributes": crossZone + "=true", "proxy-protocol": "*",
	})
	if w.slowestRepair() > 7*time.Minute+30*time.Second {
		t.Error("that is more than seven and a half minutes")
	}
	w.mustStayWithinAFifth(5 * time.Minute)
}

func TestServicesWithFiftyPortsAreSweptWithinTheRate(t *testing.T) {
	t.Parallel()
	w := fleet(t, numbered(5), 50, Annotations{"nlb-target-type": "ip", "proxy-protocol": "*"})
	w.slowestRepair()
	w.mustStayWithinAFifth(15 * time.Minute)
}

func TestSweepOfACrowdedAccountResumesAcrossInvocations(t *testing.T) {
	t.Parallel()
	w := fleet(t, numbered(2), 1, ip)
	w.AWS.SetThrottle(false)
	const crowd = 3000
	for i := range crowd {
		w.makeGroup(fmt.Sprint("other-", i), nil)
	}
	w.makeSet("stray", w.ownerTags("ghost"))
	w.AWS.SetThrottle(true)

	w.RunUntil(ample, func() bool { return w.progress().Phase == record.PhaseGroups })
	began, before := w.Now(), len(w.Calls)
	w.RunUntil(ample, func() bool { return w.progress().Phase == record.PhaseDrift })
	if took, calls := w.Now().Sub(began), len(w.Calls)-before; took < topology.Timeout || calls > crowd/20+30 {
		t.Errorf("the listing took %s and %d calls; want it to outlast an invocation and read each batch of 20 once", took,
			calls)
	}
	w.Run(ample)
	w.mustBeGone("ghost")
	w.mustStayWithinAFifth(5 * time.Minute)
	if w.LongestInvocation > topology.Timeout/2 {
		t.Errorf("an invocation took %s", w.LongestInvocation)
	}
}
