package msgsim

import (
	"cmp"
	"container/heap"
	"context"
	"crypto/md5"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"nlbsync.dev/nlbsync/shared/topology"
)

type message struct {
	id, body, md5     string
	sentAt, visibleAt time.Time
	receives          int
	// order breaks ties between messages that become visible together.
	order, index int
}

// receipt is valid until the message is received again.
func (m *message) receipt() string { return m.id + "#" + strconv.Itoa(m.receives) }

func (m *message) compare(other *message) int {
	return cmp.Or(m.visibleAt.Compare(other.visibleAt), cmp.Compare(m.order, other.order))
}

// timeline is a heap of messages by the time at which they can be received.
type timeline []*message

func (t timeline) Len() int           { return len(t) }
func (t timeline) Less(i, j int) bool { return t[i].compare(t[j]) < 0 }
func (t timeline) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].index, t[j].index = i, j
}

func (t *timeline) Push(value any) {
	m := value.(*message)
	m.index, *t = len(*t), append(*t, m)
}

func (t *timeline) Pop() any {
	last := len(*t) - 1
	m := (*t)[last]
	(*t)[last], *t = nil, (*t)[:last]
	return m
}

type queue struct {
	name        string
	visibility  time.Duration
	deadLetters *queue
	timeline    timeline
	byID        map[string]*message
	added       int
	// changed is closed when a message may be visible sooner than was known. It is nil while nobody waits.
	changed chan struct{}
}

func newQueue(name string, visibility time.Duration, deadLetters *queue) *queue {
	return &queue{name: name, visibility: visibility, deadLetters: deadLetters, byID: map[string]*message{}}
}

func (q *queue) add(m *message) {
	q.added++
	m.order, q.byID[m.id] = q.added, m
	heap.Push(&q.timeline, m)
	q.wakeWaiters()
}

func (q *queue) remove(m *message) {
	heap.Remove(&q.timeline, m.index)
	delete(q.byID, m.id)
}

func (q *queue) wakeWaiters() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

func (q *queue) receive(now time.Time, limit int, visibility time.Duration) []*message {
	var received []*message
	for len(received) < limit && len(q.timeline) > 0 && !q.timeline[0].visibleAt.After(now) {
		m := q.timeline[0]
		q.remove(m)
		if q.deadLetters != nil && m.receives >= topology.MaxReceiveCount {
			q.deadLetters.add(m)
			continue
		}
		received = append(received, m)
	}
	for _, m := range received {
		m.receives++
		m.visibleAt = now.Add(visibility)
		q.add(m)
	}
	return received
}

func (s *Sim) enqueue(q *queue, body string, delay time.Duration) *message {
	now, sum := s.options.Now(), md5.Sum([]byte(body))
	m := &message{id: s.newID(), body: body, md5: hex.EncodeToString(sum[:]), sentAt: now, visibleAt: now.Add(delay)}
	q.add(m)
	return m
}

// QueueURL returns the URL of the queue with that name.
func (s *Sim) QueueURL(name string) string {
	return s.options.BaseURL + "/" + s.options.Account + "/" + name
}

// QueueARN returns the ARN of a queue, given its name or URL.
func (s *Sim) QueueARN(queue string) string { return s.arn("sqs", lastSegment(queue)) }

// NextVisible returns when a queue, given by name or URL, next has a message to
// receive. That may be in the past. It returns false for an empty queue.
func (s *Sim) NextVisible(queue string) (time.Time, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[lastSegment(queue)]
	if q == nil || len(q.timeline) == 0 {
		return time.Time{}, false
	}
	return q.timeline[0].visibleAt, true
}

// Await blocks in real time until the queue may have a message to receive, or ctx ends.
func (s *Sim) Await(ctx context.Context, queue string) {
	var due <-chan time.Time
	var changed chan struct{}
	s.mu.Lock()
	if q := s.queues[lastSegment(queue)]; q != nil {
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		changed = q.changed
		if len(q.timeline) > 0 {
			due = time.After(q.timeline[0].visibleAt.Sub(s.options.Now()))
		}
	}
	s.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-changed:
	case <-due:
	}
}

// MessageState says whether a message can be received, and why not.
type MessageState string

// The states that SQS counts.
const (
	Visible  MessageState = "visible"
	InFlight MessageState = "in flight"
	Delayed  MessageState = "delayed"
)

func (m *message) state(now time.Time) MessageState {
	switch {
	case !m.visibleAt.After(now):
		return Visible
	case m.receives > 0:
		return InFlight
	}
	return Delayed
}

// Message is a queued message, as a test sees it.
type Message struct {
	ID, Body  string
	State     MessageState
	VisibleAt time.Time
	Receives  int
}

// Messages returns all that a queue, given by name or URL, holds, without receiving it.
func (s *Sim) Messages(queue string) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[lastSegment(queue)]
	if q == nil {
		return nil
	}
	var messages []Message
	for _, m := range slices.SortedFunc(slices.Values(q.timeline), (*message).compare) {
		messages = append(messages, Message{
			ID: m.id, Body: m.body, State: m.state(s.options.Now()), VisibleAt: m.visibleAt, Receives: m.receives,
		})
	}
	return messages
}
