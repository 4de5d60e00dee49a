package targets

import (
	"slices"
	"testing"

	"nlbsync.dev/nlbsync/events"
)

func TestATargetWithAnotherServerIDIsRegisteredAgain(t *testing.T) {
	pod := at("10.0.0.1")
	roster := Roster{Wanted: []Candidate{{Target: pod, Endpoint: events.Endpoint{QUICServerID: "new"}}}}
	tried := []string{pod.String() + " new"}
	for name, test := range map[string]struct {
		shown                     string
		health                    Health
		recent                    bool
		tried                     []string
		leaves, joins, looksAgain bool
	}{
		"it has the ID":                   {shown: "new", health: Healthy, tried: tried},
		"it has another":                  {shown: "old", health: Healthy, leaves: true, joins: true, looksAgain: true},
		"it drains with another":          {shown: "old", health: Draining, joins: true, looksAgain: true},
		"the read may predate the change": {shown: "old", health: Initial, recent: true, tried: tried, looksAgain: true},
		"AWS kept the old ID":             {shown: "old", health: Healthy, tried: tried, leaves: true, looksAgain: true},
		"it must finish draining":         {shown: "old", health: Draining, tried: tried, looksAgain: true},
	} {
		registered := Registered{Health: map[Target]Health{pod: test.health}}
		change := Diff(roster, registered, Options{})
		recent := func(Target) bool { return test.recent }
		pending := change.Reissue(roster, registered, map[Target]string{pod: test.shown}, recent, test.tried)
		got := []bool{len(change.Deregister) > 0, len(change.Register) > 0, len(pending) > 0}
		if want := []bool{test.leaves, test.joins, test.looksAgain}; !slices.Equal(got, want) {
			t.Errorf("%s: leaves, joins and looks again are %v, want %v", name, got, want)
		}
	}
}
