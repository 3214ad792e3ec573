package ops

import "sync"

// A signal wakes any number of goroutines that wait for a condition. Its zero
// value is ready.
type signal struct {
	mu sync.Mutex
	c  chan struct{}
}

// next returns a channel that the next raise closes. Take it before testing the
// condition.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}
