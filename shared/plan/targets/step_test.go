package targets

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"nlbsync.dev/nlbsync/events"
)

func TestANodeWithoutPodsMakesRoomForOneThatHasSome(t *testing.T) {
	old, podless, host := at("i-old"), at("i-podless"), at("i-host")
	roster := Roster{fallback: Alive, Wanted: []Candidate{
		{Target: host, Endpoint: events.Endpoint{Zone: "a"}},
		{Target: podless, Endpoint: events.Endpoint{Zone: "b"}, Podless: true},
	}}
	registered := Registered{
		Health: map[Target]Health{old: Healthy, podless: "unhealthy"},
		Zones:  map[Target]string{old: "a", host: "a", podless: "b"},
	}
	change := Diff(roster, registered, Options{Removable: func(Target) bool { return true }, RulesOpen: true, MayHold: true})
	change.Step(roster, registered, NewRoom(Quota{PerGroup: 2, PerZone: 500, Total: 3000}))
	if len(change.Register) != 1 || change.Register[0].Target != host {
		t.Errorf("registers %v", change.Register)
	}
	if diff := cmp.Diff([][]Target{{podless}, {old}}, [][]Target{change.Deregister, change.Held}); diff != "" {
		t.Errorf("who leaves and who is held:\n%s", diff)
	}
}

func TestAHealthyTargetKeepsTheOnlyPlaceInItsZone(t *testing.T) {
	for _, test := range []struct {
		name   string
		places int
		health Health
		stays  bool
	}{
		{"the only place", 1, Healthy, true},
		{"an unhealthy target", 1, "unhealthy", false},
		{"room for a successor", 2, Healthy, false},
	} {
		roster := nodes(0, 9)
		Fit([]Claim{{Roster: roster, Serving: true}}, Quota{PerGroup: 1000, PerZone: test.places, Total: 3000}, nil, "web")
		displaced := roster.omitted[0].Target
		roster.KeepSoleTargets(Registered{Health: map[Target]Health{displaced: test.health}})
		stays := slices.ContainsFunc(roster.Wanted, func(c Candidate) bool { return c.Target == displaced })
		if stays != test.stays || len(roster.Wanted) != 3*test.places {
			t.Errorf("%s: wants %v, and %v is registered", test.name, roster.Wanted, displaced)
		}
	}
}
