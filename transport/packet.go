package transport

import "net/netip"

// maxUDP is the longest payload of a UDP datagram over IPv4.
const maxUDP = 65535 - udpOverhead

// udpOverhead is the length of the IPv4 and UDP headers.
const udpOverhead = 20 + 8

// single reports whether p is one datagram.
func (p Packet) single() bool { return p.Size <= 0 || len(p.Data) <= p.Size }

// cut splits off as many whole datagrams as the limits allow, and at least one.
func (p Packet) cut(maxBytes, maxDatagrams int) (head, rest Packet) {
	head, rest = p, p
	n := len(p.Data)
	if !p.single() {
		n = min(n, p.Size*max(1, min(maxBytes/p.Size, maxDatagrams)))
	}
	head.Data, rest.Data = p.Data[:n], p.Data[n:]
	return head, rest
}

// unmap gives an IPv4 address its four-byte form, so that equal addresses compare equal.
func unmap(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}
