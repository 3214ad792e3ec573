package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	socketBuffer = 4 << 20
	basePort     = 7702
	headers      = 28 // IPv4 and UDP
	maxDatagram  = 65535 - headers
)

func group() [4]byte { return [4]byte{239, 255, 77, 2} }

// openSender returns a blocking socket connected to a channel of the group.
func openSender(local netip.Addr, channel int) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	return fd, errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, socketBuffer),
		unix.SetsockoptInet4Addr(fd, unix.IPPROTO_IP, unix.IP_MULTICAST_IF, local.As4()),
		// Loopback delivers regardless; on other interfaces this saves a copy that nobody reads.
		unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MULTICAST_LOOP, 0),
		unix.Connect(fd, &unix.SockaddrInet4{Addr: group(), Port: basePort + channel}),
	)
}

// openReceiver returns a non-blocking socket that has joined a channel of the group.
func openReceiver(local netip.Addr, channel int) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	return fd, errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer),
		unix.SetsockoptInt(fd, unix.SOL_UDP, unix.UDP_GRO, 1),
		unix.Bind(fd, &unix.SockaddrInet4{Addr: group(), Port: basePort + channel}),
		unix.SetsockoptIPMreq(fd, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP,
			&unix.IPMreq{Multiaddr: group(), Interface: local.As4()}),
	)
}

// datagramLimit returns the largest UDP payload that the interface with this address sends whole.
func datagramLimit(local netip.Addr) (int, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return 0, err
	}
	for _, ifi := range interfaces {
		addrs, err := ifi.Addrs()
		if err != nil {
			return 0, err
		}
		for _, a := range addrs {
			if n, ok := a.(*net.IPNet); ok && n.IP.Equal(local.AsSlice()) {
				return min(ifi.MTU-headers, maxDatagram), nil
			}
		}
	}
	return 0, fmt.Errorf("no interface has the address %v", local)
}

// message is the kernel's struct mmsghdr.
type message struct {
	header unix.Msghdr
	length uint32
}

// batch is the buffers of one sendmmsg or recvmmsg call.
type batch struct {
	buffers  [][]byte
	messages []message
}

func newBatch(count, size int) batch {
	b := batch{make([][]byte, count), make([]message, count)}
	for i := range count {
		b.buffers[i] = make([]byte, size)
		clear(b.buffers[i]) // or the kernel would copy from the shared zero page, which is always in cache
		iov := &unix.Iovec{Base: &b.buffers[i][0]}
		iov.SetLen(size)
		b.messages[i].header.Iov = iov
		b.messages[i].header.SetIovlen(1)
	}
	return b
}

// transfer calls sendmmsg or recvmmsg and returns how many messages it moved: none if there
// were none or it was interrupted.
func transfer(call uintptr, fd int, messages []message) (int, error) {
	n, _, errno := unix.Syscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&messages[0])), uintptr(len(messages)), 0, 0, 0)
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	default:
		return 0, errno
	}
}
