package cleanup

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

var storm = Chaos{
	Drop: 0.1, Repeat: 0.2, Delay: 0.2, Kill: 0.01, LoseReply: 0.01, ServerError: 0.01, Throttle: 0.02, Stall: 0.01,
}

// weather lets time pass under every kind of fault, then in calm. A killed invocation's message is away for six
// minutes.
func (w world) weather() {
	w.Chaos = storm
	w.Run(15 * time.Minute)
	w.Chaos = Chaos{}
	w.Run(ample)
}

var stormy = map[string]func(w world, seed int){
	"orphans go and lookalikes stay": func(w world, seed int) {
		w.serve(ip, "web", "live")
		w.makeSet("stray", w.ownerTags("ghost"))
		w.makeGroup("leftover", w.ownerTags("live"))
		theirs := w.ownerTags("ghost")
		theirs["nlbsync.dev/cluster"] = "other"
		w.Foreign(func() { w.makeSet("theirs", theirs) })
		w.vanish("web")
		pick(tableStates, seed)(w)
		w.weather()
		w.mustBeGone("web", "ghost")
	},
	"an emptied table removes nothing": func(w world, _ int) {
		w.serve(elaborate, "web")
		w.serve(nil, "nodes")
		w.Calls = nil
		w.Messages.EmptyTable()
		w.weather()
		w.mustHaveRemovedNothing()
	},
	"the cap holds": func(w world, seed int) {
		w.Config.Cleanup.MaxOrphans = 1
		w.serve(ip, "web", "second")
		w.vanish("web", "second")
		pick(tableStates, seed)(w)
		w.Calls = nil
		w.weather()
		w.mustNotHaveCalled("Delete")
		w.Config.Cleanup.MaxOrphans = 2
		w.Run(ample)
	},
	"retain and take back": func(w world, seed int) {
		w.serve(ip, "web")
		pick(keepers, seed/len(departures)+seed)(w)
		w.Settle()
		before, hostname := w.resources("web"), w.Hostname("web")
		pick(departures, seed)(w)
		w.weather()
		w.mustBeRetained(before)
		w.apply(ip, "web")
		w.weather()
		w.mustKeepHostname("web", hostname)
		w.setAttribute(w.Balancer("web").ARN, deletionProtection, "false")
	},
	"blocked deletion": func(w world, seed int) {
		w.serve(ip, "web")
		_, release := pick(blockers, seed)(w)
		w.Delete("web")
		w.weather()
		w.MustSay("web", "DeletionBlocked")
		release()
		w.weather()
		w.mustBeGone("web")
	},
	"disaster recovery": func(w world, _ int) {
		hostnames := w.tearDown()
		w.Chaos = storm
		w.restore()
		w.Run(grace)
		w.rebind()
		w.weather()
		w.mustHaveRecovered(hostnames)
	},
	"drift": func(w world, seed int) {
		w.serve(elaborate, "web")
		pick(destructions, seed)(w)
		w.weather()
		w.mustServe("web")
		w.addOthersThings()
		pick(drifts, 5*seed)(w)
		w.weather()
		w.mustServe("web")
	},
}

func pick[T any](cases map[string]T, number int) T {
	return cases[slices.Sorted(maps.Keys(cases))[number%len(cases)]]
}

var seeds = flag.Int("seeds", 3, "how many seeds each scenario runs with under faults")

func TestUnderFaults(t *testing.T) {
	each(t, stormy, func(t *testing.T, scenario func(world, int)) {
		for seed := range *seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				w := newWorld(t, Options{Seed: uint64(seed), AWS: awssim.Options{PageLimit: seed % 3}})
				scenario(w, seed)
				w.Finish()
			})
		}
	})
}
