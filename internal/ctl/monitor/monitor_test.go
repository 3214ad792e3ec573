package monitor

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/browsertest"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/ctl/ctltest"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/kit/kit/geo"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
)

const (
	kitIDL = "../../kit/idl"
	markup = "<img src=x onerror=alert(1)>"
)

// newScene returns a domain with traffic, whose every text is markup.
func newScene(t *testing.T) *ctltest.Bench {
	b := ctltest.New(t, Commands,
		ctltest.Topic{Name: "Scalars", Type: "kit.Scalars"},
		ctltest.Topic{Name: "Sketches", Type: "kit.Drawing", XML: "<encoding>msgpack</encoding><delivery>reliable</delivery>"},
		ctltest.Topic{Name: "Secret", Type: "kit.Scalars", XML: ctltest.Encrypted},
		ctltest.Topic{Name: "Taken", Type: "kit.Scalars", XML: "<transport>udp</transport><address>127.0.0.1</address>"},
	)
	_, err := ops.NewSubscriber[*kit.Scalars](b.Join("reader"), "Scalars", nil)
	ctltest.Must(t, err)
	p := b.Join(markup)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	publish := func(topic string, next func(i int) codec.Object) {
		pub, err := ops.NewPublisher[codec.Object](p, topic, &ops.PublisherOptions{Name: markup + "\x1b[2J"})
		ctltest.Must(t, err)
		running.Go(func() {
			for i := 0; pub.Write(t.Context(), next(i)) == nil && ctlenv.Sleep(t.Context(), 10*time.Millisecond) == nil; i++ {
				continue
			}
		})
	}
	publish("Scalars", func(i int) codec.Object {
		if i%2 == 0 {
			return &kit.Scalars{Base: codec.Base{Key: "other"}, Medium: 77}
		}
		return &kit.Scalars{Base: codec.Base{Key: markup}, Large: math.MaxInt64, Single: float32(math.NaN()), Precise: float64(i), Text: markup}
	})
	publish("Sketches", func(int) codec.Object { return &kit.Drawing{Path: make([]geo.Point, 100)} })
	publish("Secret", func(int) codec.Object { return &kit.Scalars{Text: "the password"} })
	return b
}

func startMonitor(b *ctltest.Bench, args ...string) (job *ctltest.Job, url string) {
	job = b.Start(append([]string{"monitor", "--listen", ":0"}, args...)...)
	_, url, _ = strings.Cut(job.Stderr.String(), " at ")
	return job, strings.Fields(url)[0]
}

// ask returns the status and the body of an answer.
func ask(t *testing.T, method, url, host string) string {
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	ctltest.Must(t, err)
	req.Host = host
	resp, err := http.DefaultClient.Do(req)
	ctltest.Must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	ctltest.Must(t, err)
	return resp.Status + "\n" + string(body)
}

func TestServer(t *testing.T) {
	t.Parallel()
	b := newScene(t)
	_, url := startMonitor(b, "--idl", kitIDL)
	_, open := startMonitor(b, "--idl", kitIDL, "--clear-text", "--allow-host", "robot.test")
	_, untyped := startMonitor(b)
	ctltest.Contains(t, url, "http://127.0.0.1:")
	for url, want := range map[string]string{
		url + "/metrics":                                     `opscast_topic_publishers{topic="Secret"} 1`,
		open + "/api/samples?topic=Secret":                   "the password",
		url + "/api/samples?topic=Secret":                    "--clear-text",
		untyped + "/api/samples?topic=Scalars":               "--idl",
		url + "/api/samples?topic=Scalars&key=other&plot=no": ",null]",
		untyped + "/api/samples?topic=Sketches":              `"path":"plain.label"`,
		url + "/api/samples?topic=Taken":                     "404",
		url + "/api/samples?topic=Scalars&after=x":           "400",
	} {
		ctltest.Eventually(t, want+" at "+url, func() bool { return strings.Contains(ask(t, "GET", url, ""), want) })
	}
	ctltest.Contains(t, ask(t, "GET", url+"/metrics", ""), `opscast_topic_lost_total{topic="Scalars"} 0`, "opscast_subscriber_samples_total{")
	ctltest.Contains(t, ask(t, "POST", url+"/api/state", ""), "405")
	ctltest.Contains(t, ask(t, "GET", url+"/api/state", "robot.test"), "403")
	ctltest.Contains(t, ask(t, "GET", open+"/api/state", "robot.test"), "200 OK")
	b.Fail("--listen", "monitor", "--listen", strings.TrimPrefix(url, "http://"))
}

func TestPageFindsAnyOfManyKeys(t *testing.T) {
	b := ctltest.New(t, Commands, ctltest.Topic{Name: "Scalars", Type: "kit.Scalars"})
	_, url := startMonitor(b, "--idl", kitIDL)
	pub, err := ops.NewPublisher[*kit.Scalars](b.Join("source"), "Scalars", nil)
	ctltest.Must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for ctlenv.Sleep(t.Context(), 100*time.Millisecond) == nil {
			for i := range maxKeys + 50 {
				_ = pub.Write(t.Context(), &kit.Scalars{Base: codec.Base{Key: fmt.Sprint(i)}, Text: fmt.Sprint("of key ", i)})
			}
		}
	})
	page := browsertest.Open(t, url)
	page.Wait(`document.querySelector("#other-key")?.hidden === false`)
	page.Type("#other-key", "300\r")
	page.Wait(`document.querySelector("#fields").textContent.includes("of key 300")`)
}

func TestPage(t *testing.T) {
	job, url := startMonitor(newScene(t), "--idl", kitIDL)
	page := browsertest.Open(t, url+"/#topic=Scalars")
	says := func(selector, text string) {
		t.Helper()
		page.Wait(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text))
	}
	says("#topics [data-key=Scalars].active", "Hz")
	page.Wait(`document.querySelectorAll("#edges path").length === 4`)
	for _, place := range []string{"#nodes", "#publishers", "#key", "#fields"} {
		says(place, markup)
	}
	if n := browsertest.Eval[int](page, "document.images.length"); n != 1 {
		t.Errorf("text became markup: there are %d images", n)
	}
	says("#fields", "9223372036854775807")
	says("#fields", "NaN")

	const plot = `#plots [data-key="Scalars precise"]`
	page.Wait(fmt.Sprintf(`Number(document.querySelector('%s .readout')?.textContent) > 0`, plot))
	page.Wait(fmt.Sprintf(`document.querySelector('%s canvas').getContext("2d").getImageData(0, 0, 600, 100).data.some(Boolean)`, plot))
	page.Type("#key", "o")
	page.Click(`#fields [data-key="number medium"]`)
	says(`#plots [data-key="Scalars medium"] .readout`, "77")
	page.Click(plot + " .close")
	page.Wait(fmt.Sprintf(`!document.querySelector('%s')`, plot))

	page.Click("#topics [data-key=Sketches]")
	page.Click(`#fields [data-key="group path"]`)
	says("#fields", "and 36 more")
	page.Click(`#nodes [data-key="topic Secret"] rect`)
	says("#sample-note", "--clear-text")
	page.Click("#topics [data-key=Taken]")
	says("#sample-note", "--take-udp")
	page.Type("#filter", "sca")
	page.Wait(`document.querySelectorAll("#topics tbody tr").length === 1`)

	page.Emulate(360, 700, true)
	if !browsertest.Eval[bool](page, "document.documentElement.scrollWidth <= innerWidth") {
		t.Error("the page is too wide for a phone")
	}
	if problems := page.Problems(); len(problems) > 0 {
		t.Errorf("%q", problems)
	}
	job.Interrupt()
	says("#status", "Not connected")
}
