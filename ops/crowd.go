package ops

import "time"

// A topic is busy if it brings a busyShare of its socket's buffer in a crowdRound.
const (
	crowdRound = 100 * time.Millisecond
	busyShare  = 8
)

// A crowd counts the busy topics of a socket, so that together they promise their
// publishers no more than its buffer. Quiet ones take nothing from the others.
//
// It is for sockets that also carry best effort. Among reliable topics alone,
// repairing an overrun costs less than the narrower windows would.
type crowd struct {
	round        time.Duration
	busy, before int // in this round, and in the last
}

// A load is what one topic has brought in a round.
type load struct {
	round time.Duration
	bytes int
}

// share takes note of a topic's bytes, and returns its part of the buffer.
func (c *crowd) share(now time.Duration, l *load, bytes, buffer int) int {
	if round := now / crowdRound; round == c.round+1 {
		*c = crowd{round: round, before: c.busy}
	} else if round != c.round {
		*c = crowd{round: round}
	}
	if l.round != c.round {
		*l = load{round: c.round}
	}
	if least := buffer / busyShare; l.bytes < least {
		if l.bytes += bytes; l.bytes >= least {
			c.busy++
		}
	}
	return buffer / max(c.busy, c.before, 1)
}
