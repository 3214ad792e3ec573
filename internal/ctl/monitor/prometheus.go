package monitor

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/opscast/opscast/metrics"
)

// metricsHandler serves the traffic of the domain, and the monitor's own counters.
func metricsHandler(t *tracker) http.Handler {
	topic := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("opscast_topic_"+name, help, []string{"topic"}, nil)
	}
	var (
		samples     = topic("samples_total", "Samples that the monitor received.")
		bytes       = topic("bytes_total", "Bytes of data in those samples.")
		lost        = topic("lost_total", "Samples that the monitor missed.")
		age         = topic("age_seconds", "Time since the last sample; absent before the first.")
		publishers  = topic("publishers", "Publishers heard in the last minute.")
		subscribers = topic("subscribers", "Participants that announce a subscriber.")
		peers       = prometheus.NewDesc("opscast_participants", "Other participants that announce themselves.", nil, nil)
	)
	collect := func(out chan<- prometheus.Metric) {
		s := t.snapshot()
		out <- prometheus.MustNewConstMetric(peers, prometheus.GaugeValue, float64(len(s.Peers)))
		for _, state := range s.Topics {
			put := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64) {
				out <- prometheus.MustNewConstMetric(desc, kind, value, state.Name)
			}
			if put(subscribers, prometheus.GaugeValue, float64(state.Subscribers)); state.Skipped != "" {
				continue
			}
			put(samples, prometheus.CounterValue, float64(state.Samples))
			put(bytes, prometheus.CounterValue, float64(state.Bytes))
			put(lost, prometheus.CounterValue, float64(state.Lost))
			put(publishers, prometheus.GaugeValue, float64(state.livePublishers()))
			if state.Age != nil {
				put(age, prometheus.GaugeValue, *state.Age)
			}
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(collect), metrics.Collector(t.watch.Participant.Stats))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// livePublishers leaves out those that are still listed only because the whole
// topic has gone silent.
func (t *topicState) livePublishers() (n int) {
	for _, p := range t.Publishers {
		if *p.Age <= forgetAfter.Seconds() {
			n++
		}
	}
	return n
}
