// Package krpc reads and writes the get_peers messages of the BitTorrent DHT
// (BEP 5), without allocating.
package krpc

import (
	"cmp"
	"errors"
)

const (
	idSize   = 20
	nodeSize = idSize + AddrSize
)

// An ID is a point in the DHT's key space: a node's id, or an info hash.
type ID [idSize]byte

// Compare orders a and b by their distance from target.
func (target *ID) Compare(a, b *ID) int {
	for i := range target {
		if a[i] != b[i] {
			return cmp.Compare(a[i]^target[i], b[i]^target[i])
		}
	}
	return 0
}

// A Node is a member of the DHT.
type Node struct {
	ID   ID
	Addr Addr
}

// A Kind is a kind of message.
type Kind byte

// The kinds of message.
const (
	Query   Kind = 'q'
	Reply   Kind = 'r'
	Refusal Kind = 'e'
)

// ErrMalformed is the error for a datagram that is not KRPC.
var ErrMalformed = errors.New("not a KRPC message")

// A Message holds the fields that get_peers uses.
type Message struct {
	Kind Kind
	// Transaction pairs a reply with its query. It points into the parsed datagram.
	Transaction []byte
	Sender      ID
	Target      ID     // of a query
	Nodes       []Node // of a reply
	Peers       []Addr // of a reply
}

// Parse overwrites m with a datagram's message, and reuses its memory.
func (m *Message) Parse(datagram []byte) error {
	*m = Message{Nodes: m.Nodes[:0], Peers: m.Peers[:0]}
	s, named := scanner{rest: datagram}, false
	for s.expect('d'); s.more(); {
		switch string(s.text()) {
		case "t":
			m.Transaction = s.text()
		case "y":
			if kind := s.text(); len(kind) == 1 {
				m.Kind = Kind(kind[0])
			}
		case "a", "r":
			named = m.parseBody(&s)
		default:
			s.skip(1)
		}
	}
	whole := m.Kind == Refusal || named && (m.Kind == Query || m.Kind == Reply)
	if s.bad || !whole || m.Transaction == nil {
		return ErrMalformed
	}
	return nil
}

// parseBody reports whether the body names its sender.
func (m *Message) parseBody(s *scanner) (named bool) {
	for s.expect('d'); s.more(); {
		switch string(s.text()) {
		case "id":
			m.Sender, named = readID(s), true
		case "info_hash":
			m.Target = readID(s)
		case "nodes":
			nodes := s.text()
			for ; len(nodes) >= nodeSize; nodes = nodes[nodeSize:] {
				m.Nodes = append(m.Nodes, Node{ID(nodes), ReadAddr(nodes[idSize:])})
			}
			if len(nodes) > 0 {
				s.fail()
			}
		case "values":
			for s.expect('l'); s.more(); {
				if peer := s.text(); len(peer) == AddrSize { // others are IPv6
					m.Peers = append(m.Peers, ReadAddr(peer))
				}
			}
		default:
			s.skip(2)
		}
	}
	return named
}

func readID(s *scanner) ID {
	text := s.text()
	if len(text) != idSize {
		s.fail()
		return ID{}
	}
	return ID(text)
}

// AppendQuery appends m as a get_peers query. It is marked read-only (BEP 43), so
// that nodes do not take its sender for one that answers.
func (m *Message) AppendQuery(b []byte) []byte {
	b = appendText(append(b, "d1:ad2:id"...), m.Sender[:])
	b = appendText(append(b, "9:info_hash"...), m.Target[:])
	b = appendText(append(b, "e1:q9:get_peers2:roi1e1:t"...), m.Transaction)
	return append(b, "1:y1:qe"...)
}

// AppendReply appends m as a reply to get_peers, with no token to announce with.
func (m *Message) AppendReply(b []byte) []byte {
	b = appendText(append(b, "d1:rd2:id"...), m.Sender[:])
	b = appendSize(append(b, "5:nodes"...), len(m.Nodes)*nodeSize)
	for _, node := range m.Nodes {
		b = node.Addr.Append(append(b, node.ID[:]...))
	}
	if len(m.Peers) > 0 {
		b = append(b, "6:valuesl"...)
		for _, peer := range m.Peers {
			b = peer.Append(append(b, "6:"...))
		}
		b = append(b, 'e')
	}
	b = appendText(append(b, "e1:t"...), m.Transaction)
	return append(b, "1:y1:re"...)
}
