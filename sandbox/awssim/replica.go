package awssim

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"time"
)

// replica is a second account that repeats every change late, and answers some of the reads.
// The same changes at the same times give it the same IDs.
type replica struct {
	sim     *Sim
	clock   time.Time
	backlog []change
	routes  *rand.Rand
}

type change struct {
	at    time.Time
	apply func(*Sim)
}

func newReplica(opts Options) *replica {
	r := &replica{routes: rand.New(rand.NewPCG(opts.Seed, 3))}
	opts.StaleReads, opts.Now = 0, func() time.Time { return r.clock }
	r.sim = New(opts)
	return r
}

// catchUp brings the replica to that moment, unless it is past it.
func (r *replica) catchUp(moment time.Time) {
	for len(r.backlog) > 0 && !r.backlog[0].at.After(moment) {
		next := r.backlog[0]
		r.backlog, r.clock = r.backlog[1:], next.at
		r.sim.locked(func() { next.apply(r.sim) })
	}
	r.clock = latest(r.clock, moment)
}

// replicate has the replica, if there is one, repeat a change that was just made.
func (s *Sim) replicate(apply func(*Sim)) {
	if s.replica != nil {
		s.replica.catchUp(s.now.Add(-s.opts.StaleReads))
		s.replica.backlog = append(s.replica.backlog, change{s.now, apply})
	}
}

// mutate makes a change that is no API call.
func (s *Sim) mutate(apply func(*Sim)) {
	s.locked(func() {
		apply(s)
		s.replicate(apply)
	})
}

// run performs an action, or has the replica answer it.
func (s *Sim) run(a *action, in any) (out any, err error) {
	switch {
	case s.replica == nil:
	case a.write:
		kept := copyInput(a, in)
		s.replicate(func(late *Sim) { _, _ = a.run(late, kept) })
	case s.replica.routes.IntN(2) == 0:
		s.replica.catchUp(s.now.Add(-s.opts.StaleReads))
		s.replica.sim.locked(func() { out, err = a.run(s.replica.sim, in) })
		return out, err
	}
	return a.run(s, in)
}

// copyInput guards against a caller that reuses what its input points to.
func copyInput(a *action, in any) any {
	kept := reflect.New(a.input).Interface()
	text, err := json.Marshal(in)
	if err == nil {
		err = json.Unmarshal(text, kept)
	}
	if err != nil {
		panic("awssim: copying the input of " + a.name + ": " + err.Error())
	}
	return kept
}
