// Package core turns a cluster's Services, endpoints and nodes into events,
// and the functions' statuses into writes to Kubernetes.
//
// It is synchronous and deterministic. A shell tells it what changed, hands it
// messages from the status queue, and runs the tasks that it queues: package
// kube does so with client-go, and package memcluster in memory.
package core

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"nlbsync.dev/nlbsync/events"
)

// DefaultInventoryInterval is the time between inventories unless Config sets another.
const DefaultInventoryInterval = time.Minute

// Config is fixed for one term as leader.
type Config struct {
	ClusterName string
	// ClusterUID is the UID of the kube-system namespace.
	ClusterUID string
	Term       int64
	TakeOver   bool
	// Bus only appears in messages.
	Bus               string
	InventoryInterval time.Duration

	Now func() time.Time
	// NewID returns a change ID of letters, digits, dots, hyphens or underscores.
	NewID func() string
	// Log may be nil.
	Log *slog.Logger
}

// Publisher sends events and returns each one's error by position, as bus.Publisher does.
type Publisher interface {
	Publish(context.Context, []events.Envelope) []error
}

// Forwarder is one leader's state. It is safe for concurrent use, and holds no
// lock while it writes to Kubernetes or publishes.
type Forwarder struct {
	config    Config
	cluster   Cluster
	queue     Queue
	publisher Publisher

	mu        sync.Mutex
	startedAt time.Time
	started   bool
	counter   int64
	services  map[events.Key]*service
	failures  map[Task]*failure
	nodes     delivery
	echo      echo

	// These indexes keep the work per change independent of the cluster's size.
	selectors       selectorIndex
	weighted        relation // tracked Service to the Services that its actions name
	endpointSources relation // tracked Service to the Services whose endpoints it sends
	hostSources     relation // tracked Service to the Services whose hosts it sends
	endpointInputs  relation // tracked Service to the pods and nodes that its endpoints depend on
	nodeLabels      relation // tracked Service to the node label keys that it needs
	foreign         relation // another controller's Service to itself and its backends
	gateWaits       relation // gated pod to the Services that have not cleared it
	unclaimed       relation // pod with a gate that may become ours, to its namespace
}

// New returns a Forwarder that ignores everything until Start.
func New(config Config, cluster Cluster, queue Queue, publisher Publisher) *Forwarder {
	if config.InventoryInterval <= 0 {
		config.InventoryInterval = DefaultInventoryInterval
	}
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	return &Forwarder{
		config: config, cluster: cluster, queue: queue, publisher: publisher,
		services: map[events.Key]*service{},
		failures: map[Task]*failure{},
	}
}

// Start takes stock of the cluster, whose caches must hold a consistent list made in this term.
func (f *Forwarder) Start() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started, f.startedAt = true, f.config.Now()
	f.queue.Add(Task{Kind: PublishNodes})
	f.queue.Add(Task{Kind: PublishInventory})
	for _, key := range slices.Sorted(slices.Values(f.cluster.Services())) {
		f.selectors.set(key, selectorOf(f.cluster.Service(key)))
		f.observeAndQueue(key)
	}
	for _, s := range f.tracked() {
		f.inherit(s)
	}
	for _, key := range slices.Sorted(slices.Values(f.cluster.GatedPods())) {
		f.queue.Add(Task{SyncGates, key})
	}
}

// Stats is a snapshot for metrics.
type Stats struct {
	Tracked int
	// Waiting counts tracked Services with no status for their current spec in this term.
	Waiting      int
	WaitingPods  int
	FailingTasks int
	// LastEcho is when the functions last answered an inventory.
	LastEcho time.Time
}

// Stats returns the current figures.
func (f *Forwarder) Stats() Stats {
	f.mu.Lock()
	defer f.mu.Unlock()
	stats := Stats{WaitingPods: len(f.gateWaits.forward), FailingTasks: len(f.failures), LastEcho: f.echo.heardAt}
	for _, s := range f.services {
		if s.departed {
			continue
		}
		stats.Tracked++
		if s.verdict == nil {
			stats.Waiting++
		}
	}
	return stats
}

// tracked lists, in key order, the Services that are still in the cluster.
func (f *Forwarder) tracked() []*service {
	list := make([]*service, 0, len(f.services))
	for _, key := range slices.Sorted(maps.Keys(f.services)) {
		if s := f.services[key]; !s.departed {
			list = append(list, s)
		}
	}
	return list
}

// patience is how long a failure must last before it shows on Services.
func (f *Forwarder) patience() time.Duration {
	return min(45*time.Second, 10*f.config.InventoryInterval)
}

func (f *Forwarder) enqueue(kind Kind, keys []events.Key) {
	for _, key := range keys {
		f.queue.Add(Task{kind, key})
	}
}
