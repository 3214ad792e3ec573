package cli

import (
	"fmt"
	"io"
	"os"
	"time"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	redrawPeriod = 100 * time.Millisecond
	usualColumns = 80
)

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal[Stream any](stream Stream) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// A Progress tells how far a command has come, for one goroutine. Its zero value
// shows nothing.
type Progress struct {
	out     io.Writer
	period  time.Duration
	columns int // of a terminal, else 0
	width   int
	shown   time.Time
}

// NewProgress returns a line that is redrawn, if stderr is a terminal. Elsewhere a
// new line is due each logPeriod, and if that is 0 none is shown.
func NewProgress(stderr io.Writer, logPeriod time.Duration) *Progress {
	p := &Progress{out: stderr, period: logPeriod, shown: time.Now()}
	if f, ok := stderr.(*os.File); ok && IsTerminal(f) {
		p.period, p.columns = redrawPeriod, usualColumns
		if columns, _, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
			p.columns = columns
		}
	}
	return p
}

// Due reports whether it is time to Show again. It may be called often.
func (p *Progress) Due() bool { return p.period > 0 && time.Since(p.shown) >= p.period }

// Show writes a line, which may hold text from the network.
func (p *Progress) Show(line string) {
	p.shown, line = time.Now(), Safe(line)
	if p.columns > 0 { // a line that wraps cannot be redrawn
		p.width = min(max(p.width, utf8.RuneCountInString(line)), p.columns-1)
		fmt.Fprintf(p.out, "\r%-*.*s\r", p.width, p.width, line)
	} else if p.period > 0 {
		fmt.Fprintln(p.out, line)
	}
}

// Clear takes the line off a terminal.
func (p *Progress) Clear() {
	if p.width > 0 {
		p.Show("")
	}
}
