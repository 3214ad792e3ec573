package transport

import (
	"encoding/binary"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// route asks which interface and source address the system would use for dst,
// and returns zero for what it cannot learn. The source alone would mislead: a
// route through loopback borrows the address of another link.
func route(dst netip.Addr) (index int, source netip.Addr) {
	for _, a := range routeAttributes(dst) {
		switch {
		case a.Attr.Type == unix.RTA_OIF && len(a.Value) == 4:
			index = int(binary.NativeEndian.Uint32(a.Value))
		case a.Attr.Type == unix.RTA_PREFSRC:
			source, _ = netip.AddrFromSlice(a.Value)
		}
	}
	return index, source
}

func routeAttributes(dst netip.Addr) []syscall.NetlinkRouteAttr {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return nil
	}
	defer closeDescriptor(fd)
	request := struct {
		unix.NlMsghdr
		unix.RtMsg
		unix.RtAttr
		Dst [4]byte
	}{
		unix.NlMsghdr{Type: unix.RTM_GETROUTE, Flags: unix.NLM_F_REQUEST},
		unix.RtMsg{Family: unix.AF_INET, Dst_len: 32},
		unix.RtAttr{Len: unix.SizeofRtAttr + 4, Type: unix.RTA_DST},
		dst.As4(),
	}
	request.NlMsghdr.Len = uint32(binary.Size(request))
	buf := make([]byte, 1024)
	n, err := binary.Encode(buf, binary.NativeEndian, request)
	if err != nil {
		return nil
	}
	if _, err = unix.Write(fd, buf[:n]); err != nil {
		return nil
	}
	// The kernel has answered by the time that the write returns.
	if n, _, err = unix.Recvfrom(fd, buf, unix.MSG_DONTWAIT); err != nil {
		return nil
	}
	replies, err := syscall.ParseNetlinkMessage(buf[:n])
	if err != nil || len(replies) == 0 {
		return nil
	}
	attributes, _ := syscall.ParseNetlinkRouteAttr(&replies[0]) // fails on the reply "no route"
	return attributes
}
