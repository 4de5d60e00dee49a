package cli

import (
	"strings"
	"testing"

	"nlbsync.dev/nlbsync/events"
)

func TestStatusGivesEachCauseOnce(t *testing.T) {
	for name, c := range map[string]struct {
		state  serviceState
		reason string
		lines  []string
	}{
		"serving": {state: serviceState{Ready: true, Serving: true, Reason: "Reconciled"}, reason: "Reconciled"},
		"ready, and serving no one": {
			serviceState{
				Ready: true, Reason: "Reconciled", NotServing: &events.Notice{Reason: "NoReadyPods", Message: "No pod."},
			},
			"NoReadyPods", []string{"shop/web: No pod."},
		},
		"two causes": {
			serviceState{Reason: "InvalidSpec", Message: "Bad.", NotServing: &events.Notice{Message: "No pod."}},
			"InvalidSpec", []string{"shop/web: Bad.", "shop/web: No pod."},
		},
		"one cause of both": {
			serviceState{Reason: "QuotaExceeded", Message: "Full.", NotServing: &events.Notice{Message: "No rule. Full."}},
			"QuotaExceeded", []string{"shop/web: No rule. Full."},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			c.state.Service = "shop/web"
			(&statusTable{Services: []serviceState{c.state}}).print(&App{Out: &out, Err: &out})
			table, causes, _ := strings.Cut(strings.TrimSpace(out.String()), "\n\n")
			if !strings.Contains(table, " "+c.reason+" ") || causes != strings.Join(c.lines, "\n") {
				t.Errorf("want the reason %s and the lines %q, got\n%s", c.reason, c.lines, &out)
			}
		})
	}
}
