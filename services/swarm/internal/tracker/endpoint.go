package tracker

import (
	"encoding/binary"
	"net/netip"
)

// An endpoint is where a member serves blocks, as Peers lists it.
type endpoint int64

func endpointOf(ip netip.Addr, port uint16) endpoint {
	bytes := ip.As16()
	return endpoint(binary.BigEndian.Uint32(bytes[12:]))<<16 | endpoint(port)
}

func (e endpoint) addrPort() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{byte(e >> 40), byte(e >> 32), byte(e >> 24), byte(e >> 16)}), uint16(e))
}

func (e endpoint) onLoopback() bool { return e>>40 == 127 }

// reaches reports whether the other is of any use to e.
func (e endpoint) reaches(other endpoint) bool {
	return e != other && (e.onLoopback() || !other.onLoopback())
}
