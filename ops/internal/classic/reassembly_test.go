package classic_test

import (
	"bytes"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/internal/classic"
	"github.com/opscast/opscast/ops/internal/pool"
)

// A joiner feeds a Reassembler pieces that say where they belong.
type joiner struct {
	classic.Reassembler
	t                         testing.TB
	now                       time.Duration
	piece                     []byte
	started, whole, abandoned int
}

func newJoiner(t testing.TB) *joiner {
	j := &joiner{t: t, piece: make([]byte, classic.PieceSize)}
	j.Pool, j.Abandoned = new(pool.Pool), func(netip.AddrPort) { j.abandoned++ }
	return j
}

func (j *joiner) feed(port uint16, index, count int, guarded bool) {
	source := netip.AddrPortFrom(netip.IPv4Unspecified(), port)
	label := func(index int) []byte { return []byte{byte(port), byte(index), byte(count)} }
	copy(j.piece, label(index))
	s := &classic.Segment{Count: count, Index: index, Piece: j.piece}
	if index == 0 {
		j.started++
		j.Start(j.now, source, s, guarded)
	} else if message := j.Continue(j.now, source, s); message != nil {
		j.whole++
		for i := range count {
			if len(message.B) != count*classic.PieceSize || !bytes.HasPrefix(message.B[i*classic.PieceSize:], label(i)) {
				j.t.Fatalf("piece %d of %d is out of place", i, count)
			}
		}
		j.Pool.Put(message)
	}
}

func TestWhatBecomesOfAMessage(t *testing.T) {
	// A digit is that segment of three, ~ a short wait, _ a long one and ! a drop in the kernel.
	for script, whole := range map[string][2]int{ // without a checksum, and with one
		"012": {1, 1}, "012012": {2, 2}, "02": {0, 0}, "021": {0, 0}, "12": {0, 0}, "01012": {1, 1},
		"0112": {0, 1}, "01~2": {0, 1}, "01_2": {0, 0}, "01!2": {0, 1}, "0122": {1, 1},
	} {
		for guarded, want := range whole {
			j := newJoiner(t)
			for _, c := range script {
				switch c {
				case '~':
					j.now += classic.StaleUnguarded + 1
				case '_':
					j.now += classic.StaleGuarded + 1
				case '!':
					j.ForgetUnguarded()
				default:
					j.feed(1, int(c-'0'), 3, guarded == 1)
				}
			}
			if j.whole != want || j.abandoned != strings.Count(script, "0")-want {
				t.Errorf("%s, guarded %d: %d whole and %d abandoned", script, guarded, j.whole, j.abandoned)
			}
		}
	}
}

func TestPartialMessagesAreBoundedAndTheBusiestSurvives(t *testing.T) {
	for _, pieces := range []int{1, 4} { // the count of sources binds, or else their bytes
		j := newJoiner(t)
		const sources = 1200
		for port := range uint16(sources) {
			j.now++
			for index := range pieces {
				j.feed(port+1, index, 5, true)
			}
			if port%12 == 0 {
				j.feed(0, int(port/12), sources/12, true)
			}
		}
		held := j.started - j.whole - j.abandoned
		if j.whole != 1 || held > classic.MaxPartials || held*pieces*classic.PieceSize > classic.MaxPartialBytes {
			t.Errorf("%d whole, and %d of %d pieces each are held", j.whole, held, pieces)
		}
	}
}

func FuzzReassembly(f *testing.F) {
	f.Add([]byte{0x00, 1, 0x01, 1, 0x10, 1, 0x11, 1, 0x20, 1})
	f.Add([]byte{0x80, 0, 0x90, 0xf0, 0x02, 2})
	f.Fuzz(func(t *testing.T, script []byte) {
		j := newJoiner(t)
		for script = script[:min(len(script), 200)]; len(script) >= 2; script = script[2:] {
			count := 2 + int(script[1]&3)
			j.now += time.Duration(script[1]>>4) * 10 * time.Millisecond
			if j.feed(uint16(script[0]&3), int(script[0]>>4&7)%count, count, script[0] >= 0x80); script[0]&4 != 0 {
				j.Expire(j.now)
			}
		}
		if left := j.Expire(j.now + time.Hour); left || j.started != j.whole+j.abandoned {
			t.Fatalf("%d started, %d whole, %d abandoned; some left: %v", j.started, j.whole, j.abandoned, left)
		}
	})
}
