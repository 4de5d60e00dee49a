package targets

import (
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
