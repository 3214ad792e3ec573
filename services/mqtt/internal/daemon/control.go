package daemon

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/opscast/opscast/internal/web"
)

// controlFile holds a loopback URL with a secret in it, for as long as a broker runs.
// Whoever can read the data folder can so reload, with no API and on any system, and learns the outcome.
const controlFile = "control"

// A serverError stops the daemon.
type serverError struct{ error }

func (d *Daemon) serveHTTP(server *web.Server, handler http.Handler) {
	d.serving.Go(func() {
		if err := server.Serve(d.ctx, handler); err != nil {
			d.fail(serverError{err})
		}
	})
}

func (d *Daemon) serveControl(dir string) error {
	server, err := web.Listen(":0", &web.Options{Logger: d.log})
	if err != nil {
		return err
	}
	secret, path := "/"+rand.Text(), filepath.Join(dir, controlFile)
	d.serveHTTP(server, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(secret)) != 1 {
			http.NotFound(w, r)
		} else if err := d.Reload(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}))
	d.serving.Go(func() {
		<-d.ctx.Done()
		os.Remove(path)
	})
	return os.WriteFile(path, []byte(server.URL()+secret), 0o600)
}

// AskReload has the broker that uses a data folder reload, and returns the outcome.
func AskReload(ctx context.Context, dir string) error {
	absent := fmt.Errorf("no broker runs on the data folder %s (see --data and --conf)", dir)
	address, err := os.ReadFile(filepath.Join(dir, controlFile))
	if errors.Is(err, os.ErrNotExist) {
		return absent
	} else if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(address), nil)
	if err != nil {
		return absent
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", absent, errors.Unwrap(err))
	}
	defer response.Body.Close()
	why, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil || response.StatusCode == http.StatusOK {
		return err
	}
	return fmt.Errorf("nothing was changed: %s", strings.TrimSpace(string(why)))
}
