package harness

import (
	"context"
	"errors"
	"time"

	"github.com/aws/smithy-go"

	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/record"
)

const (
	serviceELB = "elasticloadbalancing"
	serviceEC2 = "ec2"
)

// Fault is what goes wrong with one call.
type Fault int

// A lost reply is an error after the call took effect.
const (
	NoFault Fault = iota
	KillBefore
	KillAfter
	LoseReply
	ServerError
	Throttle
)

func (f Fault) String() string {
	return [...]string{"no fault", "killed before", "killed after", "reply lost", "server error", "throttled"}[f]
}

// Chaos holds probabilities, and one hook for a fault at a chosen call.
type Chaos struct {
	// Of each event on the bus. Repeat also makes queues deliver a message again.
	Drop, Repeat, Delay float64
	// Of each call.
	Kill, LoseReply, ServerError, Throttle, Stall float64
	// At, if set, is asked about every call of a function or the forwarder.
	At func(simcall.Call) Fault
	// Latency, if set, adds to the time that a call takes.
	Latency func(simcall.Call) time.Duration
	// Fate, if set, decides on each event instead: one copy per delay.
	Fate func(queue string, body []byte) []time.Duration
}

func (w *World) happens(probability float64) bool {
	return probability > 0 && w.random.Float64() < probability
}

func (w *World) deliver(queue string, body []byte) []time.Duration {
	if w.Chaos.Fate != nil {
		return w.Chaos.Fate(queue, body)
	}
	if w.happens(w.Chaos.Drop) {
		return nil
	}
	delays := []time.Duration{0}
	if w.happens(w.Chaos.Repeat) {
		delays = append(delays, 0)
	}
	for i := range delays {
		if w.happens(w.Chaos.Delay) {
			delays[i] = time.Duration(w.random.Int64N(int64(3 * time.Minute)))
		}
	}
	return delays
}

func (w *World) fault(call simcall.Call) Fault {
	chaos := w.Chaos
	switch {
	case chaos.At != nil:
		return chaos.At(call)
	case w.happens(chaos.Kill / 2):
		return KillBefore
	case w.happens(chaos.Kill / 2):
		return KillAfter
	case w.happens(chaos.LoseReply):
		return LoseReply
	case w.happens(chaos.ServerError):
		return ServerError
	case w.happens(chaos.Throttle):
		return Throttle
	}
	return NoFault
}

var errConnection = errors.New("connection reset")

// intercept surrounds every call of the functions and the forwarder.
func (w *World) intercept(ctx context.Context, call simcall.Call, perform func() error) (err error) {
	latency := w.latency(call.Service)
	if w.Chaos.Latency != nil {
		latency += w.Chaos.Latency(call)
	}
	// This is cloud.Do's deadline, on the fake clock. The worst case is a write that lands just then.
	left, bounded := cloud.TimeLeft(ctx)
	givenUp := bounded && latency > left && (call.Service == serviceELB || call.Service == serviceEC2)
	if givenUp {
		latency = left
	}
	w.pause(latency)
	fault := w.fault(call)
	if givenUp && fault == NoFault {
		fault = LoseReply
	}
	if fault != NoFault {
		w.log.Info("fault", "function", call.Caller, "action", call.Action, "fault", fault.String())
	}
	switch fault {
	case KillBefore:
		return w.die()
	case ServerError:
		return &smithy.GenericAPIError{Code: "ServiceUnavailable", Message: "injected", Fault: smithy.FaultServer}
	case Throttle:
		return &smithy.GenericAPIError{Code: "ThrottlingException", Message: "injected"}
	}
	checked := func() error { return w.Checked(ctx, call, perform) }
	if w.options.Watch != nil {
		err = w.options.Watch(ctx, call, checked)
	} else {
		err = checked()
	}
	if call.Service == serviceELB || call.Service == serviceEC2 {
		w.Calls = append(w.Calls, Call{Call: call, At: w.now, Err: err})
	}
	switch fault {
	case KillAfter:
		return w.die()
	case LoseReply:
		return errConnection
	}
	return err
}

// die ends the invocation. The forwarder is not a coroutine, so for it the call only fails.
func (w *World) die() error {
	if w.current != nil {
		panic(errKilled)
	}
	return errConnection
}

// Writes counts the successful writes among Calls.
func (w *World) Writes() (count int) {
	for _, call := range w.Calls {
		if call.Write && call.Err == nil {
			count++
		}
	}
	return count
}

// HoldRuleWriter delays the next pass on node rules, as a large cluster does, so that claims pile up.
func (w *World) HoldRuleWriter(delay time.Duration) {
	ruleState, err := w.Stack().Table.NodeRuleState(context.Background())
	w.Must(err)
	w.Must(ruleState.Update(context.Background(), func(ruleState *record.NodeRuleState) error {
		ruleState.NextAt = w.now.Add(delay)
		return nil
	}))
}
