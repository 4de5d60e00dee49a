package serving

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/test/harness"
)

// crowd is a world whose NLBs hold few targets, and which watches how many of them serve port 80.
type crowd struct {
	*world
	drainingCounts bool
	// least is the fewest paths after any write since watch, and darkZones are the zones that then had none.
	least     int
	zones     []string
	darkZones []string
}

// atQuota runs a test under both answers to whether draining targets count.
func atQuota(t *testing.T, nodes int, quotas config.Quotas, test func(w *crowd)) {
	for _, drainingCounts := range []bool{false, true} {
		t.Run(fmt.Sprint("draining counts=", drainingCounts), func(t *testing.T) {
			w := &crowd{drainingCounts: drainingCounts}
			w.world = newWorld(t, options{
				Nodes: nodes, Sweep: true, Configure: func(c *config.Config) { c.Quotas = quotas },
				AWS: awssim.Options{
					Unsure: awssim.Unsure{DrainingCounts: drainingCounts},
					Quotas: awssim.Quotas{
						TargetsPerGroup: quotas.TargetsPerGroup, TargetsPerZone: quotas.TargetsPerZone,
						TargetsPerLoadBalancer: quotas.TargetsPerLoadBalancer,
					},
				},
				Watch: func(_ context.Context, call simcall.Call, perform func() error) error {
					err := perform()
					if call.Write && call.Service == "elasticloadbalancing" && w.zones != nil {
						w.look()
					}
					return err
				},
			})
			w.customised = true
			test(w)
		})
	}
}

func perZone(count int) config.Quotas {
	quotas := config.Default().Quotas
	quotas.TargetsPerZone = count
	return quotas
}

func (w *crowd) servedZones() (zones []string) {
	zoneOf := map[string]string{}
	for _, name := range w.NodeNames() {
		zoneOf[w.Node(name).ID] = w.Node(name).Zone
	}
	for _, pod := range w.Pods("") {
		zoneOf[pod.Address] = w.Node(pod.Node).Zone
	}
	for _, id := range w.reached(80) {
		zones = append(zones, zoneOf[id])
	}
	return zones
}

func (w *crowd) watch() { w.Calls, w.zones, w.least = nil, w.servedZones(), len(w.reached(80)) }

func (w *crowd) look() {
	now := w.servedZones()
	w.least = min(w.least, len(now))
	for _, zone := range w.zones {
		if !slices.Contains(now, zone) && !slices.Contains(w.darkZones, zone) {
			w.darkZones = append(w.darkZones, zone)
		}
	}
}

func (w *crowd) refusals() (count int) {
	for _, call := range w.Calls {
		if cloud.Code(call.Err) == "TooManyTargets" {
			count++
		}
	}
	return count
}

// mustHaveMovedSafely allows the one refusal that shows that draining targets count.
func (w *crowd) mustHaveMovedSafely(least int) {
	w.t.Helper()
	equal(w.world, "zones that were left without a healthy target", w.darkZones, nil)
	if w.least < least {
		w.t.Errorf("only %d targets served at one time, want %d", w.least, least)
	}
	if got := w.refusals(); got > 1 || got > 0 && !w.drainingCounts {
		w.t.Errorf("AWS refused %d calls for want of room", got)
	}
	w.MustNeedNoException()
	for _, reason := range []string{"SwitchedWithoutWaiting", "OldTargetsRemoved", "DriftRepaired"} {
		w.mustLackEvent(reason)
	}
}

func (w *crowd) addPods(pod harness.Pod, perNode int) {
	for _, pod.Node = range w.NodeNames() {
		for range perNode {
			w.AddPod(pod)
		}
	}
}

func TestASelectorChangesInStepsAtEveryQuota(t *testing.T) {
	for name, test := range map[string]struct {
		quotas config.Quotas
		more   annotations
	}{
		"zone":          {quotas: perZone(8)},
		"group":         {quotas: config.Quotas{TargetsPerGroup: 24, TargetsPerZone: 500, TargetsPerLoadBalancer: 3000}},
		"load balancer": {quotas: config.Quotas{TargetsPerGroup: 1000, TargetsPerZone: 500, TargetsPerLoadBalancer: 24}},
		"cross-zone":    {perZone(24), annotations{"attributes": crossZone + "=true"}},
	} {
		t.Run(name, func(t *testing.T) {
			atQuota(t, 3, test.quotas, func(w *crowd) {
				w.addPods(harness.Pod{App: web}, 8)
				w.addPods(harness.Pod{App: "green"}, 8)
				w.create(ip(test.more))
				w.watch()
				w.change(nil, selector("green"))
				same(w.world, "reached", w.reached(80), w.addresses("green")...)
				w.mustHaveMovedSafely(18)
			})
		})
	}
}

func TestASelectorChangesAtFiveHundredTargetsInAZone(t *testing.T) {
	atQuota(t, 1, perZone(500), func(w *crowd) {
		w.addPods(harness.Pod{App: web}, 500)
		w.addPods(harness.Pod{App: "green"}, 500)
		w.create(ip(nil))
		w.watch()
		w.change(nil, selector("green"))
		same(w.world, "reached", w.reached(80), w.addresses("green")...)
		w.mustHaveMovedSafely(375)
	})
}

func TestStepsOutlastTheHold(t *testing.T) {
	atQuota(t, 3, perZone(16), func(w *crowd) {
		w.Config.Timing.Hold = config.Duration(18 * time.Second)
		w.addPods(harness.Pod{App: web}, 8)
		w.addPods(harness.Pod{App: "green"}, 8)
		w.create(ip(nil), tcp(80, 8080), tcp(81, 8081))
		w.watch()
		w.change(nil, selector("green"))
		same(w.world, "reached", w.reached(81), w.addresses("green")...)
		w.mustHaveMovedSafely(18)
	})
}

