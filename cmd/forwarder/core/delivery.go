package core

import (
	"time"

	"nlbsync.dev/nlbsync/events"
)

// The functions cannot tell a lost event from one that is still in their queue, so
// they ask for both. A resend therefore waits, and longer for each that went before.
const (
	// queueTime is allowed for each event that an answer asks for.
	queueTime = 20 * time.Millisecond
	// With these, the wait for a few events stays under the default inventory interval.
	minRepeatWait = time.Second
	maxDoublings  = 5

	maxResendWait = 5 * time.Minute
)

// delivery is what the bus has been given of one thing.
type delivery struct {
	// offered is the hash of the last attempt, which may have arrived even if it failed.
	offered   string
	delivered bool
	// forced asks for a publish although nothing has changed.
	forced bool

	// changeID is shared by all attempts at offered. The last had this counter.
	changeID string
	counter  int64
	flight   flight
}

// flight is content that may be in the functions' queue. It is zero once an answer shows that it arrived.
type flight struct {
	sentAt  time.Time
	resends int
	// backlog is the most events that one answer has asked for along with this one.
	backlog int
}

func (f flight) wait() time.Duration {
	wait := time.Duration(f.backlog) * queueTime
	if f.resends > 0 {
		wait = max(wait, minRepeatWait) << min(f.resends, maxDoublings)
	}
	return min(wait, maxResendWait)
}

func (d *delivery) holds(hash string) bool { return d.offered == hash && d.delivered }

// offer reports whether hash needs publishing, and if so records the attempt.
func (d *delivery) offer(hash string) bool {
	if d.holds(hash) && !d.forced {
		return false
	}
	if d.offered != hash {
		*d = delivery{offered: hash}
	}
	d.delivered, d.forced = false, false
	return true
}

// stamp records the header of an attempt, and gives a repeat the ID of the change that it repeats.
func (d *delivery) stamp(header *events.Header, now time.Time) {
	if d.changeID == "" {
		d.changeID = header.ChangeID
	}
	header.ChangeID, d.counter, d.flight.sentAt = d.changeID, header.Version.Counter, now
}

// audit is what the answer to one inventory says of all deliveries.
type audit struct {
	counter int64
	backlog int
	now     time.Time
}

// review takes an answer's word on this delivery, and reports whether to publish again.
func (d *delivery) review(answer audit, missing bool) bool {
	switch {
	case !d.delivered || d.forced || d.counter > answer.counter:
		// A publish is on its way, or has followed the inventory.
		return false
	case !missing:
		d.flight = flight{}
		return false
	}
	d.flight.backlog = max(d.flight.backlog, answer.backlog)
	if answer.now.Before(d.flight.sentAt.Add(d.flight.wait())) {
		return false
	}
	d.flight.resends++
	d.forced = true
	return true
}
