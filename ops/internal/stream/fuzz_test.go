package stream

import (
	"reflect"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
)

// fuzzWorld is a stream in mid-flight, with a history on its way and a gap.
func fuzzWorld(t testing.TB, mode byte) (*world, *pub, *sub, *[][]byte) {
	w := newWorld(t, 1, mode&1 != 0)
	if mode&2 != 0 {
		w.config.Keys = []keyfile.Key{{1}}
	}
	w.config.MaxSample = 100_000
	recorded := w.record()
	p := w.newPub(withHistory(int(mode >> 2 & 1)))
	p.write(1, 2000, 0)
	w.run(ms / 2)
	s := w.newSub(func(c *ReceiverConfig) { c.Sink = new(tally) })
	w.drop = dropFirst(1, kindData)
	p.write(4, 1000, 1)
	w.run(time.Duration(mode>>3) * 10 * us)
	return w, p, s, recorded
}

// FuzzDatagram feeds both ends any bytes.
func FuzzDatagram(f *testing.F) {
	for _, mode := range []byte{0xf8, 0xfd, 0xff} {
		_, _, _, recorded := fuzzWorld(f, mode)
		for _, d := range *recorded {
			f.Add(mode, d)
		}
	}
	f.Fuzz(func(t *testing.T, mode byte, d []byte) {
		w, p, s, _ := fuzzWorld(t, mode)
		s.inject(&p.host, d)
		p.inject(&s.host, d)
		w.run(10 * ms)
	})
}

// FuzzBody gets past the checksum and the key, as a faulty peer would. Nothing may
// panic or spin, and all memory must come back.
func FuzzBody(f *testing.F) {
	for _, mode := range []byte{0xf8, 0x29, 0x4d, 0xfd} {
		_, p, _, recorded := fuzzWorld(f, mode)
		for _, d := range *recorded {
			h := headerOf(d)
			before, after := p.margins(h.kind)
			f.Add(mode, byte(h.kind), h.number+1, d[before:len(d)-after])
		}
	}
	f.Fuzz(func(t *testing.T, mode, k byte, number uint64, body []byte) {
		w, p, s, _ := fuzzWorld(t, mode)
		sender := p.endpoint
		if len(p.transfers) > 0 && k&8 != 0 {
			sender = p.transfers[0].stream.endpoint
		}
		for i := range uint64(2) {
			s.inject(&p.host, forge(sender, kind(k&7), number+i, s.id, body))
			p.inject(&s.host, forge(s.endpoint, kind(k&7), number+i, sender.id, body))
		}
		w.run(time.Second)
		p.close(time.Second)
		if w.run(time.Second); !p.Done() {
			t.Fatal("the sender did not close")
		}
		if w.run(maxPatience + time.Second); s.hold.used != 0 || s.assembly.bytes != 0 || len(s.active) != 0 {
			t.Fatalf("%d bytes held and %d assembling for %d sources", s.hold.used, s.assembly.bytes, len(s.active))
		}
	})
}

// FuzzStatus checks that what is read is ordered, and is written back the same.
func FuzzStatus(f *testing.F) {
	f.Add(encode(&status{report: report{next: 3}, high: 20, gaps: []span{{3, 5}, {9, 20}}}))
	f.Fuzz(func(t *testing.T, b []byte) {
		var m, again status
		c := coder{b: b, reading: true}
		if m.code(&c); c.bad {
			return
		}
		at := m.next
		for _, g := range m.gaps {
			if g.from < at || g.to < g.from || g.to > m.high {
				t.Fatalf("%+v", m)
			}
			at = g.to
		}
		c = coder{b: encode(&m), reading: true}
		if again.code(&c); c.bad || !reflect.DeepEqual(m, again) {
			t.Fatalf("%+v came back as %+v", m, again)
		}
	})
}
