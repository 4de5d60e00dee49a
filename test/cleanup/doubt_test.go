package cleanup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/record"
	"nlbsync.dev/nlbsync/shared/topology"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

func TestADayOfSilenceDeletesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, Options{Seed: 1})
	w.serve(ip, "web", "unrecorded", "gone")
	// One inventory has already missed this one when the silence begins.
	w.vanish("gone")
	w.Run(30 * time.Second)
	w.StopForwarder()
	w.dropRecord("unrecorded")
	w.Calls = nil
	w.Run(24 * time.Hour)
	w.mustHaveRemovedNothing()
	w.mustServe("web", "unrecorded")

	w.RestartForwarder()
	w.Run(ample)
	w.mustBeGone("gone")
	w.Finish()
}

// sendInventory sends one part that lists no Service, with a version above any of the forwarder's.
func (w world) sendInventory(part, parts int, takenAt time.Time) {
	stack := w.Stack()
	body, err := events.Event{
		Header:  stack.Header(events.Version{Term: stack.Link.Term, Counter: w.Now().Unix()}),
		Payload: &events.Inventory{TakenAt: takenAt, Part: part, Parts: parts, NodesHash: "none"},
	}.Marshal()
	w.Must(err)
	w.sendToCleanup(string(body))
}

func TestPartialInventoriesDeleteNothing(t *testing.T) {
	each(t, map[string]func(round int) int{
		"the last part never comes":    func(int) int { return 1 },
		"the first part never comes":   func(int) int { return 2 },
		"the parts are of other times": func(round int) int { return 1 + round%2 },
	}, func(t *testing.T, part func(int) int) {
		w := serving(t, ip)
		w.withhold(events.TypeInventory)
		w.Calls = nil
		for round := range 20 {
			w.sendInventory(part(round), 2, w.Now())
			w.Run(time.Minute)
		}
		w.mustHaveRemovedNothing()

		// The same events, once whole, are evidence.
		w.StopForwarder()
		w.ForceDelete("web")
		for range 10 {
			w.sendInventory(1, 2, w.Now())
			w.sendInventory(2, 2, w.Now())
			w.Run(time.Minute)
		}
		w.mustBeGone("web")
	})
}

func TestInventoriesOlderThanTheResourceDeleteNothing(t *testing.T) {
	each(t, map[string]func(world){"recorded": func(world) {}, "record lost": tableStates["record lost"]},
		func(t *testing.T, lose func(world)) {
			w := newWorld(t, Options{Seed: 1})
			held := w.withhold(events.TypeInventory)
			w.Run(2 * grace)
			old := slices.Clone(*held)
			w.apply(ip, "web")
			w.Run(30 * time.Second)
			lose(w)
			w.sweepAloud("")
			w.Calls = nil
			for _, body := range old {
				w.sendToCleanup(body)
				w.Run(5 * time.Second)
			}
			w.Run(ample)
			w.mustNotHaveCalled("Delete")
			w.Chaos.Fate = nil
			w.Run(grace)
			w.Finish()
		})
}

func TestAClockThatRunsAheadDoesNotShortenTheGracePeriod(t *testing.T) {
	w := serving(t, ip)
	w.StopForwarder()
	w.ForceDelete("web")
	w.Calls = nil
	w.sendInventory(1, 1, w.Now())
	w.Run(5 * time.Second)
	w.sendInventory(1, 1, w.Now().Add(time.Hour))
	w.Run(grace - 10*time.Second)
	w.mustHaveRemovedNothing()
}

func TestTurningTakeOverOffDeletesNothing(t *testing.T) {
	each(t, tableStates, func(t *testing.T, lose func(world)) {
		w := newWorld(t, Options{Seed: 1, TakeOver: true})
		w.Scale("web", 2)
		service := NewService("web", ip, TCP(80, 8080))
		service.Spec.LoadBalancerClass = new("service.k8s.aws/nlb")
		w.Apply(service)
		w.Settle()
		hostname := w.Hostname("web")
		w.Calls = nil
		w.SetTakeOver(false)
		lose(w)
		w.Run(ample)
		w.mustNotHaveCalled("Delete", "Deregister")
		w.mustReachPods("web")

		w.SetTakeOver(true)
		w.Settle()
		w.mustKeepHostname("web", hostname)
		w.Finish()
	})
}

