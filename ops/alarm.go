package ops

import (
	"math"
	"time"
)

const never = time.Duration(math.MaxInt64)

// An alarm calls a function by a deadline that keeps moving, without setting a
// timer for each move. It may ring early. Its owner's lock guards it.
type alarm struct {
	p     *Participant
	timer *time.Timer
	at    time.Duration
}

func (a *alarm) init(p *Participant, ring func()) {
	a.p, a.at = p, never
	a.timer = time.AfterFunc(never, ring)
}

// set makes the alarm ring by the given time.
func (a *alarm) set(at time.Duration) {
	if at < a.at {
		a.at = at
		a.timer.Reset(at - a.p.now())
	}
}

// rang is the first thing that the ringing function calls, once it has the lock.
func (a *alarm) rang() { a.at = never }

// ringNow and stop need no lock.
func (a *alarm) ringNow() { a.timer.Reset(0) }
func (a *alarm) stop()    { a.timer.Stop() }
