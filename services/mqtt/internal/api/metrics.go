package api

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/opscast/opscast/metrics"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
)

func (s *server) stats() (stats engine.Stats) {
	s.broker.Do(func(e *engine.Engine) { stats = e.Stats() })
	return stats
}

func (s *server) nodes(*http.Request) ([]engine.Stats, error) { return []engine.Stats{s.stats()}, nil }

func (s *server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s, metrics.Collector(func() ops.Stats { return s.host.Status().OPS }),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// Describe describes nothing, as the metrics come and go with the configuration.
func (s *server) Describe(chan<- *prometheus.Desc) {}

// Collect makes s a prometheus.Collector.
func (s *server) Collect(out chan<- prometheus.Metric) {
	var labels prometheus.Labels
	emit := func(kind prometheus.ValueType, name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("opsmqtt_"+name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, n int) { emit(prometheus.GaugeValue, name, help, float64(n)) }
	counter := func(name, help string, n uint64) { emit(prometheus.CounterValue, name+"_total", help, float64(n)) }

	stats := s.stats()
	gauge("connections", "Clients that are connected.", stats.Connections)
	gauge("sessions", "Sessions, online and offline.", stats.Sessions)
	gauge("subscriptions", "Subscriptions.", stats.Subscriptions)
	gauge("queued_messages", "Deliveries that wait to be sent or acknowledged.", stats.Queued)
	gauge("queued_bytes", "The size of those deliveries.", stats.QueuedBytes)
	gauge("retained_messages", "Retained messages.", stats.Retained)
	gauge("retained_bytes", "The size of the retained messages.", stats.RetainedBytes)
	counter("messages_received", "Messages that were published.", stats.Received)
	counter("messages_sent", "Messages that were sent to clients.", stats.Sent)
	for why, n := range stats.Drops {
		labels = prometheus.Labels{"reason": string(why)}
		counter("drops", "Messages, subscriptions and connections that were not served.", n)
	}
	status := s.host.Status()
	for name := range status.Tasks {
		p, up := s.progressOf(status, name), 0
		if labels = (prometheus.Labels{"name": name}); p.Up {
			up = 1
		}
		gauge("task_up", "Whether a bridge, rule, webhook or gateway topic reaches its other end.", up)
		gauge("task_queued", "Messages that wait for it.", p.Queued)
		counter("task_handled", "Messages that it passed on.", p.Handled)
		counter("task_failed", "Messages that it gave up.", p.Failed)
	}
}