func TestEmptyingTheTableWritesNothing(t *testing.T) {
	each(t, map[string]time.Duration{"forwarder running": 0, "forwarder down": ample},
		func(t *testing.T, outage time.Duration) {
			w := serving(t, Annotations{"nlb-target-type": "ip", "additional-resource-tags": "team=a", "proxy-protocol": "*"})
			w.serve(nil, "nodes")
			w.serve(Annotations{"disable-nlb-sg": "true"}, "bare")
			w.Calls = nil
			w.Messages.EmptyTable()
			if outage > 0 {
				w.StopForwarder()
				w.Run(outage)
				w.RestartForwarder()
			}
			w.Run(ample)
			if w.mustServe("web", "nodes", "bare"); w.Writes() > 0 {
				t.Errorf("%d writes were made", w.Writes())
			}
			w.Finish()
		})
}

func TestEmptiedTableKeepsTheHostnameOfAnInvalidService(t *testing.T) {
	w := serving(t, ip)
	hostname := w.Hostname("web")
	w.Annotate("web", Annotations{"scheme": "sideways"})
	w.Settle()
	w.Calls = nil
	w.Messages.EmptyTable()
	w.Run(ample)
	w.mustHaveRemovedNothing()
	if got := w.Hostname("web"); got != hostname {
		t.Errorf("the Service shows %q, want %s", got, hostname)
	}
}

func TestATableRestoredFromBeforeTheServiceReturnedDeletesNothing(t *testing.T) {
	w := serving(t, ip)
	w.Delete("web")
	w.Settle()
	tombstone := w.Record("web")
	w.serve(ip, "web")
	hostname := w.Hostname("web")
	w.StopForwarder()
	item, err := w.Stack().Table.Record(ctx, Key("web"))
	w.Must(err)
	w.Must(item.Update(ctx, func(r *record.Record) error {
		*r = *tombstone
		return nil
	}))
	w.Calls = nil
	w.Run(ample)
	w.mustNotHaveCalled("Delete")
	w.RestartForwarder()
	w.Run(grace)
	w.mustKeepHostname("web", hostname)
	w.Finish()
}

// failingListing fails every page of target groups but the first, while the flag is set.
func failingListing(failing *bool) Options {
	return Options{Seed: 1, AWS: awssim.Options{PageLimit: 2},
		Watch: func(_ context.Context, call simcall.Call, perform func() error) error {
			if input, ok := call.Input.(*elb.DescribeTargetGroupsInput); ok && *failing && input.Marker != nil &&
				input.PageSize != nil {
				return errors.New("connection reset")
			}
			return perform()
		}}
}

func TestAListingThatFailsHalfwayDeletesNothing(t *testing.T) {
	each(t, tableStates, func(t *testing.T, lose func(world)) {
		failing := false
		w := newWorld(t, failingListing(&failing))
		w.serve(ip, "web", "a", "b", "c")
		failing, w.Calls = true, nil
		w.makeSet("stray", w.ownerTags("ghost"))
		lose(w)
		w.Run(ample)
		w.mustHaveRemovedNothing()
		w.mustNotHaveCalled("Create")

		failing = false
		w.Run(ample)
		w.mustBeGone("ghost")
		w.Finish()
	})
}

