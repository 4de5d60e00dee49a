package balancer

import "testing"

func TestWhichWeightsCarryTraffic(t *testing.T) {
	for _, c := range []struct {
		name           string
		weight, other  int32
		recorded, want bool
	}{
		{"weight 0", 0, 1, true, false},
		{"an even split", 1, 1, false, true},
		{"a canary under one percent", 5, 999, false, true},
		{"a trial's trickle", 1, 999, false, false},
		{"the same weights, stated by the Service", 1, 999, true, true},
	} {
		group := &Group{}
		group.ID, group.Carrying = "own", c.recorded
		config := ListenerConfig{Forwards: []Forward{{"own", c.weight}, {"other", c.other}}}
		if got := config.carries(group); got != c.want {
			t.Errorf("%s: carries is %t", c.name, got)
		}
	}
}

func TestWhenAGroupIsProven(t *testing.T) {
	healthy := func(zone string) Member { return Member{Zone: zone, Healthy: true} }
	initial := func(zone string) Member { return Member{Zone: zone, Initial: true} }
	for _, c := range []struct {
		name       string
		members    []Member
		oldTargets int
		want       bool
	}{
		{"no target", nil, 0, false},
		{"none healthy", []Member{initial("a"), {Zone: "a"}}, 1, false},
		{"every verdict is in", []Member{healthy("a"), {Zone: "b"}}, 3, true},
		{"fewer healthy than the old, and more to come", []Member{healthy("a"), initial("a")}, 2, false},
		{"as many healthy as the old", []Member{healthy("a"), initial("a")}, 1, true},
		{"a zone without a verdict", []Member{healthy("a"), healthy("a"), initial("b")}, 2, false},
	} {
		health := &Health{Members: c.members}
		for _, member := range c.members {
			if member.Healthy {
				health.Healthy++
			} else if member.Initial {
				health.Initial++
			}
		}
		if got := (&Group{Health: health}).proven(c.oldTargets); got != c.want {
			t.Errorf("%s: proven is %t", c.name, got)
		}
	}
}
