package ops_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/keyfile"
)

var keyedKinds = []string{"udp stream keyed", "udp reliable keyed"}

// useKeys gives those who join from now on a key file of their own.
func (s *scene) useKeys(keys ...keyfile.Key) (path string) {
	s.topic.KeyFile = filepath.Join(s.TempDir(), "key")
	s.ok(keyfile.Create(s.topic.KeyFile, keys...))
	return s.topic.KeyFile
}

func TestNothingReadableOrReplayableIsOnTheWire(t *testing.T) {
	t.Parallel()
	scenes(t, keyedKinds, func(s *scene) {
		sub, tap := s.subscriber(&ops.SubscriberOptions{Name: "secret reader"}), s.tap()
		var mu sync.Mutex
		var wire [][]byte
		tap.forward(sub.Addr(), func(d []byte) bool {
			mu.Lock()
			defer mu.Unlock()
			wire = append(wire, bytes.Clone(d))
			return true
		})
		pub := s.publisher(0, tap.options("secret writer"))
		s.write(pub, 0, 3, 64)
		s.read(sub, 0, 3, 64)
		s.ok(pub.Close())

		mu.Lock()
		recording := wire
		mu.Unlock()
		for _, secret := range []string{"secret", "kit.Blob", string(blob(0, 16).Body)} {
			same(s, "readable: "+secret, bytes.Contains(bytes.Join(recording, nil), []byte(secret)), false)
		}
		for restarted := range 2 {
			if restarted == 1 {
				s.ok(sub.Close())
				sub = s.subscriber(nil)
			}
			s.tap().send(sub.Addr(), recording...)
			pub = s.publisher(0, nil)
			s.write(pub, 7, 8, 64)
			s.read(sub, 7, 8, 64)
			s.ok(pub.Close())
		}
	})
}

func TestOnlyTheRightKeyIsHeard(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*scene){
		"another key": func(s *scene) { s.useKeys(keyfile.Generate()) },
		"no key":      func(s *scene) { s.topic.KeyFile = "" },
	} {
		t.Run(name, func(t *testing.T) {
			scenes(t, keyedKinds, func(s *scene) {
				sub, friend := s.subscriber(nil), s.publisher(0, nil)
				change(s)
				s.write(s.publisher(0, nil), 9, 10, 8)
				s.until("the stranger is counted", func() bool { return sub.Stats().Drops[ops.DropWrongKey] > 0 })
				s.write(friend, 0, 1, 8)
				s.read(sub, 0, 1, 8)
			})
		})
	}
}

func TestKeysChangeWithoutAStop(t *testing.T) {
	t.Parallel()
	s := newScene(t, "reliable")
	old, fresh := keyfile.Generate(), keyfile.Generate()
	s.useKeys(old, fresh)
	both := s.subscriber(nil)
	path := s.useKeys(old)
	pub := s.publisher(1, nil)
	s.useKeys(fresh)
	onlyFresh := s.subscriber(nil)

	n := 0
	flowUntil := func(what string, holds func() bool) {
		s.until(what, func() bool {
			s.write(pub, n, n+1, 8)
			s.read(both, n, n+1, 8)
			n++
			return holds()
		})
	}
	s.ok(os.WriteFile(path, []byte("half saved"), 0o600))
	flowUntil("the bad file is reported", func() bool { return strings.Contains(s.log.String(), "keeping the old keys") })
	same(s, "heard under the old key", onlyFresh.Stats().Queued, 0)
	s.ok(os.WriteFile(path, keyfile.Marshal(fresh, old), 0o600))
	flowUntil("the new key is in use", func() bool { return onlyFresh.Stats().Queued > 0 })
	same(s, "subscribers that stalled the topic", pub.Stats().Drops[ops.DropSubscriber], 0)
}
