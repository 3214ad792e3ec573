package metrics_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/opscast/opscast/metrics"
	"github.com/opscast/opscast/ops"
)

func stats() ops.Stats {
	return ops.Stats{
		Drops: map[ops.Reason]uint64{ops.DropKernel: 4},
		Publishers: []ops.PublisherStats{
			{Topic: "Pose", Samples: 5, Members: []ops.Member{{Lag: 2}, {Lag: 9}}},
			{Topic: "Pose", Samples: 7},
			{Topic: "Pose", Name: "\"odd\n\xff", Samples: 1},
		},
		Subscribers: []ops.SubscriberStats{{Topic: "Scan", Name: "map", Drops: map[ops.Reason]uint64{ops.DropMissing: 3}}},
	}
}

func scrape(h http.Handler) string {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func TestHandler(t *testing.T) {
	page := scrape(metrics.Handler(stats))
	for _, want := range []string{
		`opscast_publisher_samples_total{name="",topic="Pose"} 12`,
		`opscast_publisher_samples_total{name="\"odd\n` + "\uFFFD" + `",topic="Pose"} 1`,
		`opscast_publisher_lag_samples{name="",topic="Pose"} 9`,
		`opscast_subscriber_drops_total{name="map",reason="missing",topic="Scan"} 3`,
	} {
		if !strings.Contains(page, want+"\n") {
			t.Errorf("no %s in\n%s", want, page)
		}
	}
	if problems, err := testutil.CollectAndLint(metrics.Collector(stats)); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}

func ExampleHandler() {
	handler := metrics.Handler(stats) // for a participant p, pass p.Stats
	for line := range strings.Lines(scrape(handler)) {
		if strings.HasPrefix(line, "opscast_drops_total") {
			fmt.Print(line)
		}
	}
	// Output: opscast_drops_total{reason="kernel"} 4
}
