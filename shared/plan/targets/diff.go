package targets

import (
	"maps"
	"slices"
)

// Health is a registered target's state, as ELBv2 spells it.
type Health string

// Other states count as unhealthy.
const (
	Initial  Health = "initial"
	Healthy  Health = "healthy"
	Unused   Health = "unused"
	Draining Health = "draining"
	// Unsure is not ELBv2's: the target may be in any state, or absent.
	Unsure Health = "unsure"
)

// Options are the circumstances of a diff.
type Options struct {
	// Removable says whether a target is ours to remove. It matters in a multi-cluster group.
	Removable func(Target) bool
	// RulesOpen means that the wanted targets' rules are in place and their health check is not new, so that a healthy one gets traffic.
	RulesOpen bool
	// Stirred means that other workers have just changed, or are changing, whether the targets pass their checks.
	Stirred bool
	// MayHold is false once the last healthy targets have waited long enough.
	MayHold bool
}

// Change is the plan for one group: register first, then deregister.
type Change struct {
	Register   []Candidate
	Deregister []Target
	// Held are unwanted but healthy targets, without which the group would have none.
	Held []Target
	// Unexplained are the held addresses whose fate is unknown.
	Unexplained []string
	// Leaving is whether any target of ours is held, draining or about to.
	Leaving bool
	// Trying is whether a wanted target may yet turn healthy without anyone's help.
	Trying bool
	// GivesUp means that targets leave which only the end of the hold allows to.
	GivesUp bool
}

// Diff compares a roster with who is registered.
func Diff(roster Roster, registered map[Target]Health, options Options) Change {
	var change Change
	wanted := make(map[Target]bool, len(roster.Wanted))
	serving := false
	for _, candidate := range roster.Wanted {
		wanted[candidate.Target] = true
		health, present := registered[candidate.Target]
		if !present || health == Draining || health == Unsure {
			change.Register, health = append(change.Register, candidate), Initial
		}
		serving = serving || health == Healthy && options.RulesOpen
		change.Trying = change.Trying || health == Initial || health == Healthy
	}
	var unwanted []Target
	for _, target := range slices.SortedFunc(maps.Keys(registered), Target.Compare) {
		switch health := registered[target]; {
		case wanted[target]:
		case health == Draining:
			change.Leaving = true
		case roster.Frozen && roster.present[target.ID].Address != "":
			serving = serving || health == Healthy
		case options.Removable(target):
			unwanted, change.Leaving = append(unwanted, target), true
		}
	}
	for _, target := range unwanted {
		fate := roster.Fate(target.ID)
		// One that is still being checked may pass a moment after it was read.
		useful := options.Stirred || slices.Contains([]Health{Healthy, Initial, Unsure}, registered[target])
		if needed := useful && !serving && fate != Gone; !needed || !options.MayHold {
			change.GivesUp = change.GivesUp || needed
			change.Deregister = append(change.Deregister, target)
			continue
		}
		change.Held = append(change.Held, target)
		if fate == Unknown {
			change.Unexplained = append(change.Unexplained, target.ID)
		}
	}
	return change
}
