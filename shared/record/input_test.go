package record

import (
	"slices"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/events"
)

func service(hash string) *events.Service { return &events.Service{Ref: web, Hash: hash} }

func event(cluster string, term, counter int64, payload events.Payload) events.Event {
	version := events.Version{Term: term, Counter: counter}
	return events.Event{Header: events.Header{ClusterUID: cluster, Version: version}, Payload: payload}
}

func TestWhichServiceEventsAreAccepted(t *testing.T) {
	for _, c := range []struct {
		rule        string
		event       events.Event
		news, wakes bool
		hash        string
	}{
		{"a newer edit is stored and worked on", event("cluster", 2, 6, service("second")), true, true, "second"},
		{"a repeat is dropped", event("cluster", 2, 5, service("second")), false, false, "first"},
		{"an older edit is dropped", event("cluster", 2, 4, service("second")), false, false, "first"},
		{"a deposed leader cannot outbid", event("cluster", 1, 99, service("second")), false, false, "first"},
		{"a new leader starts its count again", event("cluster", 3, 1, service("second")), true, true, "second"},
		{"the same content needs no pass", event("cluster", 2, 6, service("first")), true, false, "first"},
		{"another cluster's versions do not compare", event("other", 1, 1, service("first")), true, true, "first"},
		{"a deletion replaces the Service", event("cluster", 2, 6, &events.Deletion{Ref: web, Hash: "gone"}),
			true, true, "gone"},
	} {
		t.Run(c.rule, func(t *testing.T) {
			r := settled()
			news := r.AcceptService(c.event, now)
			if wakes := r.Work[lb].Pending(); news != c.news || wakes != c.wakes || r.InputHash() != c.hash {
				t.Errorf("news %t, wakes %t, input %q; want %t, %t, %q", news, wakes, r.InputHash(), c.news, c.wakes, c.hash)
			}
			if owed := r.RefreshStatus(now); owed != c.news {
				t.Errorf("a status is owed: %t, want %t", owed, c.news)
			}
		})
	}
}

func TestWhatAnAcceptedServiceResets(t *testing.T) {
	edit := event("cluster", 2, 6, service("second"))
	refuse := func(r *Record) { r.Work[lb].Blocker = Stalled("InvalidSpec", "") }
	for _, c := range []struct {
		rule   string
		before func(*Record)
		event  events.Event
		holds  func(*Record) bool
	}{
		{"an edit drops the old spec's refusal", refuse, edit, func(r *Record) bool { return r.Work[lb].Blocker == nil }},
		{"a resend keeps it", refuse, event("cluster", 2, 6, service("first")),
			func(r *Record) bool { return r.Work[lb].Blocker != nil }},
		{"word from the cluster overturns an orphan mark", func(r *Record) { r.MarkOrphan(r.Version, now) }, edit,
			func(r *Record) bool { return !r.Evidence.Orphaned && r.Deletion == nil }},
		{"another cluster's input has AWS checked again", func(r *Record) { r.Resources.Applied = "digest" },
			event("other", 1, 1, service("first")),
			func(r *Record) bool { return r.Work[lb].Recheck && r.Resources.Applied == "" }},
		{"the end of a pause wakes the workers that it held", func(r *Record) {
			r.Service.Annotations = map[string]string{"nlbsync.dev/paused": "true"}
			r.Work[targets].Wanted++
			r.Work[targets].DueAt = now.Add(time.Hour)
		}, edit, func(r *Record) bool { return r.Work[targets].DueAt.Equal(now) && !slices.Contains(pending(r), rules) }},
	} {
		t.Run(c.rule, func(t *testing.T) {
			r := settled()
			c.before(r)
			if !r.AcceptService(c.event, now) || !c.holds(r) {
				t.Errorf("the record is %+v, and loadbalancer's work %+v", *r, *r.Work[lb])
			}
		})
	}
}
