package web_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/web"
)

// start serves until the returned function is called, or the test ends.
func start(t *testing.T, opts *web.Options, handler http.HandlerFunc) (s *web.Server, stop func()) {
	s, err := web.Listen(":0", opts)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Serve(ctx, handler) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return s, cancel
}

func TestGuard(t *testing.T) {
	s, _ := start(t, &web.Options{Hosts: []string{"robot.test"}, MaxBody: 10}, func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	if !s.Addr().Addr().IsLoopback() {
		t.Fatalf("listening on %s", s.Addr())
	}
	for _, c := range []struct {
		name, method, host, origin, site, dest, body string
		want                                         int
	}{
		{name: "a script", want: 200},
		{name: "localhost", host: "localhost:80", want: 200},
		{name: "IPv6", host: "[::1]:80", want: 200},
		{name: "an allowed name", host: "Robot.test.", want: 200},
		{name: "its own page", method: "POST", origin: s.URL(), site: "same-origin", want: 200},
		{name: "a link", site: "cross-site", dest: "document", want: 200},
		{name: "a rebound name", host: "other.test", site: "same-origin", want: 403},
		{name: "a name that starts like ours", host: "localhost.other.test", want: 403},
		{name: "another origin", origin: "http://other.test", want: 403},
		{name: "another port", origin: "http://127.0.0.1:1", want: 403},
		{name: "a sandbox", origin: "null", want: 403},
		{name: "a script tag", site: "same-site", dest: "script", want: 403},
		{name: "a frame", site: "cross-site", dest: "iframe", want: 403},
		{name: "a form", method: "POST", site: "cross-site", dest: "document", want: 403},
		{name: "a long body", method: "POST", body: "eleven byte", want: 413},
	} {
		req, err := http.NewRequest(c.method, s.URL(), strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		req.Host = c.host
		req.Header = http.Header{"Origin": {c.origin}, "Sec-Fetch-Site": {c.site}, "Sec-Fetch-Dest": {c.dest}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if resp.StatusCode != c.want || resp.Header.Get("Content-Security-Policy") == "" {
			t.Errorf("%s: got %s, want %d; headers %v", c.name, resp.Status, c.want, resp.Header)
		}
	}
}

func TestShutdownLetsRequestsFinish(t *testing.T) {
	entered := make(chan struct{})
	s, stop := start(t, nil, func(w http.ResponseWriter, r *http.Request) {
		close(entered)
		<-r.Context().Done()
		web.JSON(w, "bye")
	})
	go func() { <-entered; stop() }()
	resp, err := http.Get(s.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); string(body) != `"bye"` {
		t.Errorf("got %q, %v", body, err)
	}
}
