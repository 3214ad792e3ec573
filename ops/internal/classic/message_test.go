package classic_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/classic"
)

type sender struct {
	classic.Framer
	format codec.Format
	enc    *codec.Encoder
}

func newSender(format codec.Format, maxSize int, noStamps bool) *sender {
	return &sender{classic.Framer{
		Packed: format == codec.MessagePack, Publisher: "Ada", Topic: "Main", MaxSize: maxSize, NoStamps: noStamps,
		Check: func(*codec.Header) error { return nil },
	}, format, codec.NewEncoder(codec.EncoderOptions{Format: format, NoStamps: noStamps})}
}

// datagrams frames a sample behind other bytes, as in a batch.
func (s *sender) datagrams(t testing.TB, obj codec.Object, id int64) (datagrams [][]byte, err error) {
	const earlier = "an earlier message"
	b, err := s.Append([]byte(earlier), s.enc, obj, id)
	message, intact := bytes.CutPrefix(b, []byte(earlier))
	if !intact || err != nil && len(message) > 0 {
		t.Fatalf("Append changed what it was given: %v", err)
	}
	for i := 0; err == nil && i < classic.Segments(len(message)-classic.HeaderSize); i++ {
		datagrams = append(datagrams, bytes.Clone(classic.Cut(message, i)))
	}
	return datagrams, err
}

var formats = []codec.Format{codec.OPS, codec.MessagePack}

func TestSamplesAroundEveryBoundaryComeBack(t *testing.T) {
	for seed := range uint64(24) {
		dice := rand.New(rand.NewPCG(seed, 0))
		s := newSender(formats[seed%2], []int{300, classic.PieceSize, 70_000, 2 * classic.PieceSize}[seed/2%4], seed >= 16)
		var parser classic.Parser
		for id := range int64(150) {
			size := max([]int{200, classic.PieceSize, s.MaxSize}[dice.IntN(3)]-60-dice.IntN(70), 0)
			var obj codec.Object = &kit.Blob{Body: bytes.Repeat([]byte{byte(id)}, size)}
			if dice.IntN(5) == 0 {
				obj = &kit.Ring{Notches: make([]int32, size/4)}
			}
			if err := s.roundTrip(t, &parser, obj, id); err != nil {
				t.Fatalf("seed %d, sample %d of %d bytes: %v", seed, id, size, err)
			}
		}
	}
}

func (s *sender) roundTrip(t *testing.T, parser *classic.Parser, obj codec.Object, id int64) error {
	datagrams, err := s.datagrams(t, obj, id)
	if _, bareErr := newSender(s.format, s.MaxSize, true).datagrams(t, obj, id); err != nil || bareErr != nil {
		if !errors.Is(err, classic.ErrTooLarge) || !errors.Is(bareErr, classic.ErrTooLarge) {
			return fmt.Errorf("stamps change what fits: %w, and without them %w", err, bareErr)
		}
		return nil
	}
	var message []byte
	for i, d := range datagrams {
		var segment classic.Segment
		if err := segment.Parse(d); err != nil || segment.Index != i || segment.Count != len(datagrams) || segment.Packed != s.Packed {
			return fmt.Errorf("segment %d is wrong: %w", i, err)
		}
		message = append(message, segment.Piece...)
	}
	if _, err := parser.Parse(s.Packed, message); err != nil {
		return err
	}
	want, header, _ := s.enc.Append(nil, obj)
	body, long := message[parser.Size:], len(datagrams) > 1
	switch {
	case len(message) > classic.Accepted(s.MaxSize, s.Packed):
		return errors.New("a receiver would refuse its length")
	case parser.ID != id || string(parser.Publisher)+string(parser.Topic) != "AdaMain" || string(parser.TypeString) != header.TypeString || !bytes.Equal(body, want):
		return fmt.Errorf("it came back as %+v", parser.Envelope)
	case !long && header.Stamp != "" && string(parser.Stamp) != header.Stamp && !parser.Guarded():
		return errors.New("it has no stamp")
	case !long || s.NoStamps:
		return nil
	}
	intact := parser.Verify(body)
	if body[len(body)-1]++; intact != nil || parser.Verify(body) == nil {
		return errors.New("its checksum tells nothing")
	}
	return nil
}

