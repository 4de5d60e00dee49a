package serving

import (
	"bytes"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/test/harness"
)

// serveByName starts a Service on the port "http", with one pod for each number of it. 0 is a pod without that port.
func (w *world) serveByName(numbers ...int32) {
	for _, number := range numbers {
		w.addNamed("http", number, false)
	}
	w.submit(ip(nil))
	w.try(nil, targetPort("http"))
	w.Settle()
	w.MustBeReady(web)
}

// addNamed starts a pod that listens on that port alone, and lacks the others that these tests name.
func (w *world) addNamed(name string, number int32, gated bool) *harness.Pod {
	named := map[string]int32{"http": 0, "web": 0}
	named[name] = number
	return w.AddPod(harness.Pod{App: web, Gated: gated, Ports: []int32{number}, NamedPorts: named})
}

func TestARolloutSurvivesAMisspeltPortName(t *testing.T) {
	for name, mishap := range map[string]func(*world){
		"at rest":             func(*world) {},
		"with a new leader":   func(w *world) { w.RestartForwarder() },
		"with the table lost": func(w *world) { w.Messages.EmptyTable() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{Sweep: true})
			w.serveByName(8080, 0, 8081)
			w.try(nil, targetPort("htpp"))
			w.says("NewTargetsUnhealthy", "there are none")
			w.MustHaveEvent(web, "NoTargets", `container port named "htpp"`)
			mishap(w)
			next := w.addNamed("http", 8082, true)
			w.await("the gate", func() bool { return w.GateOpen(next) })
			w.Scale(web, 1)
			w.Settle()
			same(w, "reached", w.reached(80), next.Address)
			w.says("NewTargetsUnhealthy")
		})
	}
}

func TestGatesHoldARolloutIfTheForwarderLooksUpNoDroppedName(t *testing.T) {
	w := newWorld(t, options{})
	// An older forwarder ignores the field.
	w.Chaos.Fate = func(_ string, body []byte) []time.Duration {
		copy(body, bytes.ReplaceAll(body, []byte("namedPorts"), []byte("unknownOne")))
		return []time.Duration{0}
	}
	w.serveByName(8080)
	w.try(nil, targetPort("htpp"))
	w.says("NewTargetsUnhealthy")
	next := w.addNamed("http", 8080, true)
	w.mustStayGated(next)
	w.try(nil, targetPort("http"))
	w.awaitGate(next)
}

func TestADroppedPortNameExposesNoOtherPort(t *testing.T) {
	w := newWorld(t, options{})
	w.serveByName(8080)
	old := w.addresses(web)
	w.try(nil, targetPort("htpp"))
	w.addNamed("admin", 8080, false)
	w.Run(5 * time.Minute)
	same(w, "reached", w.reached(80), old...)
}

func TestARolloutThatRenamesThePortGoesAhead(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.serveByName(8080)
		w.try(nil, targetPort("web"))
		w.Run(time.Minute)
		next := w.addNamed("web", 8081, true)
		w.awaitGate(next)
		same(w, "reached", w.reached(80), next.Address)
	})
}

func TestAMisspeltRenameHoldsTheRollout(t *testing.T) {
	w := newWorld(t, options{})
	w.serveByName(8080)
	w.try(nil, targetPort("wbe"))
	w.says("NewTargetsUnhealthy")
	next := w.addNamed("web", 8081, true)
	w.mustStayGated(next)
	w.try(nil, targetPort("web"))
	w.awaitGate(next)
	same(w, "reached", w.reached(80), next.Address)
}
