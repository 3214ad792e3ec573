package ops

import (
	"errors"
	"net/netip"
	"sync"

	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/transport"
)

// Socket buffers that we ask for when the file names no size. They cost memory
// only while they are full.
const (
	defaultReceiveBuffer = 8 << 20
	maxReceiveBuffer     = 128 << 20
	defaultSendBuffer    = 4 << 20
)

// A socketKey is the same for topics that share a socket.
type socketKey struct {
	transport      config.Transport
	address        string
	port           int
	localInterface string
	topic          string // set where a topic has the socket to itself
}

func keyOf(t *config.Topic, dynamic bool) socketKey {
	key := socketKey{transport: t.Transport, localInterface: t.LocalInterface}
	switch {
	case dynamic && t.Transport == config.UDP && !t.Extended():
		key.localInterface = "" // metadata has room for one such socket
	case dynamic || t.Transport == config.InProcess || t.Port == 0:
		key.topic = t.Name
	default:
		key.address, key.port = t.Address, t.Port
	}
	return key
}

func (t *topic) key() socketKey { return keyOf(&t.Topic, t.dynamic) }

// A bufferWish is the receive buffer to ask for.
type bufferWish struct {
	size   int
	topics int  // of the file, on the socket
	stated bool // by the user, who is then told if the system grants less
}

// with returns the wish of a socket that also serves t. A stated size wins over
// one of ours, and otherwise the larger.
func (w bufferWish) with(t *config.Topic) bufferWish {
	switch {
	case t.InSocketBufferSize > 0 && (!w.stated || t.InSocketBufferSize > w.size):
		w.size, w.stated = t.InSocketBufferSize, true
	case !w.stated:
		w.size = max(w.size, defaultReceiveBuffer, min(4*t.SampleMaxSize, maxReceiveBuffer))
	}
	w.topics++
	return w
}

func bufferWishes(topics []*config.Topic) map[socketKey]bufferWish {
	wishes := make(map[socketKey]bufferWish)
	for _, t := range topics {
		key := keyOf(t, t.Dynamic())
		wishes[key] = wishes[key].with(t)
	}
	return wishes
}

func (p *Participant) receiveBuffer(t *topic) bufferWish { return p.buffers[t.key()].with(&t.Topic) }

func (p *Participant) sharesPort(t *topic) bool { return p.buffers[t.key()].topics > 1 }

func (p *Participant) socketOptions(t *topic) transport.Options {
	return transport.Options{
		LocalInterface: t.LocalInterface, TimeToLive: t.TimeToLive,
		HeartbeatPeriod: p.domain.HeartbeatPeriod, HeartbeatTimeout: p.domain.HeartbeatTimeout,
		ReceiveBuffer: defaultReceiveBuffer, SendBuffer: defaultSendBuffer, QuietBuffers: true,
	}
}

// fixedPeers returns the topic's address as a list, which is empty if it has none.
func (t *topic) fixedPeers() []netip.AddrPort {
	if !t.addr.IsValid() {
		return nil
	}
	return []netip.AddrPort{t.addr}
}

// openReceiver opens the socket on which a topic's samples arrive.
func (p *Participant) openReceiver(t *topic, onConnection func(netip.AddrPort, bool)) (transport.Conn, error) {
	o, wish := p.socketOptions(t), p.receiveBuffer(t)
	o.ReceiveBuffer, o.QuietBuffers, o.SendBuffer = wish.size, !wish.stated, 0
	switch t.Transport {
	case config.UDP:
		return p.network.OpenUDP(t.addr, nil, o)
	case config.TCP:
		o.OnConnection = onConnection
		return p.network.DialTCP(t.fixedPeers(), o)
	case config.InProcess:
		return p.hub.Open(t.Name, true), nil
	}
	return p.network.JoinGroup(t.addr, o)
}

// openFeedback opens a socket that sends only where each packet says.
func (p *Participant) openFeedback(t *topic) (transport.Conn, error) {
	if t.Transport == config.InProcess {
		return p.hub.Open(t.Name, false), nil
	}
	return p.network.OpenUDP(netip.AddrPort{}, nil, p.socketOptions(t))
}

// openSender gives a writer its socket. On datagram transports each has its own,
// so that its address tells it from other publishers. The caller holds p.mu.
func (p *Participant) openSender(w *writer) (err error) {
	t := w.topic
	if w.lane = p.lanes[t.key()]; w.lane == nil {
		w.lane = new(sync.RWMutex)
		p.lanes[t.key()] = w.lane
	}
	o := p.socketOptions(t)
	if t.OutSocketBufferSize > 0 {
		o.SendBuffer, o.QuietBuffers, o.ReceiveBuffer = t.OutSocketBufferSize, false, 0
	}
	switch {
	case t.Transport == config.TCP:
		return p.listen(w, o)
	case t.Transport == config.InProcess:
		w.conn = p.hub.Open(t.Name, false)
	case !t.dynamic && t.Port == 0:
		err = errors.New("a publisher's address needs a port")
	default:
		o.OneWay = !t.streamed() && !t.answered
		w.conn, err = p.network.OpenUDP(netip.AddrPort{}, t.fixedPeers(), o)
	}
	return err
}

// A listener is the tcp server of the publishers that have one address.
type listener struct {
	conn    transport.Conn
	closing bool // its last writer has left; guarded by the participant's lock
	mu      sync.Mutex
	writers map[*writer]struct{}
}

func (p *Participant) listen(w *writer, o transport.Options) (err error) {
	key := w.topic.key()
	l := p.listeners[key]
	if l != nil && l.closing {
		_ = l.conn.Close() // waits until the address is free; its last writer reports
	}
	if l == nil || l.closing {
		l = &listener{writers: map[*writer]struct{}{}}
		o.OnConnection = l.connection
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil {
		if l.conn, err = p.network.ListenTCP(w.topic.addr, o); err != nil {
			return err
		}
		p.listeners[key] = l
	}
	l.writers[w] = struct{}{}
	w.conn, w.listener = l.conn, l
	return nil
}

func (l *listener) connection(peer netip.AddrPort, up bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := range l.writers {
		w.events.send(connectionEvent(peer, up))
		w.changed.raise()
	}
}

// closeSender ends a writer's use of its socket. It may be called twice.
func (p *Participant) closeSender(w *writer) error {
	if l := w.listener; l != nil {
		p.mu.Lock()
		l.mu.Lock()
		delete(l.writers, w)
		last := len(l.writers) == 0
		l.closing = last
		l.mu.Unlock()
		p.mu.Unlock()
		if !last {
			return nil
		}
		defer p.forgetListener(w.topic.key(), l)
	}
	return w.conn.Close()
}

func (p *Participant) forgetListener(key socketKey, l *listener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listeners[key] == l {
		delete(p.listeners, key)
	}
}
