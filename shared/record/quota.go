package record

import "time"

// Limit is what AWS's refusals have shown about the room for targets on one NLB.
type Limit struct {
	// DrainingCounts means that a target takes up room until it has drained.
	DrainingCounts bool `json:"drainingCounts,omitempty"`
	// Zones holds, for each zone that was full below the stack's quota, how many of the Service's targets AWS accepted. It
	// expires at Until, since targets that others registered may have left by then.
	Zones map[string]int `json:"zones,omitempty"`
	Until time.Time      `json:"until,omitzero"`
}
