package main

import (
	"fmt"
	"strings"
	"time"

	"nlbsync.dev/nlbsync/test/scale"
)

// billed is what AWS charges for.
var billed = []struct {
	name  string
	count func(scale.Usage) float64
}{
	{"read units", readUnits},
	{"write units", func(u scale.Usage) float64 { return u.ItemUnits.Write }},
	{"events", func(u scale.Usage) float64 { return float64(u.BilledEvents) }},
	{"messages", func(u scale.Usage) float64 { return float64(u.Events + u.Wakes + u.Ticks) }},
	{"invocations", func(u scale.Usage) float64 { return float64(u.Invocations) }},
	{"GB-seconds", func(u scale.Usage) float64 { return u.GBSeconds }},
}

// cost measures the usage behind docs/cost.md.
func (b *bench) cost() []row {
	const podChanges = 900
	var idle []scale.Usage
	var busy scale.Usage
	for _, services := range []int{10, 100, 1000} {
		fleet := b.newFleet("cost", services, scale.Options{Nodes: max(3, services/10)})
		fleet.Populate(services, 0)
		// Long enough for the sweep to go round at the largest size.
		idle = append(idle, fleet.Idle(time.Hour))
		if services == 100 {
			busy = fleet.PodChanges(podChanges)
		}
	}
	minutes, changes := []row{heading("An idle minute, with 10 / 100 / 1000 Services")}, []row{
		heading("One pod change, beyond the idle rate"),
	}
	for _, item := range billed {
		var rates []string
		for _, usage := range idle {
			rates = append(rates, fmt.Sprintf("%.1f", item.count(usage)/usage.Elapsed.Minutes()))
		}
		minutes = append(minutes, figure(item.name, "%s", strings.Join(rates, " / ")))
		background := item.count(idle[1]) / idle[1].Elapsed.Minutes() * busy.Elapsed.Minutes()
		changes = append(changes, figure(item.name, "%.2f", (item.count(busy)-background)/podChanges))
	}
	return append(minutes, changes...)
}
