package monitor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/opscast/opscast/internal/cli"
)

const (
	enterScreen = "\x1b[?1049h\x1b[?25l" // the other buffer, and no cursor
	leaveScreen = "\x1b[0m\x1b[?25h\x1b[?1049l"
	// resizePeriod is how often the size is looked at, since not every system signals it.
	resizePeriod = 100 * time.Millisecond
)

// A screen is top in a terminal.
type screen struct {
	layout
	out      *os.File
	interval time.Duration
	height   int
	scroll   int
	warning  lastLine
}

// A lastLine stands in for standard error, which would scribble on the table.
type lastLine struct{ text atomic.Pointer[string] }

func (l *lastLine) Write(b []byte) (int, error) {
	l.text.Store(new(cli.Safe(strings.TrimSpace(string(b)))))
	return len(b), nil
}

func (s *screen) run(ctx context.Context, t *tracker) error {
	keys := make(chan string)
	if in := int(os.Stdin.Fd()); term.IsTerminal(in) {
		state, err := term.MakeRaw(in)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(in, state) }() // it fails only if the terminal is gone
		go readKeys(ctx, keys)
	}
	fmt.Fprint(s.out, enterScreen)
	defer fmt.Fprint(s.out, leaveScreen)
	update, resize := time.NewTicker(s.interval), time.NewTicker(resizePeriod)
	defer update.Stop()
	defer resize.Stop()
	for stale := true; ; {
		width, height, err := term.GetSize(int(s.out.Fd()))
		if err != nil || width == 0 { // as on a serial line
			width, height = 80, 24
		}
		if stale || width != s.width || height != s.height {
			s.width, s.height = width, height
			if _, err := s.out.WriteString(s.frame(t.snapshot())); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-resize.C:
			stale = false
		case <-update.C:
			stale = true
		case key := <-keys:
			if stale = true; !s.press(key) {
				return errDone
			}
		}
	}
}

// readKeys may outlive top, by a read that cannot be interrupted.
func readKeys(ctx context.Context, keys chan<- string) {
	for buf := make([]byte, 64); ; {
		n, err := os.Stdin.Read(buf)
		if err != nil {
			return
		}
		for text := string(buf[:n]); text != ""; {
			size := 1
			if len(text) > 2 && text[0] == '\x1b' { // a sequence runs to its final letter or tilde
				size = 3 + strings.IndexFunc(text[2:], func(r rune) bool { return r >= '@' })
			}
			select {
			case keys <- text[:size]:
				text = text[size:]
			case <-ctx.Done():
				return
			}
		}
	}
}

// press obeys a key, and reports whether to go on.
func (s *screen) press(key string) bool {
	switch key {
	case "q", "\x03", "\x04":
		return false
	case "s":
		all := orders()
		s.order = all[(slices.Index(all, s.order)+1)%len(all)]
	case "p":
		s.hidePublishers = !s.hidePublishers
	case "k", "\x1b[A":
		s.scroll--
	case "j", "\x1b[B":
		s.scroll++
	case "\x1b[5~":
		s.scroll -= s.height / 2
	case " ", "\x1b[6~":
		s.scroll += s.height / 2
	}
	return true
}

func (s *screen) frame(state *snapshot) string {
	all := s.lines(state)
	body, foot := all[headLines:], []line{}
	if warning := s.warning.text.Load(); warning != nil {
		foot = append(foot, line{*warning, yellow})
	}
	room := max(0, s.height-headLines-len(foot)-1)
	s.scroll = max(0, min(s.scroll, len(body)-room))
	help := fmt.Sprintf("q quit   s sort (%s)   p publishers", s.order)
	if len(body) > room {
		help += fmt.Sprintf("   ↑↓ lines %d-%d of %d", s.scroll+1, s.scroll+room, len(body))
	}
	shown := make([]line, room)
	copy(shown, body[s.scroll:])
	var b strings.Builder
	for i, l := range slices.Concat(all[:headLines], shown, foot, []line{{help, faint}}) {
		if i < s.height {
			fmt.Fprintf(&b, "\x1b[%d;1H\x1b[0;%sm%s", i+1, l.style, fit(l.text, s.width))
		}
	}
	return b.String()
}
