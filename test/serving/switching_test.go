package serving

import (
	"fmt"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/test/harness"
)

var deadPort = targetPort(fmt.Sprint(harness.DeadPort))

// eitherWay runs a test with both answers to whether AWS checks the health of a group of weight 0.
func eitherWay(t *testing.T, test func(w *world)) {
	for name, unused := range map[string]bool{"weight 0 is checked": false, "weight 0 is not checked": true} {
		t.Run(name, func(t *testing.T) {
			test(newWorld(t, options{AWS: awssim.Options{Unsure: awssim.Unsure{WeightZeroUnused: unused}}}))
		})
	}
}

func TestReadyShowsTheProgressOfACreate(t *testing.T) {
	w := newWorld(t, options{AWS: awssim.Options{Delays: awssim.RealisticDelays()}})
	w.submit(ip(nil))
	w.Run(time.Minute)
	w.MustSay(web, "Provisioning", "provisioning")
	w.recovers()
	w.AddNode()
	w.Scale(web, 0)
	w.Scale(web, 2)
	equal(w, "Ready flapped", w.RunUntil(5*time.Minute, func() bool { return w.Ready(web).Status != "True" }), false)
}

func TestANewTargetPortTakesOverOnceHealthy(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.create(ip(nil))
		w.try(nil, targetPort("8081"))
		w.awaitMessage("once they are healthy")
		w.MustSay(web, "Switching", "Port 80", "8081")
		w.awaitMessage("drains until")
		w.MustBeReady(web)
		equal(w, "port", w.group(80).Port, 8081)
		equal(w, "groups", len(w.Owned(web).TargetGroups), 2)
		w.converge()
		w.mustLackEvent("SwitchedWithoutWaiting")
		w.MustLeaveNothing()
	})
}

func TestNewTargetsThatNeverTurnHealthyLeaveTheOldServing(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.create(ip(nil))
		old := w.group(80).ARN
		w.try(nil, deadPort)
		w.says("NewTargetsUnhealthy", "Port 80", "9999", "health check")
		w.Run(time.Hour)
		w.Scale(web, 5)
		w.says("NewTargetsUnhealthy")
		same(w, "reached", w.reached(80), w.addresses(web)...)
		for _, forward := range w.listener(80).Forwards {
			if forward.TargetGroupARN != old && forward.Weight > 0 {
				w.t.Fatalf("targets known to be unhealthy still get traffic: %+v", w.listener(80).Forwards)
			}
		}
		w.change(nil, targetPort("8080"))
		equal(w, "group", w.group(80).ARN, old)
		w.MustLeaveNothing()
	})
}

func TestTheSwitchResumesWhenPodsStartListening(t *testing.T) {
	eitherWay(t, func(w *world) {
		pod := w.AddPod(harness.Pod{App: web, Ports: []int32{8080}})
		w.create(ip(nil))
		w.try(nil, targetPort("8081"))
		w.says("NewTargetsUnhealthy")
		pod.Ports = nil
		w.recovers()
		equal(w, "port", w.group(80).Port, 8081)
	})
}

func TestWeightNeverMovesToAnEmptyBackend(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.AddBackends()
		w.Scale("green", 0)
		w.create(ip(annotations{"/actions.TCP-80": harness.Weights(0, 100, 0)}))
		w.try(annotations{"/actions.TCP-80": harness.Weights(0, 0, 100)})
		w.says("NewTargetsUnhealthy", "green", "there are none")
		same(w, "reached", w.reached(80), w.addresses("blue")...)
		w.Scale("green", 2)
		w.recovers()
		same(w, "reached", w.reached(80), w.addresses("green")...)
	})
}

func TestTargetTypeChangesBothWays(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.create(nil)
		w.change(ip(nil))
		same(w, "reached", w.reached(80), w.addresses(web)...)
		w.change(annotations{"nlb-target-type": ""})
		same(w, "reached", w.reached(80), w.instances()...)
		w.mustLackEvent("SwitchedWithoutWaiting")
	})
}

func TestANewNodePortIsSwitchedToAtOnceAndSaysSo(t *testing.T) {
	w := serve(t, nil)
	w.try(nil, func(spec *serviceSpec) { spec.Ports[0].NodePort = 31000 })
	w.Run(8 * time.Second)
	equal(w, "port", w.group(80).Port, 31000)
	w.converge()
	w.MustHaveEvent(web, "SwitchedWithoutWaiting", "node port")
	same(w, "node rules", w.nodeRules(), "tcp 31000-31000 from shared")
}

