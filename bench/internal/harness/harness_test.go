package harness

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// fakeLink takes a millisecond to deliver each sample that next makes, and keeps what is sent.
type fakeLink struct {
	run     *Run
	next    func(l *fakeLink) []byte // nil result: nothing arrives
	sent    [][]byte
	sendErr error
}

func (l *fakeLink) Close() error { return nil }

func (l *fakeLink) Publish(ctx context.Context) error {
	time.Sleep(time.Millisecond)
	sample := l.run.NewSample()
	l.run.Stamp(sample)
	return l.Send(ctx, sample)
}

func (l *fakeLink) Send(_ context.Context, sample []byte) error {
	l.sent = append(l.sent, append([]byte(nil), sample...))
	return l.sendErr
}

func (l *fakeLink) Receive(context.Context) error {
	time.Sleep(time.Millisecond)
	if sample := l.next(l); sample != nil {
		l.run.Received(sample)
	}
	return nil
}

func play(t *testing.T, role string, link *fakeLink) (output string, err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		if link.run, err = parse([]string{role, "16", "1"}); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		err = link.run.drive(t.Context(), link, &out)
		output = out.String()
	})
	return output, err
}

func numbered(seq uint64) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, seq), make([]byte, 8)...)
}

func TestSubCountsGapsButNotDuplicates(t *testing.T) {
	// Every 4 ms: two new samples, a duplicate, and one after a gap. Ticks are kept off the
	// instants at which recording starts and stops.
	var tick uint64
	got, err := play(t, "sub", &fakeLink{next: func(*fakeLink) []byte {
		if tick++; tick == 2 {
			time.Sleep(time.Microsecond)
		}
		return numbered(100 + tick/4*4 + [...]uint64{1, 2, 2, 4}[tick%4])
	}})
	if want := `{"delivered_per_s":750,"lost_pct":25.00}` + "\n"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestSilentSubReportsTotalLoss(t *testing.T) {
	got, err := play(t, "sub", &fakeLink{next: func(*fakeLink) []byte { return nil }})
	if want := `{"delivered_per_s":0,"lost_pct":100.00}` + "\n"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestPingRestartsAfterALostPing(t *testing.T) {
	got, err := play(t, "ping", &fakeLink{next: func(l *fakeLink) []byte {
		if len(l.sent) == 1 {
			return nil
		}
		return l.sent[len(l.sent)-1]
	}})
	if want := `{"p50_us":1000.00,"p99_us":1000.00}` + "\n"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestPubNumbersFromOneAndOutlastsSub(t *testing.T) {
	link := &fakeLink{}
	if got, err := play(t, "pub", link); got != "" || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
	if n := len(link.sent); n < 2900 || binary.LittleEndian.Uint64(link.sent[n-1]) != uint64(n) {
		t.Errorf("sent %d samples, the last being %x", n, link.sent[n-1])
	}
}

func TestFailuresPrintNoResult(t *testing.T) {
	for _, c := range []struct {
		role, want string
		link       fakeLink
	}{
		{"sub", "17 bytes", fakeLink{next: func(*fakeLink) []byte { return make([]byte, 17) }}},
		{"ping", "no ping was answered", fakeLink{next: func(*fakeLink) []byte { return nil }}},
		{"pong", "cable", fakeLink{next: func(*fakeLink) []byte { return numbered(1) }, sendErr: errors.New("cable")}},
		{"pub", "cable", fakeLink{sendErr: errors.New("cable")}},
	} {
		if got, err := play(t, c.role, &c.link); got != "" || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q, %v; want an error holding %q", c.role, got, err, c.want)
		}
	}
}

func TestBadArguments(t *testing.T) {
	for _, line := range []string{"", "sub 64", "get 64 1", "sub 15 1", "sub 1048577 1", "sub 64 0", "sub 64 601", "sub 64 NaN"} {
		if _, err := parse(strings.Fields(line)); err == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}

func BenchmarkStampAndReceived(b *testing.B) {
	pub, sub := &Run{}, &Run{Role: Sub, Size: 64, heard: make(chan struct{})}
	sub.recording.Store(true)
	sample := sub.NewSample()
	for i := 0; i < b.N && pub.Running(); i++ {
		pub.Stamp(sample)
		sub.Received(sample)
	}
}
