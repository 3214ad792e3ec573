package store

import (
	"container/list"
	"fmt"
	"sync"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// MinPoolSize leaves room for the blocks that several nodes are waiting for.
const MinPoolSize = 16 << 20

// A Pool holds blocks of many channels in one temporary file of bounded size.
// When it is full, the block that was used longest ago makes room.
type Pool struct {
	mu       sync.Mutex
	slots    slotFile
	capacity int
	byAge    list.List // of *pooled, the most recently used first
	blocks   map[blockName]*list.Element
	held     map[content.ID]interval.Set
}

type blockName struct {
	channel content.ID
	index   int64
}

type pooled struct {
	blockName
	slot int64
}

// OpenPool makes a pool of at most size bytes in dir.
func OpenPool(dir string, size int64) (*Pool, error) {
	if size < MinPoolSize {
		return nil, fmt.Errorf("a cache needs at least %d MiB", MinPoolSize>>20)
	}
	file, err := scratchFile(dir)
	if err != nil {
		return nil, err
	}
	p := &Pool{
		slots:  slotFile{File: file, proofRoom: content.MaxProofSize, dataRoom: content.FileBlockSize},
		blocks: map[blockName]*list.Element{},
		held:   map[content.ID]interval.Set{},
	}
	p.capacity = int(size / p.slots.offset(1))
	return p, nil
}

// Close frees the pool's disk space.
func (p *Pool) Close() error { return p.slots.Close() }

// Channel returns the part of the pool that holds one channel. It never knows the
// channel's end.
func (p *Pool) Channel(id content.ID) Store { return poolShare{p, id} }

type poolShare struct {
	*Pool
	id content.ID
}

func (s poolShare) End() int64 { return 0 }

func (s poolShare) Held() interval.Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[s.id]
}

func (s poolShare) Get(index int64, b *swarmmsg.Block) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	element := s.blocks[blockName{s.id, index}]
	if element == nil {
		return ErrAbsent
	}
	s.byAge.MoveToFront(element)
	return s.slots.read(element.Value.(*pooled).slot, b)
}

func (s poolShare) Put(b *swarmmsg.Block, _ content.Place) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := blockName{s.id, b.Index}
	if s.blocks[name] != nil {
		return nil
	}
	element := s.vacate()
	entry := element.Value.(*pooled)
	if err := s.slots.write(entry.slot, b); err != nil {
		return err
	}
	s.byAge.MoveToFront(element)
	entry.blockName, s.blocks[name] = name, element
	s.held[s.id] = s.held[s.id].Merge(interval.Of(b.Index))
	return nil
}

// vacate returns the last element, which then holds no block.
func (p *Pool) vacate() *list.Element {
	if n := p.byAge.Len(); n < p.capacity {
		return p.byAge.PushBack(&pooled{slot: int64(n)})
	}
	oldest := p.byAge.Back()
	if name := oldest.Value.(*pooled).blockName; p.blocks[name] == oldest {
		delete(p.blocks, name)
		if p.held[name.channel] = p.held[name.channel].Subtract(interval.Of(name.index)); len(p.held[name.channel]) == 0 {
			delete(p.held, name.channel)
		}
	}
	return oldest
}
