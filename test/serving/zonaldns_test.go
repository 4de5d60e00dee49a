package serving

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/test/harness"
)

// inTwoZones serves "web" from two of the NLB's three zones, and fails if a write brings the third into DNS.
func inTwoZones(t *testing.T, unsure awssim.Unsure, a annotations) *world {
	var w *world
	var arn, empty string
	w = newWorld(t, options{
		AWS: awssim.Options{Unsure: unsure},
		Watch: func(_ context.Context, call simcall.Call, perform func() error) error {
			err := perform()
			if call.Write && arn != "" && slices.Contains(w.AWS.ZonesInDNS(arn), empty) {
				w.Violate("after %s, DNS sends clients to %s, which has no target", call.Action, empty)
			}
			return err
		},
	})
	nodes := w.NodeNames()
	for _, app := range []string{web, "blue"} {
		for _, node := range nodes[:2] {
			w.AddPod(harness.Pod{App: app, Node: node, Ports: []int32{8080, 8081}})
		}
	}
	for _, app := range harness.Apps {
		w.Apply(harness.NewBackend(app, tcp(80, 8080)))
	}
	w.create(ip(a))
	arn, empty = w.nlb().ARN, w.Node(nodes[2]).Zone
	equal(w, "zones in DNS", len(w.AWS.ZonesInDNS(arn)), 2)
	return w
}

func TestAGroupWithoutTrafficLeavesZonalDNSAlone(t *testing.T) {
	cases := map[string]struct {
		start annotations
		edit  func(w *world)
	}{
		"a new target port": {edit: func(w *world) { w.change(nil, targetPort("8081")) }},
		"a dead target port": {edit: func(w *world) {
			w.try(nil, deadPort)
			w.says("NewTargetsUnhealthy")
			w.change(nil, targetPort("8080"))
		}},
		"a failing health check": {edit: func(w *world) {
			w.try(annotations{checkPort: "8008"})
			w.says(failedCheck)
			w.change(annotations{checkPort: "8081"})
		}},
		"a further port": {edit: func(w *world) { w.change(nil, ports(tcp(80, 8080), tcp(81, 8081))) }},
		"an empty backend at weight 0": {
			start: annotations{weights: harness.Weights(100, 0, 0)},
			edit:  func(w *world) { w.change(annotations{weights: harness.Weights(0, 100, 0)}) },
		},
		"thresholds of the user's own": {
			start: annotations{
				"target-group-attributes": "target_group_health.dns_failover.minimum_healthy_targets.percentage=50",
			},
			edit: func(w *world) {
				w.try(nil, deadPort)
				w.says("NewTargetsUnhealthy")
				w.change(nil, targetPort("8081"))
			},
		},
	}
	for name, c := range cases {
		for _, unsure := range []awssim.Unsure{
			{}, {WeightZeroUnused: true}, {WeightZeroSparesDNS: true}, {WeightZeroUnused: true, WeightZeroSparesDNS: true},
		} {
			t.Run(fmt.Sprintf("%s, unchecked=%t, spared=%t", name, unsure.WeightZeroUnused, unsure.WeightZeroSparesDNS),
				func(t *testing.T) {
					c.edit(inTwoZones(t, unsure, c.start))
				})
		}
	}
}
