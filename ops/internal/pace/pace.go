// Package pace decides how fast a publisher may send when nobody can tell it to
// slow down. It does no I/O and is given the time.
package pace

import (
	"math"
	"time"
)

const (
	// overhead is about what Linux charges a socket buffer for a datagram, over
	// and above its bytes.
	overhead = 768
	// A burst starts at the rate that fills a receiver's buffer in wakeTime, so
	// that a sleeping reader has that long to start.
	wakeTime = 4 * time.Millisecond
	// No rate fills it faster than hiccupTime, so that a running reader may
	// lose its core for that long.
	hiccupTime = time.Millisecond
	// In between the rate is at most twice the mean of the last memory or so,
	// which lets it double every 30 ms.
	memory = 43 * time.Millisecond
	// slack is the sending time that may be saved up, since sleeps overshoot.
	slack = 250 * time.Microsecond
)

// Limits describes the receivers and the user's cap. Zero means no limit.
type Limits struct {
	// StartBuffer is the smallest socket buffer that a receiver may have, and
	// Buffer the smallest that one is known or expected to have.
	StartBuffer, Buffer int
	// Datagrams is how many the slowest receiver takes in a second.
	Datagrams int
	// Bytes is the user's cap, a second.
	Bytes int64
}

// A Pacer is paid after sending: wait until Due, send about Allowance, and call
// Sent.
// Its zero value has no limits.
type Pacer struct {
	limits                       Limits
	ramp, ceiling, count, capped bucket
	mean                         float64 // of the cost sent, a second
	last                         time.Duration
}

// A bucket is a token bucket that counts what has been spent.
type bucket struct{ rate, depth, spent float64 }

func (b *bucket) set(rate, depth float64) {
	b.rate, b.depth = rate, max(depth, rate*slack.Seconds())
}

func (b *bucket) spend(elapsed time.Duration, cost float64) {
	if b.rate > 0 {
		b.spent = max(b.spent-b.rate*elapsed.Seconds(), 0) + cost
	}
}

func (b *bucket) wait() float64 {
	if b.rate == 0 {
		return 0
	}
	return (b.spent - b.depth) / b.rate
}

// SetLimits changes the limits.
func (p *Pacer) SetLimits(l Limits) {
	p.limits = l
	p.ceiling.set(float64(l.Buffer)/hiccupTime.Seconds(), float64(l.Buffer)/4)
	p.count.set(float64(l.Datagrams), 16)
	p.capped.set(float64(l.Bytes), float64(l.Bytes)*0.002)
	p.setRamp()
}

func (p *Pacer) setRamp() {
	buffer := float64(p.limits.StartBuffer)
	if buffer == 0 {
		p.ramp = bucket{}
		return
	}
	p.ramp.set(max(buffer/wakeTime.Seconds(), 2*p.mean), buffer/4)
}

// Sent records datagrams that went out.
func (p *Pacer) Sent(now time.Duration, datagrams, bytes int) {
	elapsed := now - p.last
	p.last = now
	cost := float64(bytes) + float64(datagrams)*overhead
	p.mean = p.mean*math.Exp(-float64(elapsed)/float64(memory)) + cost/memory.Seconds()
	p.setRamp()
	p.ramp.spend(elapsed, cost)
	p.ceiling.spend(elapsed, float64(bytes))
	p.count.spend(elapsed, float64(datagrams))
	p.capped.spend(elapsed, float64(bytes))
}

// Due returns the time before which nothing more may be sent. It is zero if the
// last call of Sent left no debt.
func (p *Pacer) Due() time.Duration {
	wait := max(p.ramp.wait(), p.ceiling.wait(), p.count.wait(), p.capped.wait())
	if wait <= 0 {
		return 0
	}
	return p.last + time.Duration(wait*float64(time.Second))
}

// Allowance returns the most that should go out at once, as datagrams of the
// given size. It is at least one.
func (p *Pacer) Allowance(size int) int {
	n := float64(math.MaxInt32)
	if start := p.limits.StartBuffer; start > 0 {
		// The ramp is as the last burst left it, and the readers may since have slept.
		n = min(p.ramp.depth, float64(start)/2) / float64(size+overhead)
	}
	for _, b := range [...]struct {
		*bucket
		cost int
	}{{&p.ceiling, size}, {&p.count, 1}, {&p.capped, size}} {
		if b.rate > 0 {
			n = min(n, b.depth/float64(b.cost))
		}
	}
	return max(int(n), 1)
}