func TestLookalikesAreLeftAlone(t *testing.T) {
	each(t, map[string]map[string]string{
		"another cluster":             {names.TagCluster: "test2", names.TagClusterUID: "other"},
		"another name and our UID":    {names.TagCluster: "Test"},
		"our name and another UID":    {names.TagClusterUID: "other"},
		"no UID":                      {names.TagClusterUID: ""},
		"no Service":                  {names.TagService: ""},
		"a Service without namespace": {names.TagService: "web"},
	}, func(t *testing.T, differences map[string]string) {
		w := serving(t, ip)
		w.Foreign(func() {
			for i, service := range []string{"web", "ghost"} {
				tags := w.ownerTags(service)
				maps.Copy(tags, differences)
				maps.DeleteFunc(tags, func(_, value string) bool { return value == "" })
				w.makeSet("nlb-defaul-"+service+"-0123456789ab", tags)
				delete(tags, names.TagService)
				if differences[names.TagCluster] != "" || differences[names.TagClusterUID] != "" {
					tags[names.TagRole] = names.RoleNodeRule
				}
				w.admit(w.Network.NodeSecurityGroup, int32(9000+i), "10.9.0.0/16", tags)
			}
		})
		w.Calls = nil
		w.Run(ample)
		w.Messages.EmptyTable()
		w.Run(ample)
		w.mustHaveRemovedNothing()
		w.mustServe("web")
	})
}

func (w world) runUntilCondemned(service string) {
	w.t.Helper()
	if !w.RunUntil(ample, func() bool { return w.Record(service).Evidence.Orphaned }) {
		w.t.Fatalf("%s was never judged an orphan", service)
	}
}

func TestServiceThatReturnsBetweenVerdictAndDeleteKeepsItsBalancer(t *testing.T) {
	each(t, tableStates, func(t *testing.T, lose func(world)) {
		w := serving(t, ip)
		hostname := w.Hostname("web")
		w.vanish("web")
		lose(w)
		w.runUntilCondemned("web")
		// The pass that is to delete has begun with the verdict as its input.
		w.RunUntil(time.Minute, func() bool { return w.Record("web").Work[topology.LoadBalancer].Lease.Owner != "" })
		w.Calls = nil
		w.apply(ip, "web")
		w.Run(ample)
		w.mustNotHaveCalled("Delete")
		w.mustKeepHostname("web", hostname)
		w.Finish()
	})
}

func TestAnInventoryOverturnsAVerdictThoughTheServicesEventIsLost(t *testing.T) {
	w := serving(t, ip)
	hostname := w.Hostname("web")
	_, unblock := w.exposeByPrivateLink("web")
	w.vanish("web")
	w.runUntilCondemned("web")
	w.withhold(events.TypeServiceChanged)
	w.apply(ip, "web")
	w.Run(2 * time.Minute)
	unblock()
	w.Run(ample)
	w.Chaos.Fate = nil
	w.Run(grace)
	w.mustKeepHostname("web", hostname)
	w.Finish()
}

func TestMoreOrphansThanTheCapDeletesNothing(t *testing.T) {
	each(t, map[string]func(world, []string){
		"all at once": func(w world, services []string) { w.vanish(services...) },
		"unrecorded": func(w world, services []string) {
			w.vanish(services...)
			w.Messages.EmptyTable()
		},
		"in a wave": func(w world, services []string) {
			for _, name := range services {
				w.vanish(name)
				w.Run(40 * time.Second)
			}
		},
	}, func(t *testing.T, lose func(world, []string)) {
		w := newWorld(t, Options{Seed: 1})
		services := numbered(w.Config.Cleanup.MaxOrphans + 1)
		w.serve(ip, services...)
		hostname := w.Hostname(services[0])
		w.Calls = nil
		lose(w, services)
		w.Run(ample)
		w.mustNotHaveCalled("Delete", "Deregister")
		w.mustReport(topology.MetricOrphanCapReached, 1)
		w.mustReport(topology.MetricOrphans, len(services))

		// With one restored, the rest are within the cap.
		w.apply(ip, services[0])
		w.Run(ample)
		w.mustKeepHostname(services[0], hostname)
		w.mustBeGone(services[1:]...)
		w.mustReport(topology.MetricOrphanCapReached, 0)
	})
}

func TestAPausedStackDeletesNoOrphan(t *testing.T) {
	w := serving(t, ip)
	w.Config.Guardrails.Paused, w.Calls = true, nil
	w.vanish("web")
	w.Run(ample)
	w.mustHaveRemovedNothing()
	w.Config.Guardrails.Paused = false
	w.Run(ample)
	w.mustBeGone("web")
}
