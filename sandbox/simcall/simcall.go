// Package simcall is the seam through which tests watch, delay, fail and
// authorize the calls that the simulated AWS services receive.
package simcall

import "context"

// Call is one request to a simulated service.
type Call struct {
	// Service is the IAM prefix: elasticloadbalancing, ec2, dynamodb, sqs or events.
	Service string
	Action  string
	// Caller is a function's name, "forwarder" or "user".
	Caller string
	Write  bool
	// Input is the SDK's input struct for Action.
	Input any
	// Access lists what IAM would evaluate for the call against the present state.
	Access func() []Access
}

// Access is one IAM decision. A call is allowed when all of its decisions are.
type Access struct {
	Action   string `json:"action"`
	Resource string `json:"resource"`
	// Context holds condition keys, such as aws:ResourceTag/KEY and aws:TagKeys.
	Context map[string][]string `json:"context,omitempty"`
}

// Interceptor surrounds a call, outside the simulator's lock. Not running
// perform loses the request; returning an error after it loses the reply.
type Interceptor func(ctx context.Context, call Call, perform func() error) error
