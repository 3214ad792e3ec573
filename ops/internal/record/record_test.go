package record_test

import (
	"bytes"
	"testing"

	"github.com/opscast/opscast/ops/internal/record"
)

func TestRecordsOfEveryLengthComeBack(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 2000)
	for _, head := range [][]byte{nil, {}, []byte("head"), data[:200]} {
		for n := range len(data) {
			b := append(record.Append(nil, head, data[:n]), "rest"...)
			gotHead, body, rest, ok := record.Next(b)
			if !ok || (gotHead == nil) != (head == nil) || !bytes.Equal(gotHead, head) || !bytes.Equal(body, data[:n]) || string(rest) != "rest" {
				t.Fatalf("a head of %d and a body of %d came back as %d and %d, %v", len(head), n, len(gotHead), len(body), ok)
			}
			if _, _, _, ok := record.Next(b[:len(b)-len(rest)-1]); ok {
				t.Fatalf("a body of %d passed without its last byte", n)
			}
			if _, _, short := record.NextShort(b); short != (head == nil && n <= record.MaxShort) {
				t.Fatalf("a head of %d and a body of %d: NextShort says %v", len(head), n, short)
			}
		}
	}
}

func FuzzNext(f *testing.F) {
	f.Add(record.Append(record.Append(nil, []byte("head"), []byte("body")), nil, make([]byte, 100)))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, b []byte) {
		for {
			head, body, rest, ok := record.Next(b)
			if quick, after, short := record.NextShort(b); short && (!ok || head != nil || !bytes.Equal(quick, body) || len(after) != len(rest)) {
				t.Fatalf("Next and NextShort disagree on %x", b)
			}
			if !ok {
				return
			}
			if len(head)+len(body)+len(rest) >= len(b) {
				t.Fatalf("%x gave more than it holds", b)
			}
			b = rest
		}
	})
}

func FuzzHead(f *testing.F) {
	f.Add(record.Head[string]{Packed: true, Publisher: "Ada", TypeString: "a.B ", Stamp: "1234"}.Append(nil))
	f.Add([]byte{0, 0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, b []byte) {
		h, ok := record.ParseHead(string(b))
		raw, rawOK := record.ParseHead(b)
		if ok != rawOK || !bytes.Equal(h.Append(nil), raw.Append(nil)) {
			t.Fatalf("%x reads differently as text and as bytes", b)
		}
		if again, ok := record.ParseHead(string(h.Append(nil)) + "later"); !ok || again != h {
			t.Fatalf("%+v came back as %+v", h, again)
		}
	})
}
