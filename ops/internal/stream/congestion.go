package stream

import "time"

const (
	initialCongestion = 512 << 10
	minCongestion     = 24 << 10

	// Loss is judged over periods of at least two round trips, and of either many
	// frames, since offload loses dozens at a time, or some frames and some time.
	manyFrames = 2048
	someFrames = 32
	someTime   = 20 * time.Millisecond
	// A period also ends once most of its frames, and this many, are lost.
	plainLoss = 192

	// Loss above heavyLoss is congestion if it lasts two periods, or is twice
	// that. Loss above lightLoss is congestion if even the period's best round
	// trip shows a queue of standingQueue.
	heavyLoss     = 0.2
	lightLoss     = 0.02
	standingQueue = time.Millisecond
)

// congestion limits what is in flight on the path to one member. It leaves random
// loss to repair, and narrows while loss is heavy or comes with delay.
type congestion struct {
	window int64
	// cautious is set by the first slowdown, which ends the window's doubling.
	cautious bool
	bestTrip time.Duration
	wasHeavy bool // the loss of the last period

	// The current period.
	since        time.Duration
	high, missed uint64
	lostRepairs  uint64
	periodTrip   time.Duration // its best; zero if none was measured
}

func newCongestion(now time.Duration, high uint64) congestion {
	return congestion{window: initialCongestion, since: now, high: high}
}

func (c *congestion) measure(trip time.Duration) {
	if c.bestTrip == 0 || trip < c.bestTrip {
		c.bestTrip = trip
	}
	if c.periodTrip == 0 || trip < c.periodTrip {
		c.periodTrip = trip
	}
}

// update takes a member's counts and the cost that it newly acknowledged. It
// reports whether the window narrowed.
func (c *congestion) update(now time.Duration, high, missed uint64, acked, socket int64) (slowed bool) {
	if !c.cautious {
		c.window = min(c.window+acked, maxWindow)
	}
	frames, lost := high-c.high+c.lostRepairs, missed-min(missed, c.missed)+c.lostRepairs
	elapsed := now - c.since
	enough := frames >= manyFrames || frames >= someFrames && elapsed >= someTime || lost >= plainLoss && lost > frames/2
	if !enough || elapsed < 2*c.periodTrip {
		return false
	}
	loss := float64(lost) / float64(max(frames, 1))
	heavy := loss > heavyLoss
	slowed = heavy && (c.wasHeavy || loss > 2*heavyLoss) ||
		loss > lightLoss && c.periodTrip > 2*c.bestTrip+standingQueue
	if slowed {
		keep := min(max(1-loss, 0.5), 0.8)
		c.window, c.cautious = max(int64(float64(min(c.window, socket))*keep), minCongestion), true
	} else if !heavy {
		c.window = min(c.window+c.window/8, maxWindow)
	}
	c.wasHeavy = heavy
	c.since, c.high, c.missed, c.lostRepairs, c.periodTrip = now, high, missed, 0, 0
	return slowed
}
