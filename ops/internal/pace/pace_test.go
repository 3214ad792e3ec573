package pace_test

import (
	"testing"
	"time"

	"github.com/opscast/opscast/ops/internal/pace"
)

// sendFor sends datagrams as fast as the pacer allows, and returns how many.
func sendFor(p *pace.Pacer, from, d time.Duration, size int) (sent int) {
	for now := from; now < from+d; now = max(now+time.Microsecond, p.Due()) {
		n := p.Allowance(size)
		p.Sent(now, n, n*size)
		sent += n
	}
	return sent
}

func TestSteadyRatesMeetTheirLimits(t *testing.T) {
	for name, c := range map[string]struct {
		limits     pace.Limits
		size, want int
	}{
		"bytes":                    {pace.Limits{Bytes: 1_000_000}, 100, 10_000},
		"bytes, in long datagrams": {pace.Limits{Bytes: 6_000_000}, 60_000, 100},
		"datagrams":                {pace.Limits{Datagrams: 10_000}, 100, 10_000},
		"the lower of two":         {pace.Limits{Datagrams: 10_000, Bytes: 500_000}, 100, 5000},
		"a buffer a millisecond":   {pace.Limits{Buffer: 200_000}, 1000, 200_000},
	} {
		var p pace.Pacer
		p.SetLimits(c.limits)
		// A long rest saves nothing up.
		for _, from := range []time.Duration{0, time.Hour} {
			if got := sendFor(&p, from, time.Second, c.size); got < c.want*98/100 || got > c.want*102/100 {
				t.Errorf("%s: %d in the second from %v, want about %d", name, got, from, c.want)
			}
		}
	}
}

func TestABurstStartsGentlyAndGathersSpeed(t *testing.T) {
	const buffer, size, charged = 212_992, 200, 968
	var p pace.Pacer
	p.SetLimits(pace.Limits{StartBuffer: buffer, Buffer: buffer})
	for _, from := range []time.Duration{0, time.Minute} {
		first := sendFor(&p, from, time.Millisecond, size)
		if first*charged > buffer {
			t.Errorf("the first millisecond from %v overruns the buffer with %d", from, first)
		}
		sendFor(&p, from+time.Millisecond, 300*time.Millisecond, size)
		if later := sendFor(&p, p.Due(), time.Millisecond, size); later < 5*first {
			t.Errorf("it went from %d a millisecond to only %d", first, later)
		}
	}
}

func TestLoneSamplesAndUnlimitedSendersNeverWait(t *testing.T) {
	var lone, free pace.Pacer
	lone.SetLimits(pace.Limits{StartBuffer: 212_992, Buffer: 212_992, Datagrams: 10_000})
	for now := time.Duration(0); now < time.Second; now += time.Millisecond {
		lone.Sent(now, 1, 1400)
		free.Sent(now, 1_000_000, 1<<30)
		if lone.Due() != 0 || free.Due() != 0 {
			t.Fatalf("at %v they are due at %v and %v", now, lone.Due(), free.Due())
		}
	}
}