func TestAMessagePackEnvelopeIsOrdinaryMessagePack(t *testing.T) {
	datagrams, _ := newSender(codec.MessagePack, 1000, false).datagrams(t, &kit.Blob{Trailer: 9}, 7)
	type envelope struct {
		Topic string  `msgpack:"topic"`
		Extra float64 `msgpack:"added later"`
		ID    uint8   `msgpack:"id"`
		Data  struct {
			Trailer int `msgpack:"trailer"`
		} `msgpack:"data"`
	}
	var e envelope
	if err := msgpack.Unmarshal(datagrams[0][classic.HeaderSize:], &e); err != nil || e.ID != 7 || e.Data.Trailer != 9 {
		t.Fatalf("a library read %+v, %v", e, err)
	}
	theirs, _ := msgpack.Marshal(e)
	var parser classic.Parser
	if _, err := parser.Parse(true, theirs); err != nil || parser.ID != 7 || string(parser.Topic) != "Main" {
		t.Errorf("what a library wrote was read as %+v, %v", parser.Envelope, err)
	}
}

func TestRepeatsStopsAtAnythingButTheNextID(t *testing.T) {
	for _, format := range formats {
		for name, odd := range map[string]func(s *sender, id *int64){
			"a gap":             func(_ *sender, id *int64) { *id++ },
			"another publisher": func(s *sender, _ *int64) { *s = *newSender(format, 1000, false); s.Publisher = "Bob" },
		} {
			s := newSender(format, 1000, false)
			var batch []byte
			for n, id := 0, int64(0); n < 5; n, id = n+1, id+1 {
				if n == 3 {
					odd(s, &id)
				}
				batch, _ = s.Append(batch, s.enc, &kit.Blob{Trailer: id}, id)
			}
			var parser classic.Parser
			size := len(batch) / 5
			if _, err := parser.Parse(s.Packed, batch[classic.HeaderSize:size]); err != nil || parser.Repeats(batch[:size], batch[size:]) != 2 {
				t.Errorf("%v, %s: %v, or the wrong count", format, name, err)
			}
		}
	}
}

func TestSequences(t *testing.T) {
	for name, c := range map[string]struct {
		ids     []int64
		lost    int64
		repeats int
	}{
		"a late start":        {[]int64{40, 41}, 0, 0},
		"gaps":                {[]int64{0, 2, 3, 7}, 4, 0},
		"a repeat":            {[]int64{0, 1, 1, 2}, 0, 1},
		"a restart":           {[]int64{90, 91, 0, 1, 3}, 1, 0},
		"a late datagram":     {[]int64{0, 1, 3, 4, 2, 5}, 1, 0},
		"a wrap":              {[]int64{math.MaxInt64, math.MinInt64, math.MinInt64 + 1}, 0, 0},
		"a jump over the top": {[]int64{math.MinInt64, math.MaxInt64}, 0, 0},
	} {
		var s classic.Sequence
		lost, repeats := int64(0), 0
		for _, id := range c.ids {
			n, repeat := s.Observe(id)
			if lost += n; repeat {
				repeats++
			}
		}
		if lost != c.lost || repeats != c.repeats {
			t.Errorf("%s: %d lost and %d repeats", name, lost, repeats)
		}
	}
}

func TestOnlySilentPublishersAreForgotten(t *testing.T) {
	var all classic.Sequences
	of := func(name string) *classic.Sequence { return all.Of(netip.AddrPort{}, []byte(name)) }
	busy, silent := of("busy"), of("silent")
	for i := range 2 * classic.MaxSequences {
		if of(fmt.Sprint(i)) == busy || of("busy") != busy {
			t.Fatalf("after %d others, the busy one is mistaken", i)
		}
	}
	if of("silent") == silent {
		t.Error("the silent one is still followed")
	}
}

// A Parser that has read another envelope must read the same as a new one.
func FuzzDatagram(f *testing.F) {
	for _, format := range formats {
		s := newSender(format, 1<<20, false)
		first, _ := s.datagrams(f, &kit.Blob{}, 1)
		second, _ := s.datagrams(f, &kit.Blob{}, 2)
		long, _ := s.datagrams(f, &kit.Blob{Body: make([]byte, 70_000)}, 3)
		f.Add(first[0], second[0])
		f.Add(first[0], append(first[0][:classic.HeaderSize:classic.HeaderSize], long[0][classic.HeaderSize:200]...))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		read := func(p *classic.Parser, datagram []byte) string {
			var s classic.Segment
			datagram = bytes.Clone(datagram)
			if s.Parse(datagram) != nil {
				return "no segment"
			}
			if _, err := p.Parse(s.Packed, s.Piece); err != nil {
				return "no envelope"
			}
			verdict, repeats := p.Verify(s.Piece[p.Size:]), p.Repeats(datagram, first)
			clear(datagram) // the envelope is the Parser's own
			return fmt.Sprint(p.Envelope, verdict, repeats)
		}
		var used classic.Parser
		read(&used, first)
		if got, want := read(&used, second), read(new(classic.Parser), second); got != want {
			t.Fatalf("after another it reads %s, and alone %s", got, want)
		}
	})
}
