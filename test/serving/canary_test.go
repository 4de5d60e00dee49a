package serving

import (
	"fmt"
	"slices"
	"testing"

	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/test/harness"
)

const weights = "/actions.TCP-80"

func TestASmallCanaryIsDrained(t *testing.T) {
	for _, weight := range []int{1, 5} {
		t.Run(fmt.Sprint("weight ", weight), func(t *testing.T) {
			w := newWorld(t, options{})
			w.AddBackends()
			w.create(ip(annotations{weights: harness.Weights(999, weight, 0)}))
			groups := w.Record(web).Resources.Groups
			canary := groups[slices.IndexFunc(groups, func(g record.Group) bool { return g.Identity.Backend == "blue" })]
			w.try(annotations{weights: ""})
			w.awaitMessage(canary.Name + " drains until")
			w.converge()
		})
	}
}

func TestAShareGrowsOnlyForHealthyTargets(t *testing.T) {
	eitherWay(t, func(w *world) {
		w.AddBackends()
		w.create(ip(annotations{weights: harness.Weights(999, 5, 0)}))
		w.Scale("blue", 0)
		w.try(annotations{weights: harness.Weights(50, 50, 0)})
		w.says("NewTargetsUnhealthy", "blue", "there are none")
		w.Scale("blue", 1)
		w.recovers()
	})
}
