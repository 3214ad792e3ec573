package krpc

import (
	"encoding/binary"
	"net/netip"
)

// AddrSize is the size of an [Addr] in compact form.
const AddrSize = 6

// An Addr is an IPv4 address and, in its low 16 bits, a port.
type Addr uint64

// AddrFrom converts an address. One that is not IPv4 gives 0.
func AddrFrom(a netip.AddrPort) Addr {
	if !a.Addr().Unmap().Is4() {
		return 0
	}
	ip := a.Addr().As4()
	return Addr(binary.BigEndian.Uint32(ip[:]))<<16 | Addr(a.Port())
}

// ReadAddr reads the compact form at the start of b.
func ReadAddr(b []byte) Addr {
	return Addr(binary.BigEndian.Uint32(b))<<16 | Addr(binary.BigEndian.Uint16(b[4:]))
}

// Append appends the compact form.
func (a Addr) Append(b []byte) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(b, uint32(a>>16)), a.Port())
}

// IP returns the address without its port.
func (a Addr) IP() netip.Addr {
	return netip.AddrFrom4([4]byte{byte(a >> 40), byte(a >> 32), byte(a >> 24), byte(a >> 16)})
}

// Port returns the port.
func (a Addr) Port() uint16 { return uint16(a) }

// AddrPort returns the address as package net takes it.
func (a Addr) AddrPort() netip.AddrPort { return netip.AddrPortFrom(a.IP(), a.Port()) }
