// Package metrics serves a participant's counters to Prometheus.
//
//	http.Handle("/metrics", metrics.Handler(p.Stats))
//
// A program that has a registry of its own adds a [Collector] to it instead.
// docs/monitor.md lists the metrics.
package metrics

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/opscast/opscast/ops"
)

// Handler serves the counters that stats returns at each request.
func Handler(stats func() ops.Stats) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(stats))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// Collector reports the counters that stats returns at each scrape. Publishers or
// subscribers with the same topic and name are added together. To register several
// participants, tell them apart with [prometheus.WrapRegistererWith].
func Collector(stats func() ops.Stats) prometheus.Collector {
	c := &collector{stats: stats}
	counter, gauge := prometheus.CounterValue, prometheus.GaugeValue
	c.drops = c.define(counter, "drops_total", "What was dropped before its topic was known.", "reason")

	c.sent = c.define(counter, "publisher_samples_total", "Samples sent.", "topic", "name")
	c.sentBytes = c.define(counter, "publisher_bytes_total", "Bytes sent.", "topic", "name")
	c.resent = c.define(counter, "publisher_resent_total", "Datagrams sent again to mend a loss.", "topic", "name")
	c.sendDrops = c.define(counter, "publisher_drops_total", "What a publisher dropped.", "topic", "name", "reason")
	c.subscribers = c.define(gauge, "publisher_subscribers", "Subscribers that a publisher knows of.", "topic", "name")
	c.lag = c.define(gauge, "publisher_lag_samples", "Samples that the slowest reliable subscriber has yet to confirm.", "topic", "name")

	c.read = c.define(counter, "subscriber_samples_total", "Samples read.", "topic", "name")
	c.readDrops = c.define(counter, "subscriber_drops_total", "What a subscriber dropped or missed.", "topic", "name", "reason")
	c.deadlines = c.define(counter, "subscriber_deadlines_missed_total", "Deadlines that passed with no sample.", "topic", "name")
	c.queued = c.define(gauge, "subscriber_queued_samples", "Samples that wait to be read.", "topic", "name")
	c.queuedBytes = c.define(gauge, "subscriber_queued_bytes", "Bytes that wait to be read.", "topic", "name")
	c.connections = c.define(gauge, "subscriber_connections", "Connections to tcp publishers.", "topic", "name")
	return c
}

type family struct {
	desc   *prometheus.Desc
	kind   prometheus.ValueType
	labels int
}

type collector struct {
	stats func() ops.Stats
	all   []*family

	drops                                                        *family
	sent, sentBytes, resent, sendDrops, subscribers, lag         *family
	read, readDrops, deadlines, queued, queuedBytes, connections *family
}

func (c *collector) define(kind prometheus.ValueType, name, help string, labels ...string) *family {
	f := &family{prometheus.NewDesc("opscast_"+name, help, labels, nil), kind, len(labels)}
	c.all = append(c.all, f)
	return f
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range c.all {
		descs <- f.desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	stats, t := c.stats(), totals{}
	t.addDrops(c.drops, stats.Drops)
	for _, p := range stats.Publishers {
		var lag uint64
		for _, m := range p.Members {
			lag = max(lag, m.Lag)
		}
		t.add(c.sent, p.Samples, p.Topic, p.Name)
		t.add(c.sentBytes, p.Bytes, p.Topic, p.Name)
		t.add(c.resent, p.Resent, p.Topic, p.Name)
		t.add(c.subscribers, uint64(p.Subscribers), p.Topic, p.Name)
		t.add(c.lag, lag, p.Topic, p.Name)
		t.addDrops(c.sendDrops, p.Drops, p.Topic, p.Name)
	}
	for _, s := range stats.Subscribers {
		t.add(c.read, s.Samples, s.Topic, s.Name)
		t.add(c.deadlines, s.DeadlinesMissed, s.Topic, s.Name)
		t.add(c.queued, uint64(s.Queued), s.Topic, s.Name)
		t.add(c.queuedBytes, uint64(s.QueuedBytes), s.Topic, s.Name)
		t.add(c.connections, uint64(s.Connections), s.Topic, s.Name)
		t.addDrops(c.readDrops, s.Drops, s.Topic, s.Name)
	}
	for s, value := range t {
		metrics <- prometheus.MustNewConstMetric(s.desc, s.kind, float64(value), s.values[:s.labels]...)
	}
}

type series struct {
	*family
	values [3]string
}

// totals has one entry for each series, since a repeat would fail the whole scrape.
type totals map[series]uint64

func (t totals) add(f *family, n uint64, labels ...string) {
	s := series{family: f}
	for i, label := range labels {
		s.values[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	t[s] += n
}

func (t totals) addDrops(f *family, drops map[ops.Reason]uint64, labels ...string) {
	for reason, n := range drops {
		t.add(f, n, append(labels, string(reason))...)
	}
}