func TestBrokenPodsDisplaceOneStepAtMost(t *testing.T) {
	atQuota(t, 3, perZone(8), func(w *crowd) {
		w.addPods(harness.Pod{App: web}, 8)
		w.addPods(harness.Pod{App: "green", Broken: true}, 8)
		w.create(ip(nil))
		w.watch()
		w.try(nil, selector("green"))
		w.Run(8 * time.Minute)
		w.MustHaveEvent(web, "NewTargetsUnhealthy")
		w.change(nil, selector(web))
		same(w.world, "reached", w.reached(80), w.addresses(web)...)
		w.mustHaveMovedSafely(18)
	})
}

func TestNodeLabelsChangeInStepsAtTheQuota(t *testing.T) {
	atQuota(t, 24, perZone(4), func(w *crowd) {
		for i, name := range w.NodeNames() {
			w.editNode(name, label("pool", fmt.Sprint(i/12)))
		}
		w.create(annotations{"target-node-labels": "pool=0"})
		w.watch()
		w.change(annotations{"target-node-labels": "pool=1"})
		same(w.world, "reached", w.reached(80), w.instances()[12:]...)
		w.mustHaveMovedSafely(9)
	})
}

func TestARolloutAtTheQuota(t *testing.T) {
	atQuota(t, 3, perZone(8), func(w *crowd) {
		w.addPods(harness.Pod{App: web}, 8)
		w.create(ip(nil))
		w.watch()
		for _, old := range w.Pods(web) {
			next := w.AddPod(harness.Pod{App: web, Node: old.Node, Gated: true})
			w.await("the gate", func() bool { return w.GateOpen(next) })
			w.RemovePod(old.Name)
			w.await("the pod", func() bool { return slices.Contains(w.reached(80), next.Address) })
		}
		w.converge()
		same(w.world, "reached", w.reached(80), w.addresses(web)...)
		w.mustHaveMovedSafely(18)
	})
}

func TestANewGroupIsTriedAtTheQuota(t *testing.T) {
	for name, edit := range map[string]func(*crowd){
		"target port": func(w *crowd) { w.change(nil, targetPort("8081")) },
		"target type": func(w *crowd) { w.change(annotations{"nlb-target-type": "instance"}) },
		"mistyped target port, undone": func(w *crowd) {
			w.try(nil, targetPort(fmt.Sprint(harness.DeadPort)))
			w.says("NewTargetsUnhealthy")
			w.change(nil, targetPort("8080"))
		},
		"target port, undone while the old group drains": func(w *crowd) {
			w.try(nil, targetPort("8081"))
			w.awaitMessage("drains")
			w.Run(5 * time.Second)
			w.change(nil, targetPort("8080"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			atQuota(t, 24, perZone(8), func(w *crowd) {
				w.addPods(harness.Pod{App: web}, 1)
				w.create(ip(nil))
				w.watch()
				edit(w)
				equal(w.world, "targets", len(w.reached(80)), 24)
				w.mustHaveMovedSafely(12)
			})
		})
	}
}

func TestAPortWithOnePodBorrowsRoomFromACrowdedOne(t *testing.T) {
	atQuota(t, 1, perZone(6), func(w *crowd) {
		for _, pod := range w.Pods(web) {
			w.RemovePod(pod.Name)
		}
		w.addPods(harness.Pod{App: web, NamedPorts: map[string]int32{"bulk": 8081}}, 8)
		old := w.AddPod(harness.Pod{App: web, NamedPorts: map[string]int32{"single": 8080}})
		single, bulk := harness.TCP(80, 0), harness.TCP(81, 0)
		single.TargetPort, bulk.TargetPort = intstr.FromString("single"), intstr.FromString("bulk")
		w.create(ip(nil), single, bulk)
		w.watch()
		old.Unready = true
		w.UpdatePod(old)
		next := w.AddPod(harness.Pod{App: web, NamedPorts: map[string]int32{"single": 8080}})
		w.Run(5 * time.Minute)
		same(w.world, "reached", w.reached(80), next.Address)
		w.mustHaveMovedSafely(1)
	})
}

func TestAChangedNodePortDoesNotWaitForRoom(t *testing.T) {
	atQuota(t, 12, perZone(4), func(w *crowd) {
		w.create(nil)
		w.try(nil, func(spec *serviceSpec) { spec.Ports[0].NodePort = 31999 })
		w.Run(15 * time.Second)
		equal(w.world, "targets", len(w.reached(80)), 12)
		equal(w.world, "refusals", w.refusals(), 0)
	})
}

func TestAQuotaOfOneStillLetsAGroupBeReplaced(t *testing.T) {
	atQuota(t, 3, perZone(1), func(w *crowd) {
		w.create(ip(nil))
		w.change(nil, targetPort("8081"))
		equal(w.world, "targets", len(w.reached(80)), 3)
		w.MustHaveEvent(web, "SwitchedWithoutWaiting", "quota")
	})
}

func TestAQuotaBelowTheStacksSettingIsLearnt(t *testing.T) {
	atQuota(t, 1, perZone(8), func(w *crowd) {
		w.addPods(harness.Pod{App: web}, 8)
		w.addPods(harness.Pod{App: "green"}, 8)
		w.Config.Quotas = config.Default().Quotas
		w.create(ip(nil))
		w.watch()
		w.try(nil, selector("green"))
		w.Run(4 * time.Minute)
		same(w.world, "reached", w.reached(80), w.addresses("green")...)
		if w.least < 6 || w.refusals() > 3 {
			w.t.Errorf("%d targets served at the least, and AWS refused %d calls", w.least, w.refusals())
		}
		w.converge()
	})
}
