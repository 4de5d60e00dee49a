package cleanup

import (
	"slices"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/topology"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

const deletionProtection = "deletion_protection.enabled"

var retain = Annotations{"nlbsync.dev/deletion-policy": "Retain"}

var keepers = map[string]func(world){
	"annotation":         func(w world) { w.Annotate("web", retain) },
	"protection":         func(w world) { w.Annotate("web", Annotations{"attributes": deletionProtection + "=true"}) },
	"protection by hand": func(w world) { w.setAttribute(w.Balancer("web").ARN, deletionProtection, "true") },
}

var departures = map[string]func(world){
	"deleted":       func(w world) { w.Delete("web") },
	"force-deleted": func(w world) { w.ForceDelete("web") },
	"vanished":      func(w world) { w.vanish("web") },
	"vanished with the table": func(w world) {
		w.vanish("web")
		w.Messages.EmptyTable()
	},
	"table emptied during deletion": func(w world) {
		w.Delete("web")
		w.Run(500 * time.Millisecond)
		w.Messages.EmptyTable()
	},
	"table emptied afterwards": func(w world) {
		w.Delete("web")
		w.Settle()
		w.Messages.EmptyTable()
	},
}

// mustBeRetained fails unless "web" is released and has left those resources, marked and without targets.
func (w world) mustBeRetained(resources []string) {
	w.t.Helper()
	if w.Service("web") != nil {
		w.t.Fatalf("the Service was not released: %+v", w.Ready("web"))
	}
	w.mustHave(resources, "web")
	if got := w.Balancer("web").Tags[names.TagDeletion]; got != names.StateRetained {
		w.t.Fatalf("the load balancer is marked %q", got)
	}
	if targets := w.group("web").Targets; slices.ContainsFunc(targets, func(target awssim.Target) bool {
		return target.State != "draining"
	}) {
		w.t.Fatalf("the target group still holds %+v", targets)
	}
}

func TestRetainedBalancerIsSparedAndTakenBack(t *testing.T) {
	each(t, keepers, func(t *testing.T, keep func(world)) {
		each(t, departures, func(t *testing.T, depart func(world)) {
			w := serving(t, ip)
			keep(w)
			w.Settle()
			before, hostname := w.resources("web"), w.Hostname("web")
			depart(w)
			w.Run(ample)
			w.mustBeRetained(before)
			w.mustReport(topology.MetricOrphans, 0)
			if rules := w.nodeRules(); len(rules) > 0 {
				t.Errorf("the nodes still admit %+v", rules)
			}

			w.apply(ip, "web")
			w.Run(grace)
			w.mustKeepHostname("web", hostname)
			w.mustHave(before, "web")
			w.setAttribute(w.Balancer("web").ARN, deletionProtection, "false")
			w.Finish()
		})
	})
}

func TestRetainSaysSoAndKeepsTheUsersTags(t *testing.T) {
	w := serving(t, Annotations{"nlbsync.dev/deletion-policy": "Retain", "additional-resource-tags": "team=a"})
	before := w.resources("web")
	w.Delete("web")
	w.Settle()
	w.mustBeRetained(before)
	w.MustHaveEvent("web", "Retained", w.Balancer("web").Name, "same namespace and name")
	if tags := w.Balancer("web").Tags; tags["team"] != "a" {
		t.Errorf("the tags are %v", tags)
	}
}

func TestRetainHoldsWhenSetAtTheLastMoment(t *testing.T) {
	each(t, map[string]Annotations{
		"valid":            retain,
		"misspelt":         {"nlbsync.dev/deletion-policy": "retian"},
		"beside a mistake": {"nlbsync.dev/deletion-policy": "Retain", "scheme": "sideways"},
	}, func(t *testing.T, annotations Annotations) {
		w := serving(t, ip)
		before := w.resources("web")
		w.Annotate("web", annotations)
		w.Delete("web")
		w.Run(ample)
		w.mustBeRetained(before)
	})
}

func TestServiceThatDropsRetainIsDeleted(t *testing.T) {
	w := serving(t, retain)
	w.Annotate("web", Annotations{"nlbsync.dev/deletion-policy": ""})
	w.MustLeaveNothing()
}

func TestTakingBackWithOtherPortsKeepsTheHostname(t *testing.T) {
	w := serving(t, retain)
	hostname := w.Hostname("web")
	w.Delete("web")
	w.Settle()
	w.Apply(NewService("web", ip, TCP(80, 8081), TCP(443, 8443)))
	w.Settle()
	w.mustKeepHostname("web", hostname)
	w.Finish()
}

func TestDeletingARetainedBalancerByHandFreesTheRest(t *testing.T) {
	each(t, tableStates, func(t *testing.T, lose func(world)) {
		w := serving(t, retain)
		w.Delete("web")
		w.Settle()
		lose(w)
		w.Run(grace)
		w.deleteBalancer(w.Balancer("web").ARN)
		w.Run(ample)
		w.MustEqual(nil)
	})
}
