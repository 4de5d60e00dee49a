package cleanup

import (
	"slices"
	"strings"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/events"
	cleanup "nlbsync.dev/nlbsync/functions/cleanup/worker"
	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/topology"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

// tableStates are the ways in which the table may stand towards "web" once it has gone.
var tableStates = map[string]func(world){
	"recorded":      func(world) {},
	"record lost":   func(w world) { w.dropRecord("web") },
	"table emptied": func(w world) { w.Messages.EmptyTable() },
}

func TestServiceThatVanishesUnseenIsCleanedUpAfterTheGracePeriod(t *testing.T) {
	each(t, tableStates, func(t *testing.T, lose func(world)) {
		w := serving(t, nil)
		w.serve(ip, "other")
		before := w.resources("web")
		w.vanish("web")
		lose(w)
		w.Run(grace)
		w.mustHave(before, "web")
		w.Run(ample)
		w.mustBeGone("web")
		w.mustServe("other")
		w.Finish()
	})
}

func TestOrphanIsDeletedInDependencyOrder(t *testing.T) {
	w := newWorld(t, Options{Seed: 1, Instant: true})
	w.serve(ip, "web")
	w.vanish("web")
	w.Calls = nil
	w.Run(ample)
	var writes []string
	for _, call := range w.Calls {
		if call.Write {
			w.Must(call.Err)
			writes = append(writes, call.Action)
		}
	}
	if want := []string{"DeleteLoadBalancer", "DeleteTargetGroup", "DeleteSecurityGroup",
		"RevokeSecurityGroupIngress"}; !slices.Equal(writes, want) {
		t.Errorf("the writes were %v, want %v", writes, want)
	}
}

// strays make something that bears a Service's tags and that no record knows.
var strays = map[string]func(w world, tags map[string]string){
	"load balancer": func(w world, tags map[string]string) { w.makeBalancer("stray", tags) },
	"target group":  func(w world, tags map[string]string) { w.makeGroup("stray", tags) },
	"security group": func(w world, tags map[string]string) {
		w.admit(w.makeSecurityGroup("stray", tags), 80, "10.0.0.0/8", tags)
	},
	"one of each": func(w world, tags map[string]string) { w.makeSet("stray", tags) },
}

func TestUnrecordedOrphanOfEveryKindIsFoundByItsTags(t *testing.T) {
	each(t, strays, func(t *testing.T, leave func(world, map[string]string)) {
		w := newWorld(t, Options{Seed: 1, AWS: awssim.Options{PageLimit: 1}})
		w.serve(ip, "web")
		leave(w, w.ownerTags("ghost"))
		before := w.resources("ghost")
		w.Run(grace)
		w.mustHave(before, "ghost")
		w.Run(ample)
		w.mustBeGone("ghost")
		w.Finish()
	})
}

func TestAListingThatIsAskedForInTheMiddleOfARoundIsMade(t *testing.T) {
	w := serving(t, ip)
	w.Config.Cleanup.Grace = config.Duration(time.Hour)
	w.runUntilCall(func(call Call) bool { return call.Caller == string(topology.Cleanup) })
	w.Sweep = false
	w.makeGroup("stray", w.ownerTags("ghost"))
	w.Must(cleanup.RequestSweep(ctx, w.Stack(), true))
	w.Run(time.Minute)
	if found := w.Record("ghost").Names(); len(found) != 1 || w.progress().ListRequested {
		t.Errorf("the listing found %v, and the sweep is at %+v", found, w.progress())
	}
}

func TestLeftoverOfALiveServiceIsRemoved(t *testing.T) {
	each(t, strays, func(t *testing.T, leave func(world, map[string]string)) {
		// A second load balancer can only be left by a replacement.
		w := serving(t, Annotations{"nlbsync.dev/allow-replacement": "true"})
		before, hostname := w.resources("web"), w.Hostname("web")
		leave(w, w.ownerTags("web"))
		w.Run(ample)
		w.mustHave(before, "web")
		w.mustKeepHostname("web", hostname)
		w.Finish()
	})
}

func TestLeftoverOfADeletedServiceIsRemoved(t *testing.T) {
	each(t, strays, func(t *testing.T, leave func(world, map[string]string)) {
		w := serving(t, ip)
		w.Delete("web")
		w.Settle()
		leave(w, w.ownerTags("web"))
		w.Run(ample)
		w.mustBeGone("web")
	})
}

func TestLeftoverListenerAndRulesAreRemoved(t *testing.T) {
	w := serving(t, ip)
	tags, nodeTags := w.ownerTags("web"), w.Stack().Owner("").Tags()
	nodeTags[names.TagRole] = names.RoleNodeRule
	w.makeListener(w.Balancer("web").ARN, 81, w.makeGroup("stray", tags), tags)
	w.admit(w.securityGroup("web").ID, 81, "0.0.0.0/0", tags)
	w.admit(w.Network.NodeSecurityGroup, 22, "0.0.0.0/0", nodeTags)
	w.admit(w.makeSecurityGroup("former-nodes", nil), 8080, w.Network.SharedSecurityGroup, nodeTags)
	w.Run(ample)
	w.Finish()
}

func TestLeftoverGroupStaysWhileSomeoneElsesListenerUsesIt(t *testing.T) {
	w := serving(t, ip)
	group := w.makeGroup("stray", w.ownerTags("web"))
	var theirs string
	w.Foreign(func() {
		theirs = w.makeBalancer("theirs", nil)
		w.makeListener(theirs, 80, group, nil)
	})
	w.Run(ample)
	w.mustServe("web")
	w.MustHaveEvent("web", "DeletionBlocked", "stray", theirs)
}

func TestPausedServiceThatIsGoneIsCleanedUp(t *testing.T) {
	each(t, forcedDeletions, func(t *testing.T, remove func(world)) {
		w := serving(t, ip)
		w.Annotate("web", Annotations{"nlbsync.dev/paused": "true"})
		w.Settle()
		remove(w)
		w.Run(ample)
		w.mustBeGone("web")
	})
}

func TestOrphanThatIsDeletedByHandIsNotRebuilt(t *testing.T) {
	w := serving(t, ip)
	w.Config.Cleanup.ReportOnly = true
	w.vanish("web")
	w.Run(ample)
	w.Calls = nil
	arn := w.Balancer("web").ARN
	w.deleteBalancer(arn)
	w.sendToCleanup(trail("DeleteLoadBalancer", console, `{"loadBalancerArn":%q}`, arn))
	w.Run(ample)
	w.mustNotHaveCalled("Create")
}

func TestReportOnlyReportsAndDeletesNothing(t *testing.T) {
	w := newWorld(t, Options{Seed: 1})
	w.serve(ip, "web", "live", "deleted")
	w.Delete("deleted")
	w.Settle()
	w.Config.Cleanup.ReportOnly, w.Calls = true, nil
	w.vanish("web")
	w.makeSet("stray", w.ownerTags("ghost"))
	w.makeGroup("of-live", w.ownerTags("live"))
	w.makeGroup("of-deleted", w.ownerTags("deleted"))
	w.Run(ample)
	w.mustHaveRemovedNothing()
	w.mustReport(topology.MetricOrphans, 2)
	verdicts := w.sweepAloud("orphan verdict")
	if len(verdicts) != 2 || slices.ContainsFunc(verdicts, func(line logLine) bool {
		return !line.Orphan || !line.ReportOnly
	}) {
		t.Errorf("want two orphans marked as only reported, got %+v", verdicts)
	}
	if leftovers := w.sweepAloud("leftover reported"); len(leftovers) != 2 {
		t.Errorf("want two leftovers in the log, got %+v", leftovers)
	}

	w.Config.Cleanup.ReportOnly = false
	w.Run(ample)
	w.mustBeGone("web", "ghost", "deleted")
	w.mustReport(topology.MetricOrphans, 0)
	w.Finish()
}

func TestReportOnlyStillDeletesForADeletedServiceAndRepairsDrift(t *testing.T) {
	w := serving(t, ip)
	w.Config.Cleanup.ReportOnly = true
	w.deleteListener(w.listener("web").ARN)
	w.Finish()
}

func TestEachVerdictIsLoggedWithItsEvidence(t *testing.T) {
	w := serving(t, ip)
	w.Config.Cleanup.ReportOnly = true
	name := w.Balancer("web").Name
	w.vanish("web")
	since := w.Now().Format("2006-01-02T15:04")
	expect := func(orphan bool, phrase string) {
		t.Helper()
		lines := w.sweepAloud("orphan verdict")
		if len(lines) != 1 || lines[0].Service != "default/web" || lines[0].Orphan != orphan ||
			len(lines[0].Resources) != 3 || lines[0].Resources[0].Name != name ||
			!strings.Contains(lines[0].Evidence, since) || !strings.Contains(lines[0].Evidence, phrase) {
			t.Fatalf("want one verdict of %t on default/web, absent since %s, that says %q; got %+v", orphan, since,
				phrase, lines)
		}
	}
	w.Run(time.Minute)
	expect(false, "less than the grace period of 4m")
	w.Run(ample)
	expect(true, "absent from every complete inventory")
	w.withhold(events.TypeInventory)
	w.Run(ample)
	expect(false, "silent")
}

func TestAsManyOrphansAsTheCapAreDeleted(t *testing.T) {
	w := newWorld(t, Options{Seed: 1})
	services := numbered(w.Config.Cleanup.MaxOrphans)
	w.serve(ip, services...)
	w.vanish(services...)
	w.Run(ample)
	w.mustBeGone(services...)
	w.mustReport(topology.MetricOrphanCapReached, 0)
}
