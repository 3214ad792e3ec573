// Package bell wakes goroutines without ever blocking the one that rings.
package bell

// A Bell wakes one goroutine, now or when it next listens.
type Bell chan struct{}

// New returns a Bell that has not rung.
func New() Bell { return make(Bell, 1) }

// Ring does nothing if the last ring has yet to be heard.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Fired reports whether a receive from c, a Bell or a channel that is closed as a
// signal, succeeds at once.
func Fired(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
