package kube

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"nlbsync.dev/nlbsync/cmd/forwarder/core"
	"nlbsync.dev/nlbsync/events"
)

const metricPrefix = "nlbsync_forwarder_"

type metrics struct {
	registry    *prometheus.Registry
	leader      prometheus.Gauge
	published   *prometheus.CounterVec
	publishTime prometheus.Histogram
	messages    *prometheus.CounterVec
	queueErrors prometheus.Counter
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	return &metrics{
		registry: registry,
		leader: with.NewGauge(prometheus.GaugeOpts{
			Name: metricPrefix + "leader", Help: "1 while this replica holds the Lease.",
		}),
		published: with.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "events_total", Help: "Events offered to EventBridge."}, []string{"type", "result"}),
		publishTime: with.NewHistogram(prometheus.HistogramOpts{
			Name: metricPrefix + "publish_seconds", Help: "Time that EventBridge takes over a batch of events."}),
		messages: with.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "status_messages_total", Help: "Messages read from the status queue."}, []string{"result"}),
		queueErrors: with.NewCounter(prometheus.CounterOpts{
			Name: metricPrefix + "status_queue_errors_total", Help: "Failed calls to the status queue."}),
	}
}

// watchLeader adds the gauges that only a leader has, until stop is called.
func (m *metrics) watchLeader(forwarder *core.Forwarder, queues lanes) (stop func()) {
	term := prometheus.NewRegistry()
	with := promauto.With(term)
	gauge := func(name, help string, value func(core.Stats) int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, func() float64 {
			return float64(value(forwarder.Stats()))
		})
	}
	gauge("services", "Tracked Services.", func(s core.Stats) int64 { return int64(s.Tracked) })
	gauge("waiting_services", "Services with no status for their current spec.", func(s core.Stats) int64 {
		return int64(s.Waiting)
	})
	gauge("waiting_pods", "Pods held by their readiness gate.", func(s core.Stats) int64 { return int64(s.WaitingPods) })
	gauge("failing_tasks", "Publishes and Kubernetes writes that are being retried.", func(s core.Stats) int64 {
		return int64(s.FailingTasks)
	})
	gauge("last_answer_timestamp_seconds", "When the functions last answered an inventory, or 0.",
		func(s core.Stats) int64 { return max(s.LastEcho.Unix(), 0) })
	for _, lane := range queues.all() {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: metricPrefix + "queue_depth", Help: "Tasks that are ready to run.", ConstLabels: prometheus.Labels{
				"queue": lane.name,
			},
		}, func() float64 { return float64(lane.Len()) })
	}
	m.registry.MustRegister(term)
	return func() { m.registry.Unregister(term) }
}

// meteredPublisher counts events and gives each batch a timeout, so that a dead connection leads to a retry.
type meteredPublisher struct {
	core.Publisher
	*metrics
}

func (p meteredPublisher) Publish(ctx context.Context, envelopes []events.Envelope) []error {
	ctx, cancel := context.WithTimeout(ctx, awsTimeout)
	defer cancel()
	start := time.Now()
	errs := p.Publisher.Publish(ctx, envelopes)
	p.publishTime.Observe(time.Since(start).Seconds())
	for i, err := range errs {
		result := "ok"
		if err != nil {
			result = "error"
		}
		p.published.WithLabelValues(string(envelopes[i].DetailType), result).Inc()
	}
	return errs
}
