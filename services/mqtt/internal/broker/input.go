package broker

import (
	"context"
	"io"
	"math/bits"
	"net"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// MaxPacket is the highest limit on packets that a broker can have.
const MaxPacket = 128 << 20

const (
	// A read buffer follows the traffic from minRead to maxRead. Up to ownRead it needs no budget.
	minRead, ownRead, maxRead = 512, 4 << 10, 64 << 10
	// stallTimeout is how long a packet that holds part of a budget may take over each maxRead bytes.
	stallTimeout = 30 * time.Second
	// turnTimeout is how long a packet waits for its part of a budget. It outlasts those that stall.
	turnTimeout = 2 * stallTimeout
)

// budgets bound the bytes in the read buffers of all connections.
type budgets struct {
	streams *semaphore.Weighted // for reading many packets at once, which a connection can do without
	packets *semaphore.Weighted // for single packets that fit no stream's buffer
	logins  *semaphore.Weighted // the same before a login, so that strangers hold up no client
}

func newBudgets() *budgets {
	return &budgets{semaphore.NewWeighted(32 << 20), semaphore.NewWeighted(MaxPacket), semaphore.NewWeighted(16 << 20)}
}

// An input is what was read from a connection, and is not yet handled.
type input struct {
	net      net.Conn
	budgets  *budgets
	bytes    []byte
	owed     *semaphore.Weighted // the budget that cap(bytes) was taken from, if any
	deadline time.Time           // for the next whole packet, or zero
}

// allow gives the next whole packet this long, or for ever if that is 0.
func (in *input) allow(patience time.Duration) error {
	var deadline time.Time
	if patience > 0 {
		deadline = time.Now().Add(patience)
	}
	// Moving a timer can wake a thread, which costs more than a packet does.
	if deadline.Sub(in.deadline).Abs() < tick {
		return nil
	}
	in.deadline = deadline
	return in.net.SetReadDeadline(deadline)
}

// read adds to the packet that has begun, whose size must have been checked.
// If the buffer cannot hold that packet, it waits for a part of budget.
func (in *input) read(ctx context.Context, budget *semaphore.Weighted) error {
	if size, _ := packet.Size(in.bytes); size > cap(in.bytes) && !in.resize(1<<bits.Len(uint(size))) {
		return in.readWhole(ctx, budget, size)
	}
	n, err := in.net.Read(in.bytes[len(in.bytes):cap(in.bytes)])
	if in.bytes = in.bytes[:len(in.bytes)+n]; n > 0 {
		return nil
	}
	return err
}

// readWhole takes the room for all of a packet at once, so that no two wait for each other's.
func (in *input) readWhole(ctx context.Context, budget *semaphore.Weighted, size int) error {
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	began := time.Now()
	if budget.Acquire(ctx, int64(size)) != nil {
		return packet.Errorf(packet.QuotaExceeded, "too many large packets are arriving at once")
	}
	if in.replace(size, budget); !in.deadline.IsZero() {
		in.deadline = in.deadline.Add(time.Since(began)) // the wait was not the client's
	}
	for len(in.bytes) < size {
		deadline, rest := time.Now().Add(stallTimeout), in.bytes[len(in.bytes):size]
		if !in.deadline.IsZero() && in.deadline.Before(deadline) {
			deadline = in.deadline
		}
		if err := in.net.SetReadDeadline(deadline); err != nil {
			return err
		}
		n, err := io.ReadAtLeast(in.net, rest, min(len(rest), maxRead))
		if err != nil {
			return err
		}
		in.bytes = in.bytes[:len(in.bytes)+n]
	}
	return in.net.SetReadDeadline(in.deadline)
}

// single reports whether the buffer was made for the one packet that it holds, and is not used again.
func (in *input) single() bool { return in.owed != nil && in.owed != in.budgets.streams }

// consume drops handled bytes, and fits the buffer to the traffic so that quiet connections cost little.
func (in *input) consume(used int) {
	if used == 0 {
		return
	}
	filled, size := len(in.bytes), cap(in.bytes)
	in.bytes = in.bytes[:copy(in.bytes, in.bytes[used:])]
	switch {
	case in.single():
		in.resize(minRead)
	case filled == size:
		in.resize(2 * size)
	case filled < size/16 && size > minRead:
		in.resize(min(size/2, ownRead))
	}
}

// resize reports false if a stream's buffer cannot have that size now.
func (in *input) resize(size int) bool {
	switch streams := in.budgets.streams; {
	case size <= ownRead:
		in.replace(size, nil)
	case size <= maxRead && streams.TryAcquire(int64(size)):
		in.replace(size, streams)
	default:
		return false
	}
	return true
}

func (in *input) replace(size int, from *semaphore.Weighted) {
	kept := append(make([]byte, 0, size), in.bytes...)
	in.free()
	in.bytes, in.owed = kept, from
}

func (in *input) free() {
	if in.owed != nil {
		in.owed.Release(int64(cap(in.bytes)))
	}
	in.bytes, in.owed = nil, nil
}
