package serving

import (
	"testing"
	"time"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/test/harness"
)

// These are switches whose old targets go while they wait.

func TestAGapBetweenPodsDoesNotEndAWaitingSwitch(t *testing.T) {
	for name, stuck := range map[string]func(w *world){
		"to another port": func(w *world) { w.try(nil, deadPort) },
		"to another NLB": func(w *world) {
			w.try(annotations{"scheme": "internet-facing", allowReplacement: "true"}, deadPort)
		},
		"without an overlap": func(w *world) {
			w.try(annotations{"backend-protocol": "ssl", "nlb-target-type": "instance", "target-node-labels": "no=such"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			eitherWay(t, func(w *world) {
				w.create(ip(annotations{"ssl-cert": cert(1)}))
				hostname := w.Hostname(web)
				stuck(w)
				w.says("NewTargetsUnhealthy")
				w.Scale(web, 0)
				w.Run(5 * time.Minute)
				w.says("NewTargetsUnhealthy")
				w.Scale(web, 2)
				w.Settle()
				equal(w, "hostname", w.Hostname(web), hostname)
				same(w, "reached", w.reached(80), w.addresses(web)...)
			})
		})
	}
}

func TestAnUndoneSwitchDoesNotHoldUpALaterOneWithoutPods(t *testing.T) {
	w := serve(t, ip(nil))
	w.try(nil, deadPort)
	w.says("NewTargetsUnhealthy")
	w.change(nil, targetPort("8080"))
	w.Scale(web, 0)
	w.change(nil, targetPort("8081"))
	w.awaitMessage("Port 80 has no targets, because web has no ready pod")
}

func TestAStalledSwitchGivesTheDeadlineOfItsOldTargets(t *testing.T) {
	w := serve(t, ip(nil))
	w.try(nil, deadPort, selector("nothing"))
	w.Run(2 * time.Minute)
	w.MustSay(web, "NewTargetsUnhealthy", "there are none", "at the latest")
	w.mustLackEvent("OldTargetsRemoved")
	w.Run(10 * time.Minute)
	w.MustHaveEvent(web, "OldTargetsRemoved", "Port 80", "selector")
	w.MustSay(web, "NewTargetsUnhealthy", "has no healthy target either")
}

func TestAHoldSaysWhetherThereAreNewTargets(t *testing.T) {
	for app, cause := range map[string]string{"nothing": "There is no new target", "green": "No new target passes"} {
		w := serve(t, ip(nil))
		w.AddPod(harness.Pod{App: "green", Broken: true})
		w.try(nil, selector(app))
		w.Run(2 * time.Minute)
		w.MustHaveEvent(web, "NewTargetsUnhealthy", "keeps its old targets", cause)
	}
}

func TestAGapDoesNotEndASwitchThatWaitsForRulesOrProvisioning(t *testing.T) {
	for _, a := range []annotations{nil, {"scheme": "internet-facing", allowReplacement: "true"}} {
		w := newWorld(t, options{AWS: awssim.Options{Delays: awssim.RealisticDelays()}})
		w.create(ip(nil))
		w.HoldRuleWriter(2 * time.Minute)
		w.try(a, deadPort)
		w.Run(time.Minute)
		w.Scale(web, 0)
		w.Run(5 * time.Minute)
		w.Scale(web, 2)
		w.says("NewTargetsUnhealthy")
		w.mustServe(80)
	}
}

func TestPodsThatMoveAfterAFailedTrialServeSoon(t *testing.T) {
	eitherWay(t, func(w *world) {
		old := w.AddPod(harness.Pod{App: web, Ports: []int32{8080}})
		w.create(ip(nil))
		w.try(nil, targetPort("8081"))
		w.awaitMessage("passes its health check")
		w.Run(20 * time.Second)
		w.AddPod(harness.Pod{App: web, Ports: []int32{8081}})
		w.RemovePod(old.Name)
		w.Run(90 * time.Second)
		w.MustBeReady(web)
		w.mustServe(80)
	})
}

func TestADeadOldGroupGivesWayToAPartlyHealthyAction(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.AddBackends()
		w.Scale("green", 0)
		w.create(ip(annotations{"/actions.TCP-80": harness.Weights(0, 100, 0)}))
		w.try(annotations{"/actions.TCP-80": harness.Weights(90, 0, 10)})
		w.says("NewTargetsUnhealthy")
		w.Scale("blue", 0)
		w.Run(2 * time.Minute)
		w.MustBeReady(web)
		w.mustServe(80)
	})
}

func TestADeadOldBalancerGivesWayToAPartlyHealthyOne(t *testing.T) {
	w := newWorld(t, options{})
	old := w.AddPod(harness.Pod{App: web, Ports: []int32{8080, 8443}})
	w.create(ip(nil), tcp(80, 8080), tcp(443, 8443))
	w.try(annotations{"scheme": "internet-facing", allowReplacement: "true"},
		ports(tcp(80, harness.DeadPort), tcp(443, 9443)))
	w.says("NewTargetsUnhealthy")
	w.AddPod(harness.Pod{App: web, Ports: []int32{9443}})
	w.RemovePod(old.Name)
	w.Run(2 * time.Minute)
	w.mustServe(443)
}

func TestAnAddedPortDoesNotEndAWaitingHandOver(t *testing.T) {
	w := newWorld(t, options{})
	w.AddBackends()
	w.create(ip(nil))
	hostname := w.Hostname(web)
	w.try(annotations{"scheme": "internet-facing", allowReplacement: "true", "/actions.TCP-81": harness.Weights(0, 100,
		0)}, ports(tcp(80, harness.DeadPort), tcp(81, 8080)))
	w.says("NewTargetsUnhealthy")
	w.Scale(web, 0)
	w.Run(time.Minute)
	w.Scale(web, 2)
	w.Settle()
	w.mustServe(80)
	equal(w, "hostname", w.Hostname(web), hostname)
}
