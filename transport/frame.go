package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
)

// A tcp frame is 18 bytes that name its kind, a little-endian uint32 length,
// and that many bytes.
const (
	dataTag    = "opsp_tcp_size_info"
	controlTag = "opsprobe" // a version and filler follow, and are not checked
	headerSize = len(dataTag) + 4

	heartbeatFrame = controlTag + "\x02\x00\x00\x00______" + "\x00\x00\x00\x00"
	probeFrame     = controlTag + "\x02\x00\x00\x00______" + "\x01\x00\x00\x00" + "\x00"

	// OPS tells data from probes and heartbeats by these lengths.
	minFrameData = 2
	maxFrameData = 60000
)

var errBadFrame = errors.New("not an OPS frame")

func appendFrame(b, datagram []byte) []byte {
	b = append(b, dataTag...)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(datagram)))
	return append(b, datagram...)
}

// checkFrames refuses packets with a datagram that no frame can hold.
func checkFrames(packets []Packet) error {
	for _, p := range packets {
		first, last := len(p.Data), len(p.Data)
		if !p.single() {
			first, last = p.Size, (len(p.Data)-1)%p.Size+1
		}
		if first > maxFrameData || last < minFrameData {
			return fmt.Errorf("a tcp frame holds from %d to %d bytes", minFrameData, maxFrameData)
		}
	}
	return nil
}

// parseHeader returns the length of the body that follows a header, and whether
// it is data. The other frames, probes and heartbeats, show a version 2 peer.
func parseHeader(header []byte) (length int, data bool, err error) {
	switch n := binary.LittleEndian.Uint32(header[len(dataTag):]); {
	case n >= minFrameData && n <= maxFrameData && string(header[:len(dataTag)]) == dataTag:
		return int(n), true, nil
	case n < minFrameData && string(header[:len(controlTag)]) == controlTag:
		return int(n), false, nil
	default:
		return 0, false, fmt.Errorf("%w: %q with length %d", errBadFrame, header[:len(dataTag)], n)
	}
}

// splitFrames appends the data of the whole frames in b.data to b.packets,
// without copying. It returns the bytes after the last good frame, and the
// number of probes and heartbeats.
func (b *batch) splitFrames(from netip.AddrPort) (rest []byte, controls int, err error) {
	for rest = b.data; len(rest) >= headerSize; {
		length, data, err := parseHeader(rest[:headerSize])
		end := headerSize + length
		if err != nil || end > len(rest) {
			return rest, controls, err
		}
		if data {
			b.packets = append(b.packets, Packet{Data: rest[headerSize:end:end], Addr: from})
		} else {
			controls++
		}
		rest = rest[end:]
	}
	return rest, controls, nil
}
