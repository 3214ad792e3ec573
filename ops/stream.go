package ops

import (
	"slices"
	"sync"
	"time"

	"github.com/opscast/opscast/ops/internal/stream"
	"github.com/opscast/opscast/ops/keyfile"
)

// keyCheckInterval is how often a key file is read again.
const keyCheckInterval = 2 * time.Second

func (p *Participant) streamConfig(t *topic, onEvent func(stream.Event)) (cfg stream.Config, err error) {
	cfg = stream.Config{
		Domain: p.domain.ID, Topic: t.Name, Reliable: t.reliable(), MaxSample: t.SampleMaxSize,
		Epoch: p.epoch, OnEvent: onEvent,
	}
	if t.KeyFile != "" {
		cfg.Keys, err = keyfile.Load(t.KeyFile)
	}
	return cfg, err
}

// A keyWatch follows a topic's key file, so that keys change without a stop.
type keyWatch struct {
	quit chan struct{}
	done sync.WaitGroup
}

// watchKeys calls set, under lock, whenever the file holds other keys. A file
// that cannot be read leaves the old ones in force.
func (p *Participant) watchKeys(t *topic, keys []keyfile.Key, lock sync.Locker, set func([]keyfile.Key)) *keyWatch {
	k := &keyWatch{quit: make(chan struct{})}
	if t.KeyFile == "" {
		return k
	}
	k.done.Go(func() {
		ticker := time.NewTicker(keyCheckInterval)
		defer ticker.Stop()
		for failing := false; ; {
			select {
			case <-k.quit:
				return
			case <-ticker.C:
			}
			fresh, err := keyfile.Load(t.KeyFile)
			if err != nil && !failing {
				p.log.Warn("ops: keeping the old keys", "topic", t.Name, "cause", err)
			}
			if failing = err != nil; !failing && !slices.Equal(fresh, keys) {
				keys = fresh
				lock.Lock()
				set(keys)
				lock.Unlock()
			}
		}
	})
	return k
}

func (k *keyWatch) stop() {
	close(k.quit)
	k.done.Wait()
}

type dropCount struct {
	reason Reason
	count  uint64
}

// streamDrops pairs the protocol's counters with their reasons.
func streamDrops(d stream.Drops) [5]dropCount {
	return [...]dropCount{
		{DropMalformed, d.Malformed},
		{DropChecksum, d.Damaged},
		{DropWrongKey, d.Forged + d.WrongKey + d.ClearText},
		{DropRepeat, d.Duplicate},
		{DropOverLimit, d.Overflow},
	}
}
