package transport

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/opscast/opscast/internal/bell"
)

// A portableSocket uses the net package alone, one datagram a call. That has no
// read that does not wait, so a goroutine reads ahead.
type portableSocket struct {
	conn    *net.UDPConn
	inbox   *inbox
	reader  sync.WaitGroup
	sending sync.Mutex // keeps each send's datagrams together
}

func newPortableSocket(conn *net.UDPConn) socket {
	s := &portableSocket{conn: conn, inbox: newInbox()}
	s.reader.Go(s.readAhead)
	return s
}

func (s *portableSocket) readAhead() {
	buf := make([]byte, maxUDP)
	for {
		n, from, err := s.conn.ReadFromUDPAddrPort(buf)
		switch {
		case err == nil:
			s.inbox.put(Packet{Data: buf[:n], Addr: unmap(from)}, nil)
		case errors.Is(err, net.ErrClosed):
			return
		default: // news of an earlier send, or of the link; neither ends the socket
			time.Sleep(time.Millisecond)
		}
	}
}

func (s *portableSocket) send(packets []Packet, peers []netip.AddrPort, _ int) (first error) {
	s.sending.Lock()
	defer s.sending.Unlock()
	if bell.Fired(s.inbox.done) {
		return net.ErrClosed
	}
	for _, p := range packets {
		to := peers
		if p.Addr.IsValid() {
			to = []netip.AddrPort{unmap(p.Addr)}
		}
		for datagram := range p.Datagrams() {
			for _, peer := range to {
				err := s.write(datagram, peer)
				if errors.Is(err, net.ErrClosed) || errors.Is(err, errSendBufferFull) {
					return err
				}
				first = cmp.Or(first, err)
			}
		}
	}
	return first
}

func (s *portableSocket) write(datagram []byte, to netip.AddrPort) error {
	if err := s.conn.SetWriteDeadline(time.Now().Add(sendPatience)); err != nil {
		return err
	}
	for {
		_, err := s.conn.WriteToUDPAddrPort(datagram, to)
		switch {
		case errors.Is(err, syscall.ENOBUFS): // how the BSDs say that the link is busy
			Pause(100 * time.Microsecond)
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errSendBufferFull
		default:
			return err
		}
	}
}

func (s *portableSocket) receive(wait bool) ([]Packet, error) { return s.inbox.Receive(wait) }
func (s *portableSocket) wake()                               { s.inbox.Interrupt() }
func (s *portableSocket) newDrops() uint32                    { return 0 }

func (s *portableSocket) close() {
	s.inbox.close()
	discard(s.conn)
	s.reader.Wait()
}
