package serving

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/aws/smithy-go"

	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/test/harness"
)

func TestARefusedDeregistrationIsTriedAgainInAMultiClusterGroup(t *testing.T) {
	refusals := 0
	w := newWorld(t, options{Watch: func(_ context.Context, call simcall.Call, perform func() error) error {
		if call.Action == "DeregisterTargets" && refusals == 0 {
			refusals++
			return &smithy.GenericAPIError{Code: "InvalidTarget", Message: "not now", Fault: smithy.FaultClient}
		}
		return perform()
	}})
	w.create(annotations{"multi-cluster-target-group": "true"})
	w.RemoveNode(w.NodeNames()[0])
	w.await("the second try", func() bool { return len(w.targets(80)) == 2 })
	equal(w, "refusals", refusals, 1)
	same(w, "targets", w.targets(80), w.instances()...)
}

func TestAPauseStopsADeregistrationThatWasAlreadyPlanned(t *testing.T) {
	w := serve(t, ip(nil))
	w.Chaos.Latency = func(call simcall.Call) time.Duration {
		if call.Action == "DescribeTargetHealth" {
			return 5 * time.Second
		}
		return 0
	}
	pod := w.Pods(web)[0]
	pod.Unready = true
	w.UpdatePod(pod)
	w.Run(2 * time.Second)
	w.try(annotations{"nlbsync.dev/paused": "true"})
	w.says("Paused")
	equal(w, "still registered", slices.Contains(w.targets(80), pod.Address), true)
}

func TestAZoneKeepsItsOldTargetUntilItHasANewOne(t *testing.T) {
	w := serve(t, ip(nil))
	nodes, old := w.NodeNames(), w.Pods(web)
	first := w.AddPod(harness.Pod{App: "green", Node: nodes[0]})
	w.try(nil, selector("green"))
	w.Run(7 * time.Second)
	late := w.AddPod(harness.Pod{App: "green", Node: nodes[1]})
	w.await("the first step", func() bool { return !slices.Contains(w.targets(80), old[0].Address) })
	same(w, "reached", w.reached(80), first.Address, old[1].Address)
	w.converge()
	same(w, "reached", w.reached(80), first.Address, late.Address)
}