func TestASwitchWithNoRoomForBothGroupsSaysSo(t *testing.T) {
	w := newWorld(t, options{
		AWS: awssim.Options{Quotas: awssim.Quotas{TargetsPerZone: 1}}, Configure: func(c *config.Config) {
			c.Quotas.TargetsPerZone = 1
		},
	})
	w.create(ip(nil))
	w.change(nil, targetPort("8081"))
	w.MustHaveEvent(web, "SwitchedWithoutWaiting", "quota")
}

func TestASwitchWhereAnActionHoldsOneGroupSaysSo(t *testing.T) {
	w := newWorld(t, options{AWS: awssim.Options{Unsure: awssim.Unsure{GroupsPerAction: 1}}})
	w.create(ip(nil))
	w.change(nil, targetPort("8081"))
	w.MustHaveEvent(web, "SwitchedWithoutWaiting", "in one action is 1")
	w.mustServe(80)
}

func TestASwitchWithoutOverlapNeverGoesToAnEmptyGroup(t *testing.T) {
	w := newWorld(t, options{})
	w.create(annotations{"ssl-cert": harness.Certificate(1), "subnets": w.privateSubnets()[0]})
	w.try(ip(annotations{"backend-protocol": "ssl"}), selector("next"))
	w.Settle()
	for _, subnet := range []string{w.privateSubnets()[1], w.privateSubnets()[0]} {
		// At first there is no pod, and then only one in a zone that the NLB lacks.
		w.MustSay(web, "NewTargetsUnhealthy", "there are none")
		w.mustServe(80)
		w.AddPod(harness.Pod{App: "next", Node: w.AddNodeIn("node-"+subnet, subnet).Name})
		w.Run(2 * time.Minute)
	}
	w.MustBeReady(web)
	w.MustHaveEvent(web, "SwitchedWithoutWaiting", "protocol")
}

func TestASelectorFlipKeepsOldPodsUntilNewOnesAreHealthy(t *testing.T) {
	w := serve(t, ip(nil))
	green := w.AddPod(harness.Pod{App: "green", Broken: true})
	w.try(nil, selector("green"))
	w.Run(5 * time.Minute)
	same(w, "reached", w.reached(80), w.addresses(web)...)
	w.MustHaveEvent(web, "NewTargetsUnhealthy", "selector")
	green.Broken = false
	w.converge()
	same(w, "targets", w.targets(80), green.Address)
}

func TestOldPodsAreKeptOnlyForSoLong(t *testing.T) {
	w := serve(t, ip(nil))
	w.try(nil, selector("nothing"))
	w.Run(w.Config.Timing.Hold.Std() - time.Minute)
	w.mustServe(80)
	w.Run(2 * time.Minute)
	same(w, "targets", w.targets(80))
}

const paused = "nlbsync.dev/paused"

func TestPausedStopsEveryWriteForOneService(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(nil))
	w.try(annotations{paused: "true", "proxy-protocol": "*", "additional-resource-tags": "a=1",
		sourceRanges: "10.0.0.0/8"}, targetPort("8081"))
	w.Scale(web, 5)
	w.refuses("Paused", paused)
	w.Apply(harness.NewService("other", nil, tcp(80, 8080)))
	w.Settle()
	w.MustBeReady("other")
	w.mustServe(80)
	w.change(annotations{paused: ""})
	same(w, "reached", w.reached(80), w.addresses(web)...)
	w.MustLeaveNothing()
}

func TestAPausedServiceIsDeletedOnlyOnceResumed(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(nil))
	w.try(annotations{paused: "true"})
	w.Delete(web)
	w.Run(30 * time.Minute)
	w.MustSay(web, "Paused", "deletion is waiting")
	equal(w, "targets", len(w.targets(80)), 3)
	w.try(annotations{paused: ""})
	w.Settle()
	same(w, "what is left", w.Describe())
	equal(w, "the Service is gone", w.Service(web) == nil, true)
}

func TestAServiceThatStartsPausedGetsNothing(t *testing.T) {
	w := newWorld(t, options{})
	w.submit(annotations{paused: "true"})
	w.refuses("Paused")
	w.try(annotations{paused: "false"})
	w.converge()
}
