package rules

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"nlbsync.dev/nlbsync/shared/record"
)

func TestAdmit(t *testing.T) {
	type list = []record.Rule
	const subnet, clients, anyone = "10.0.0.0/24", "192.168.0.0/16", "0.0.0.0/0"
	path := func(port int32) Path { return Path{Checks: list{tcp(port, subnet)}, Traffic: list{tcp(port, clients)}} }
	both := func(port int32) list { return list{tcp(port, subnet), tcp(port, clients)} }
	ports := func(numbers ...int32) (claim Claim) {
		for _, port := range numbers {
			claim.Paths, claim.Public = append(claim.Paths, path(port)), true
		}
		return claim
	}
	guarded := Claim{Paths: []Path{{Traffic: list{tcp(10, shared), tcp(11, shared), tcp(20, shared)}}}}
	replaced := ports(1, 2)
	replaced.Paths[0].Yields = true
	for name, c := range map[string]struct {
		limit         int
		have, foreign list
		claims        []Claim
		want          list
		refused       []int
	}{
		"what cannot fit gets nothing": {limit: 3, claims: []Claim{ports(1, 2)}, refused: []int{0}},
		"others' rules take room": {limit: 2, foreign: list{tcp(22, anyone)}, claims: []Claim{ports(1)},
			refused: []int{0}},
		"another's equal rule stands in": {
			limit: 2, foreign: list{tcp(1, subnet)}, claims: []Claim{ports(1)}, want: both(1),
		},
		"it keeps what it serves through, and no more": {
			limit: 3, have: append(both(1), tcp(2, subnet)), claims: []Claim{ports(1, 2)}, want: both(1), refused: []int{0},
		},
		"with no hostname it serves no one": {
			limit: 3, have: both(1), claims: []Claim{{Paths: ports(1, 2).Paths}}, refused: []int{0},
		},
		"a wider rule stays while its successors do not fit": {
			limit: 2, have: list{tcp(1, anyone)}, claims: []Claim{ports(1, 2)}, want: list{tcp(1, anyone)}, refused: []int{0},
		},
		"a newcomer takes nothing": {
			limit: 3, have: both(2), claims: []Claim{ports(1), ports(2)}, want: both(2), refused: []int{0},
		},
		"expected rules must fit": {
			limit: 3, claims: []Claim{{Paths: ports(1).Paths, Expected: both(2)}}, refused: []int{0},
		},
		"expected rules are not granted": {
			limit: 4, claims: []Claim{{Paths: ports(1).Paths, Expected: both(2)}}, want: both(1),
		},
		"a replaced group gives up only what it must": {
			limit: 3, have: both(1), claims: []Claim{replaced}, want: append(both(2), tcp(1, subnet)),
		},
		"the shared group takes the room that is left": {
			limit: 4, claims: []Claim{guarded, ports(1)},
			want: append(both(1), record.Rule{Protocol: "tcp", From: 10, To: 11, Peer: shared}, tcp(20, shared)),
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := NodeGroup{SharedGroup: shared, Limit: c.limit, Have: holding("sg", c.have, 0).Have}
			for _, rule := range c.foreign {
				node.Have = append(node.Have, Existing{Rule: rule})
			}
			got := node.Admit(c.claims)
			if diff := cmp.Diff(record.Distinct(c.want), record.Distinct(got.Want)) +
				cmp.Diff(c.refused, got.Refused, cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
		})
	}
}
