package transport

import (
	"io"
	"net"
	"net/netip"
	"syscall"
)

// maxBuffer keeps a size, even doubled, within the int that systems store it in.
const maxBuffer = 1<<30 - 1

// A bufferedConn is a UDP or TCP socket.
type bufferedConn interface {
	syscall.Conn
	SetReadBuffer(bytes int) error
	SetWriteBuffer(bytes int) error
}

// setBuffers asks for the sizes in o, and returns the receive buffer granted.
// Getting less is no error.
func (n *Network) setBuffers(conn bufferedConn, o *Options) int {
	received := setBuffer(conn, conn.SetReadBuffer, syscall.SO_RCVBUF, o.ReceiveBuffer)
	sent := setBuffer(conn, conn.SetWriteBuffer, syscall.SO_SNDBUF, max(o.SendBuffer, minSendBuffer))
	if !o.QuietBuffers {
		n.warnIfClamped("receive", o.ReceiveBuffer, received/bufferCharge, receiveBufferSetting)
		n.warnIfClamped("send", o.SendBuffer, sent/bufferCharge, sendBufferSetting)
	}
	return received
}

// setBuffer returns the size that the system reports after being asked for want.
func setBuffer(conn syscall.Conn, set func(int) error, option, want int) (granted int) {
	// Linux clamps a size that is too large, whereas the BSDs refuse it.
	for want = min(want, maxBuffer); want > 0 && set(want) != nil; {
		want = want / 4 * 3
	}
	_ = control(conn, func(fd uintptr) (err error) { // fails only on a closed socket
		granted, err = socketOption(fd, option)
		return err
	})
	return granted
}

func (n *Network) warnIfClamped(buffer string, wanted, granted int, setting string) {
	if granted < wanted && n.firstTime(notice{buffer, wanted}) {
		n.log.Warn("the system granted a smaller "+buffer+" buffer than configured; raise the sysctl to get it all",
			"wanted", wanted, "granted", granted, "sysctl", setting)
	}
}

// ReceiveBufferLimit returns what Info.ReceiveBuffer would be for a UDP socket
// on this host that asks for want bytes.
func (n *Network) ReceiveBufferLimit(want int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	if granted, ok := n.granted[want]; ok {
		return granted
	}
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 1 << 16 // the least that systems give by default
	}
	defer discard(conn)
	n.granted[want] = setBuffer(conn, conn.SetReadBuffer, syscall.SO_RCVBUF, want)
	return n.granted[want]
}

// control calls f with the descriptor of conn.
func control(conn syscall.Conn, f func(fd uintptr) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return controlRaw(raw, f)
}

func controlRaw(raw syscall.RawConn, f func(fd uintptr) error) (result error) {
	if err := raw.Control(func(fd uintptr) { result = f(fd) }); err != nil {
		return err
	}
	return result
}

// discard closes a socket. That can only fail if it is closed already.
func discard(c io.Closer) { _ = c.Close() }

// addrPort converts the address of a UDP or TCP socket.
func addrPort(a net.Addr) netip.AddrPort {
	return unmap(a.(interface{ AddrPort() netip.AddrPort }).AddrPort())
}

// listenAgain calls listen with local. If that leaves the port open, it first
// tries the one that the Conn had before, which its peers know.
func listenAgain[T any](local netip.AddrPort, before uint16, listen func(netip.AddrPort) (T, error)) (T, error) {
	if local.Port() == 0 && before != 0 {
		if l, err := listen(netip.AddrPortFrom(local.Addr(), before)); err == nil {
			return l, nil
		}
	}
	return listen(local)
}
