package transport

import (
	"net"
	"sync"

	"github.com/opscast/opscast/internal/bell"
)

const (
	// batchBytes is about the most that one Receive returns, so that it is
	// still in the cache when it is read.
	batchBytes = 512 << 10
	// batchPackets bounds a batch of very short packets.
	batchPackets = 8192
)

// A batch is packets and the memory that they lie in.
type batch struct {
	data    []byte
	packets []Packet
}

// An inbox carries copies of packets from any goroutines to one, and holds the
// senders back while it is full.
type inbox struct {
	arrived, interrupted bell.Bell
	done                 chan struct{}

	mu             sync.Mutex
	filling, taken batch
	room           chan struct{} // closed by the next receive; nil while no sender waits
}

func newInbox() *inbox {
	return &inbox{arrived: bell.New(), interrupted: bell.New(), done: make(chan struct{})}
}

// put adds p, unless the inbox or cancel is closed before there is room.
func (in *inbox) put(p Packet, cancel <-chan struct{}) {
	for room := in.add(p); room != nil; room = in.add(p) {
		select {
		case <-room:
		case <-in.done:
			return
		case <-cancel:
			return
		}
	}
	in.arrived.Ring()
}

// add adds p, or else returns what to wait for.
func (in *inbox) add(p Packet) (room <-chan struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	b := &in.filling
	start := len(b.data)
	if start >= batchBytes || len(b.packets) >= batchPackets {
		if in.room == nil {
			in.room = make(chan struct{})
		}
		return in.room
	}
	b.data = append(b.data, p.Data...)
	p.Data = b.data[start:len(b.data):len(b.data)]
	b.packets = append(b.packets, p)
	return nil
}

// Receive implements Conn.
func (in *inbox) Receive(wait bool) ([]Packet, error) {
	for !bell.Fired(in.done) {
		if wait && bell.Fired(in.interrupted) {
			return nil, ErrInterrupted
		}
		if packets := in.take(); len(packets) > 0 || !wait {
			return packets, nil
		}
		select {
		case <-in.arrived:
		case <-in.done:
		case <-in.interrupted:
			return nil, ErrInterrupted
		}
	}
	return nil, net.ErrClosed
}

func (in *inbox) take() []Packet {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.filling.packets) == 0 {
		return nil
	}
	in.taken, in.filling = in.filling, batch{in.taken.data[:0], in.taken.packets[:0]}
	if in.room != nil {
		close(in.room)
		in.room = nil
	}
	return in.taken.packets
}

// Interrupt implements Conn.
func (in *inbox) Interrupt() { in.interrupted.Ring() }

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !bell.Fired(in.done) {
		close(in.done)
	}
}
