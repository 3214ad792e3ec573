package ops

const maxBackoff = 256

// A backoff decides whether a gamble is worth another try: at once while it
// pays, and ever more rarely while it does not.
type backoff struct{ rest, next int }

// due reports whether to try this time.
func (b *backoff) due() bool {
	if b.rest > 0 {
		b.rest--
		return false
	}
	return true
}

// record notes how a try went.
func (b *backoff) record(paid bool) {
	if paid {
		b.next /= 2
	} else {
		b.rest, b.next = b.next, min(2*b.next+1, maxBackoff)
	}
}
