// Package simdht is a made-up DHT on loopback, for the demo, tests and benchmarks. Its
// nodes route as Kademlia does, and answer get_peers over real sockets.
package simdht

import (
	"errors"
	"math/bits"
	"math/rand/v2"
	"net"
	"slices"
	"sync"

	"github.com/opscast/opscast/services/dht/internal/krpc"
)

const (
	bucketSize = 8
	maxValues  = 100
)

// Swarms gives the peers of an info hash. It is called from many goroutines.
type Swarms func(krpc.ID) []krpc.Addr

// A Network is a set of nodes, without sockets.
type Network struct {
	Nodes  []krpc.Node
	known  [][]krpc.Node // each node's routing table
	swarms Swarms
}

// New makes a network of nodes at these addresses, with the same ids every time.
func New(addrs []krpc.Addr, swarms Swarms) *Network {
	n, random := &Network{Nodes: make([]krpc.Node, len(addrs)), swarms: swarms}, rand.NewChaCha8([32]byte{})
	for i, addr := range addrs {
		n.Nodes[i].Addr = addr
		_, _ = random.Read(n.Nodes[i].ID[:]) // it never fails
	}
	for i, self := range n.Nodes {
		var known []krpc.Node
		var filled [17]int // by the length of the prefix that is shared
		for _, other := range slices.Concat(n.Nodes[i+1:], n.Nodes[:i]) {
			shared := bits.LeadingZeros16(uint16(self.ID[0]^other.ID[0])<<8 | uint16(self.ID[1]^other.ID[1]))
			if filled[shared]++; filled[shared] <= bucketSize {
				known = append(known, other)
			}
		}
		n.known = append(n.known, known)
	}
	return n
}

// Answer appends the reply of the node with that index to a query, which it overwrites.
// A node has a swarm's peers if it knows fewer than eight nodes that are closer.
func (n *Network) Answer(b []byte, node int, m *krpc.Message) []byte {
	m.Sender, m.Nodes, m.Peers = n.Nodes[node].ID, m.Nodes[:0], m.Peers[:0]
	for _, other := range n.known[node] {
		at := len(m.Nodes)
		for at > 0 && m.Target.Compare(&other.ID, &m.Nodes[at-1].ID) < 0 {
			at--
		}
		if at < bucketSize {
			m.Nodes = slices.Insert(m.Nodes[:min(len(m.Nodes), bucketSize-1)], at, other)
		}
	}
	if len(m.Nodes) < bucketSize || m.Target.Compare(&m.Sender, &m.Nodes[bucketSize-1].ID) < 0 {
		m.Peers = append(m.Peers, n.swarms(m.Target)...)
	}
	if len(m.Peers) > maxValues {
		rand.Shuffle(len(m.Peers), func(i, j int) { m.Peers[i], m.Peers[j] = m.Peers[j], m.Peers[i] })
		m.Peers = m.Peers[:maxValues]
	}
	return m.AppendReply(b)
}

// Listen starts a network on 127.0.0.1, and returns the address of one node.
func Listen(nodes int, swarms Swarms) (bootstrap string, stop func(), err error) {
	var conns []*net.UDPConn
	var addrs []krpc.Addr
	var serving sync.WaitGroup
	stop = func() {
		for _, conn := range conns {
			_ = conn.Close() // nothing is buffered
		}
		serving.Wait()
	}
	for range nodes {
		conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			stop()
			return "", nil, err
		}
		conns, addrs = append(conns, conn), append(addrs, krpc.AddrFrom(conn.LocalAddr().(*net.UDPAddr).AddrPort()))
	}
	network := New(addrs, swarms)
	for i, conn := range conns {
		serving.Go(func() { network.serve(i, conn) })
	}
	return addrs[0].AddrPort().String(), stop, nil
}

func (n *Network) serve(node int, conn *net.UDPConn) {
	var m krpc.Message
	var reply []byte
	for buffer := make([]byte, 1500); ; {
		size, from, err := conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil && m.Parse(buffer[:size]) == nil && m.Kind == krpc.Query {
			reply = n.Answer(reply[:0], node, &m)
			_, _ = conn.WriteToUDPAddrPort(reply, from) // UDP may lose it anyway
		}
	}
}
