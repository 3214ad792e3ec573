package store

import (
	"os"
	"sync"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// A Ring is a Store of a live channel's newest [content.RingBlocks] blocks.
type Ring struct {
	mu    sync.RWMutex
	slots slotFile
	held  interval.Set
	end   int64
}

func newRing() *Ring {
	return &Ring{slots: slotFile{format: "opsswarm ring 1\n", proofRoom: content.LiveProofSize, dataRoom: content.LiveBlockSize}}
}

// ScratchRing makes a ring in the temporary folder, which lasts until it is closed.
func ScratchRing() (r *Ring, err error) {
	r = newRing()
	r.slots.File, err = scratchFile(os.TempDir())
	return r, err
}

// OpenRing opens or makes a ring, and keeps those of its blocks that verify.
func OpenRing(path string, id content.ID) (*Ring, error) {
	r := newRing()
	if err := r.slots.open(path); err != nil {
		return nil, err
	}
	var b swarmmsg.Block
	for slot := range int64(content.RingBlocks) {
		if r.slots.read(slot, &b) != nil || b.Index%content.RingBlocks != slot {
			continue
		}
		if place, err := id.Verify(&b); err == nil {
			r.note(b.Index, place)
		}
	}
	return r, nil
}

func (r *Ring) note(index int64, place content.Place) {
	if index >= r.held.End() {
		if r.end = 0; place.Last {
			r.end = index + 1
		}
	}
	held := r.held.Merge(interval.Of(index))
	r.held = held.Subtract(interval.Range(0, held.End()-content.RingBlocks))
}

// Held implements [Source].
func (r *Ring) Held() interval.Set {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.held
}

// End implements [Source]. It returns to 0 when a new broadcast starts.
func (r *Ring) End() int64 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.end
}

// Get implements [Source].
func (r *Ring) Get(index int64, b *swarmmsg.Block) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.held.Contains(index) {
		return ErrAbsent
	}
	return r.slots.read(index%content.RingBlocks, b)
}

// Put implements [Store]. It ignores a block that is too old for the ring.
func (r *Ring) Put(b *swarmmsg.Block, place content.Place) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b.Index < r.held.End()-content.RingBlocks || r.held.Contains(b.Index) {
		return nil
	}
	err := r.slots.write(b.Index%content.RingBlocks, b)
	if err == nil {
		r.note(b.Index, place)
	}
	return err
}

// Sync returns once the blocks are on disk.
func (r *Ring) Sync() error { return r.slots.Sync() }

// Close closes the ring's file.
func (r *Ring) Close() error { return r.slots.Close() }
