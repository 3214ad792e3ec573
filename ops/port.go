package ops

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/ops/internal/stream"
	"github.com/opscast/opscast/transport"
)

// A port is a receiving socket, shared by the subscribers of the topics on it.
type port struct {
	p     *Participant
	key   socketKey
	conn  transport.Conn
	pump  *pump
	users atomic.Int32 // changed under p.mu

	// mu guards all down to the next gap. It is taken before an inbox's.
	mu          sync.Mutex
	classic     classicIn
	streams     map[uint64][]*inbox
	crowd       crowd
	bestEffort  map[*inbox]bool // those to whom an overrun is a loss
	touched     []*inbox
	kernelDrops uint64

	// linkMu guards the state of tcp connections, and who is told of it.
	linkMu    sync.Mutex
	connected map[netip.AddrPort]bool
	watchers  map[*inbox]bool
	links     signal
}

func (p *Participant) newPort(key socketKey, lossless bool) *port {
	pt := &port{
		p: p, key: key, streams: map[uint64][]*inbox{}, bestEffort: map[*inbox]bool{},
		connected: map[netip.AddrPort]bool{}, watchers: map[*inbox]bool{},
	}
	pt.classic.init(pt, lossless)
	return pt
}

func (pt *port) start(conn transport.Conn) {
	pt.conn, pt.pump = conn, newPump(pt.p, conn, pt.handle)
	pt.pump.start()
}

// acquirePort returns the port of a topic, unless one is given.
func (p *Participant) acquirePort(t *topic, pt *port) (*port, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, ErrClosed
	}
	if pt == nil {
		pt = p.ports[t.key()]
	}
	if pt == nil {
		pt = p.newPort(t.key(), t.lossless())
		conn, err := p.openReceiver(t, pt.connection)
		if err != nil {
			return nil, err
		}
		pt.start(conn)
		p.ports[pt.key] = pt
	}
	pt.users.Add(1)
	return pt, nil
}

func (p *Participant) releasePort(pt *port) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pt.users.Add(-1) > 0 {
		return
	}
	if p.ports[pt.key] == pt {
		delete(p.ports, pt.key)
	}
	pt.pump.stop() // under the lock, so that the address is free for the next subscriber
	pt.mu.Lock()
	pt.classic.stop()
	pt.mu.Unlock()
}

func (pt *port) attach(in *inbox) {
	pt.mu.Lock()
	if !in.topic.reliable() {
		pt.bestEffort[in] = true
	}
	if in.stream != nil {
		pt.streams[in.stream.id] = append(pt.streams[in.stream.id], in)
	} else {
		pt.classic.attach(in)
	}
	pt.mu.Unlock()

	pt.linkMu.Lock()
	defer pt.linkMu.Unlock()
	pt.watchers[in] = true
	for peer := range pt.connected {
		in.events.send(connectionEvent(peer, true))
	}
}

func (pt *port) detach(in *inbox) {
	pt.mu.Lock()
	delete(pt.bestEffort, in)
	if in.stream == nil {
		pt.classic.detach(in)
	} else if id := in.stream.id; len(pt.streams[id]) > 0 {
		if pt.streams[id] = without(pt.streams[id], in); len(pt.streams[id]) == 0 {
			delete(pt.streams, id)
		}
	}
	pt.mu.Unlock()

	pt.linkMu.Lock()
	defer pt.linkMu.Unlock()
	delete(pt.watchers, in)
}

func without(list []*inbox, in *inbox) []*inbox {
	return slices.DeleteFunc(list, func(other *inbox) bool { return other == in })
}

func (pt *port) connection(peer netip.AddrPort, up bool) {
	pt.linkMu.Lock()
	defer pt.linkMu.Unlock()
	if up {
		pt.connected[peer] = true
	} else {
		delete(pt.connected, peer)
	}
	for in := range pt.watchers {
		in.events.send(connectionEvent(peer, up))
	}
	pt.links.raise()
}

func (pt *port) connections() []netip.AddrPort {
	pt.linkMu.Lock()
	defer pt.linkMu.Unlock()
	return slices.Collect(maps.Keys(pt.connected))
}

var errBufferFull = errors.New("the socket buffer was full")

// handle hands a batch to the inboxes that want it.
func (pt *port) handle(packets []transport.Packet) {
	pt.mu.Lock()
	defer pt.mu.Unlock()
	now := pt.p.now()
	info := pt.conn.Info()
	overrun := info.Drops > pt.kernelDrops
	if overrun {
		pt.p.drops.add(DropKernel, int64(info.Drops-pt.kernelDrops), info.Local, errBufferFull)
	}
	pt.kernelDrops = info.Drops

	pt.classic.begin(now, overrun)
	for i := range packets {
		if id, ok := stream.TopicOf(packets[i].Data); ok {
			pt.handleStream(now, id, &packets[i], info.ReceiveBuffer)
		} else {
			pt.classic.handle(&packets[i])
		}
	}
	pt.classic.end()

	for _, in := range pt.touched {
		in.touched = false
		in.settle()
	}
	clear(pt.touched)
	pt.touched = pt.touched[:0]
}

// received returns the time to report for a packet that was read at now.
func (p *Participant) received(now time.Duration, packet *transport.Packet) time.Time {
	if packet.Arrived == 0 {
		return p.epoch.Add(now)
	}
	// The stamp is of the wall clock, which may have been set since the epoch. A
	// small difference is only the time between reading the two clocks, and
	// allowing for that would reorder packets.
	const leastStep = 10 * time.Millisecond
	t, since := time.Now(), time.Duration(packet.Arrived-p.epoch.UnixNano())
	if step := t.Round(0).Sub(p.epoch) - t.Sub(p.epoch); step.Abs() > leastStep {
		since -= step
	}
	return p.epoch.Add(min(now, since))
}

func (pt *port) handleStream(now time.Duration, id uint64, packet *transport.Packet, buffer int) {
	inboxes := pt.streams[id]
	if len(inboxes) == 0 {
		pt.classic.strayStream(id, packet)
	} else if len(pt.streams) > 1 && len(pt.bestEffort) > 0 {
		buffer = pt.crowd.share(now, &inboxes[0].stream.load, len(packet.Data), buffer)
	}
	for _, in := range inboxes {
		pt.touch(in)
		in.stream.receiver.SetSocketBuffer(buffer)
		in.stream.handle(now, packet)
	}
}

// touch locks an inbox for the rest of the batch.
func (pt *port) touch(in *inbox) {
	if !in.touched {
		in.mu.Lock()
		in.touched = true
		pt.touched = append(pt.touched, in)
	}
}
