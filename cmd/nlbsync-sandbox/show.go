package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

func (b balancer) show(out io.Writer) {
	fmt.Fprintf(out, "\n  %s: %s NLB %s, %s in %d zones\n", b.service, b.Scheme, *b.LoadBalancerName, b.State.Code,
		len(b.AvailabilityZones))
	if b.tags != "" {
		fmt.Fprintf(out, "    tags: %s\n", b.tags)
	}
	for _, r := range b.groups {
		var targets []string
		for _, target := range r.targets {
			targets = append(targets, fmt.Sprintf("%s:%d", *target.Target.Id, *target.Target.Port))
		}
		slices.Sort(targets)
		listener := fmt.Sprintf("%s %d", r.listener.Protocol, *r.listener.Port)
		if r.weight != nil {
			listener += fmt.Sprintf(", weight %d", *r.weight)
		}
		fmt.Fprintf(out, "    %-17s -> %d healthy: %s\n", listener, r.healthy(), strings.Join(targets, " "))
	}
}

// showWrites counts the successful ELBv2 and EC2 writes of each function, in order of first use.
func showWrites(out io.Writer, calls []awssim.LoggedCall) {
	actions, counts := map[string][]string{}, map[[2]string]int{}
	for _, call := range calls {
		if call.Error != "" || strings.HasPrefix(call.Action, "Describe") {
			continue
		}
		key := [2]string{call.Caller, call.Action}
		if counts[key]++; counts[key] == 1 {
			actions[call.Caller] = append(actions[call.Caller], call.Action)
		}
	}
	if len(actions) == 0 {
		fmt.Fprintln(out, "No ELBv2 or EC2 writes.")
		return
	}
	fmt.Fprintln(out, "ELBv2 and EC2 writes, by function:")
	for _, caller := range slices.Sorted(maps.Keys(actions)) {
		var counted []string
		for _, action := range actions[caller] {
			counted = append(counted, fmt.Sprintf("%d %s", counts[[2]string{caller, action}], action))
		}
		fmt.Fprintf(out, "  %-15s %s\n", caller, strings.Join(counted, ", "))
	}
}
