package memcluster

import (
	"container/heap"
	"context"
	"fmt"
	"time"

	"nlbsync.dev/nlbsync/cmd/forwarder/core"
)

const batchSize = 10

// Driver is one leader's term, run by the caller a step at a time. Give it
// status messages with Receive. It is not safe for concurrent use.
type Driver struct {
	*core.Forwarder
	// Stop ends the watch on the cluster. A driver that is run after Stop, or beside
	// its successor, is a deposed leader.
	Stop  func()
	queue *queue
}

// Start begins a term. Config's Now defaults to the cluster's clock, and its NewID to a counter.
func Start(cluster *Cluster, config core.Config, publisher core.Publisher) *Driver {
	if config.Now == nil {
		config.Now = cluster.now
	}
	if config.NewID == nil {
		count := 0
		config.NewID = func() string {
			count++
			return fmt.Sprintf("change-%d-%d", config.Term, count)
		}
	}
	tasks := &queue{now: config.Now, waiting: map[core.Task]bool{}, due: map[core.Task]time.Time{}}
	forwarder := core.New(config, cluster, tasks, publisher)
	driver := &Driver{Forwarder: forwarder, Stop: cluster.Listen(forwarder), queue: tasks}
	forwarder.Start()
	return driver
}

// Step runs one batch of the tasks that are due, and reports whether there were any.
func (d *Driver) Step(ctx context.Context) bool {
	batch := d.queue.take()
	d.Run(ctx, batch...)
	return len(batch) > 0
}

// Drain runs tasks until none is due.
func (d *Driver) Drain(ctx context.Context) {
	for ctx.Err() == nil && d.Step(ctx) {
	}
}

// NextDue returns when Step will next have work: now, or the time of the earliest
// timer. There is always one, for the next inventory.
func (d *Driver) NextDue() time.Time {
	d.queue.promote()
	if len(d.queue.ready) > 0 || len(d.queue.timers) == 0 {
		return d.queue.now()
	}
	return d.queue.timers[0].at
}

// queue implements core.Queue on the caller's clock.
type queue struct {
	now     func() time.Time
	ready   []core.Task
	waiting map[core.Task]bool
	// timers may hold entries that an earlier one replaced; due has those that count.
	timers timerHeap
	due    map[core.Task]time.Time
}

func (q *queue) Add(task core.Task) {
	if !q.waiting[task] {
		q.waiting[task] = true
		q.ready = append(q.ready, task)
	}
}

func (q *queue) AddAfter(task core.Task, delay time.Duration) {
	at := q.now().Add(delay)
	if earlier, ok := q.due[task]; !ok || at.Before(earlier) {
		q.due[task] = at
		heap.Push(&q.timers, timer{at, task})
	}
}

func (q *queue) promote() {
	now := q.now()
	for len(q.timers) > 0 {
		next := q.timers[0]
		live := q.due[next.task].Equal(next.at)
		if live && next.at.After(now) {
			return
		}
		heap.Pop(&q.timers)
		if live {
			delete(q.due, next.task)
			q.Add(next.task)
		}
	}
}

func (q *queue) take() []core.Task {
	q.promote()
	count := min(len(q.ready), batchSize)
	batch := q.ready[:count:count]
	q.ready = q.ready[count:]
	for _, task := range batch {
		delete(q.waiting, task)
	}
	return batch
}

type timer struct {
	at   time.Time
	task core.Task
}

type timerHeap []timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].at.Before(h[j].at) }
func (h timerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(item any)     { *h = append(*h, item.(timer)) }

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
