package record

// Borrowed is a target group that the user made, and the port that forwards to it.
type Borrowed struct {
	ARN  string `json:"arn"`
	Port int32  `json:"port"`
}

// Health is what the targets worker last saw of a group's targets.
type Health struct {
	// Reason is one of the Serving condition's.
	Reason string `json:"reason"`
	// Node is a healthy target, where that depends on its having pods.
	Node string `json:"node,omitempty"`
	// Under is the digest of what the reading depends on, besides the targets.
	Under string `json:"under,omitempty"`
}
