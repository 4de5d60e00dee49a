package core

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/convert"
)

// Kind is what a Task does.
type Kind string

// The first two write to Kubernetes. A shell should not let the others wait behind them.
const (
	SyncService      Kind = "SyncService"
	SyncGates        Kind = "SyncGates"
	PublishService   Kind = "PublishService"
	PublishEndpoints Kind = "PublishEndpoints"
	PublishNodes     Kind = "PublishNodes"
	PublishInventory Kind = "PublishInventory"
	CheckEcho        Kind = "CheckEcho"
)

// Task is a piece of work on one Service or pod, or with no Key on the cluster.
// It carries no state: it reads the current one when it runs.
type Task struct {
	Kind Kind
	Key  events.Key
}

// Queue has the semantics of client-go's delaying workqueue: equal waiting tasks
// merge, the earliest of several delays wins, and one task never runs twice at once.
type Queue interface {
	Add(Task)
	AddAfter(Task, time.Duration)
}

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 15 * time.Second
)

// failure is an unbroken run of one task's errors.
type failure struct {
	since time.Time
	delay time.Duration
	// lasting is the error at the time that the failures had outlasted patience. It is not updated, since the new request
	// ID in each error would rewrite conditions at every retry.
	lasting string
}

// Run does the tasks, publishing their events together. It queues its own retries.
func (f *Forwarder) Run(ctx context.Context, tasks ...Task) {
	var batch []*outgoing
	for _, task := range tasks {
		switch task.Kind {
		case SyncService:
			f.finishWrite(ctx, task, f.syncService(ctx, task.Key))
		case SyncGates:
			f.finishWrite(ctx, task, f.syncGates(ctx, task.Key))
		case CheckEcho:
			f.whenStarted(f.checkEcho)
		default:
			if out := f.prepare(task); out != nil {
				batch = append(batch, out)
			}
		}
	}
	f.publish(ctx, batch)
}

func (f *Forwarder) finishWrite(ctx context.Context, task Task, err error) {
	if ctx.Err() != nil {
		return
	}
	if apierrors.IsNotFound(err) {
		// The watch is about to report the deletion.
		err = nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.finish(task, err)
}

// finish records how a task ended, and retries it if it failed.
func (f *Forwarder) finish(task Task, err error) {
	run := f.failures[task]
	if err == nil {
		delete(f.failures, task)
		if run != nil && run.lasting != "" {
			f.resyncAffected(task)
		}
		return
	}
	now := f.config.Now()
	if run == nil {
		run = &failure{since: now}
		f.failures[task] = run
	}
	run.delay = min(max(2*run.delay, firstRetry), lastRetry, f.config.InventoryInterval)
	f.queue.AddAfter(task, run.delay)
	if !apierrors.IsConflict(err) {
		f.config.Log.Warn("task failed", "task", task.Kind, "key", task.Key, "retryIn", run.delay.String(), "error", err)
	}
	if run.lasting == "" && now.Sub(run.since) >= f.patience() {
		run.lasting = err.Error()
		f.warnOfFailure(task, run.lasting)
		f.resyncAffected(task)
	}
}

func (f *Forwarder) resyncAffected(task Task) {
	switch task.Kind {
	case PublishService, PublishEndpoints:
		f.queue.Add(Task{SyncService, task.Key})
	case PublishNodes, PublishInventory:
		f.resyncWaiting()
	}
}

func (f *Forwarder) resyncWaiting() {
	for _, s := range f.tracked() {
		if s.verdict == nil {
			f.queue.Add(Task{SyncService, s.ref.Key})
		}
	}
}

// warnOfFailure records a warning Event for the failures that the Ready condition will not show.
func (f *Forwarder) warnOfFailure(task Task, cause string) {
	s := f.services[task.Key]
	switch {
	case task.Kind == SyncGates:
		f.warnOfStuckGate(task.Key, cause)
	case s == nil || s.departed:
	case task.Kind == SyncService:
		f.warn(s, events.Notice{Reason: convert.ReasonUpdateFailed, Message: fmt.Sprintf(
			"The forwarder cannot update this Service: %s. Check its RBAC role and your admission policies; it keeps trying.",
			cause)})
	case task.Kind == PublishEndpoints && (s.verdict != nil || s.inherited):
		// Ready describes the spec and stays as it is, so only an Event tells of this.
		f.warn(s, f.publishFailed("this Service's endpoints", cause))
	}
}

func (f *Forwarder) lastingFailure(kind Kind, key events.Key) string {
	if run := f.failures[Task{kind, key}]; run != nil {
		return run.lasting
	}
	return ""
}
