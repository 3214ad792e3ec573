package ctl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/opscast/opscast/ops/config"
)

// recordLimit bounds the JSON of one sample of a topic. Names and indentation can
// take far more than small values do, and a byte array takes five bytes for each.
func recordLimit(t *config.Topic) int {
	return int(min(16<<20+128*int64(t.SampleMaxSize), 5*config.MaxSampleSize))
}

// A recordReader splits text into JSON objects without parsing them, so that it
// can go on after one that is broken. Objects may span lines, share a line, or
// stand in an array, and comments may stand between them.
type recordReader struct {
	*bufio.Scanner
	limit int
	// line and lastLine are where the current record starts and ends.
	line, lastLine int
	// column is where it starts in its line, and offset how far splitting has come in a line.
	column, offset int
	// broken is where the last object started that was not JSON, until one starts no further in.
	broken struct{ line, column int }
	// arrays counts those that are open round the records; guessed says that it may be wrong.
	arrays  int
	guessed bool

	// How far the record that is being split has been scanned.
	scanned          int
	open             []byte // its brackets
	quoted, escaping bool
	previous         byte // the last that was no space
}

func newRecordReader(in io.Reader, limit int) *recordReader {
	r := &recordReader{Scanner: bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop))), limit: limit, lastLine: 1}
	r.Buffer(make([]byte, min(flushSize, limit)), limit)
	r.Split(r.split)
	return r
}

// Err says what was wrong with the input as a whole, once Scan has returned false.
func (r *recordReader) Err() error {
	switch err := r.Scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d: the object does not end within %d bytes, the limit for the topic's sampleMaxSize", r.lastLine, r.limit)
	case err != nil:
		return fmt.Errorf("line %d: %w", r.lastLine, err)
	case r.line == 0:
		return errors.New("the input has no JSON object, such as {}")
	case r.arrays > 0 && !r.guessed:
		return fmt.Errorf("line %d: the input ends inside an array; is it cut short?", r.lastLine)
	}
	return nil
}

// where names the lines of the current record.
func (r *recordReader) where() string {
	if r.lastLine > r.line {
		return fmt.Sprintf("lines %d-%d", r.line, r.lastLine)
	}
	return fmt.Sprintf("line %d", r.line)
}

// refused notes that the current record was not sent. If it is not even JSON,
// its end was only a guess.
func (r *recordReader) refused() {
	if r.broken.line == 0 && bytes.ContainsAny(r.Bytes(), "{[]") && !json.Valid(r.Bytes()) {
		r.broken.line, r.broken.column, r.guessed = r.line, r.column, true
	}
}

// stray refuses a record that is indented under a broken one, since an object
// from inside that one could pass for a sample.
func (r *recordReader) stray() error {
	if r.broken.line == 0 {
		return nil
	}
	return fmt.Errorf("it lies within the broken object of line %d", r.broken.line)
}

func (r *recordReader) pass(text []byte) {
	if i := bytes.LastIndexByte(text, '\n'); i >= 0 {
		r.lastLine, r.offset, text = r.lastLine+bytes.Count(text, []byte{'\n'}), 0, text[i+1:]
	}
	r.offset += len(text)
}

func (r *recordReader) split(data []byte, atEOF bool) (advance int, record []byte, err error) {
	gap, arrays, whole := scanGap(data, atEOF)
	r.pass(data[:gap])
	if data, r.arrays = data[gap:], r.arrays+arrays; !whole || len(data) == 0 {
		return gap, nil, nil
	}
	end := r.scan(data)
	switch {
	case bytes.HasPrefix(data, []byte("/*")): // it is never closed
		end = -1
	case end > 0 && data[0] == '{' && len(r.open) == 0:
		end = r.confirm(data, end, atEOF)
	}
	switch {
	case end < 0 && !atEOF:
		return gap, nil, nil
	case end < 0:
		end = len(data)
	}
	record = bytes.TrimRight(data[:end], " \t\r\n")
	if r.line, r.column = r.lastLine, r.offset; r.column <= r.broken.column {
		r.broken.line = 0
	}
	r.pass(record)
	r.scanned, r.open, r.quoted, r.escaping = 0, r.open[:0], false, false
	return gap + len(record), record, nil
}

// scanGap measures what lies before the next record: spaces, commas, comments, and
// brackets, of which it returns how many more open than close. Unless whole is
// set, more input may lengthen it.
func scanGap(data []byte, atEOF bool) (n, arrays int, whole bool) {
	for ; n < len(data); n++ {
		switch rest := data[n:]; {
		case rest[0] == '{':
			return n, arrays, true
		case rest[0] == '[':
			arrays++
		case rest[0] == ']':
			arrays--
		case rest[0] == ',' || rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\r' || rest[0] == '\n':
		case rest[0] == '#' || bytes.HasPrefix(rest, []byte("//")):
			comment, _, ended := bytes.Cut(rest, []byte("\n"))
			if !ended && !atEOF {
				return n, arrays, false
			}
			n += len(comment) - 1
		case bytes.HasPrefix(rest, []byte("/*")):
			comment, _, ended := bytes.Cut(rest[len("/*"):], []byte("*/"))
			if !ended {
				return n, arrays, atEOF
			}
			n += len(comment) + len("/**/") - 1
		default:
			return n, arrays, atEOF || string(rest) != "/"
		}
	}
	return n, arrays, atEOF
}

// scan returns the length of the record that data starts with, or -1 if it goes on.
func (r *recordReader) scan(data []byte) int {
	if data[0] == '{' && r.scanned > 0 && len(r.open) == 0 {
		return r.scanned // it waits to be confirmed
	}
	for i := r.scanned; i < len(data); i++ {
		c := data[i]
		switch {
		case c == '\n' && (r.quoted || len(r.open) == 0):
			return i
		case data[0] != '{' || c <= ' ' && !r.quoted:
			continue
		case r.quoted:
			r.quoted, r.escaping = r.escaping || c != '"', !r.escaping && c == '\\'
		case c == '"':
			r.quoted = true
		case c == '{' && i > 0 && data[i-1] == '\n' && !r.wantsValue():
			return i // no object can stand here, so the line before was cut short
		case c == '{' || c == '[':
			r.open = append(r.open, c)
		case c == '}' || c == ']':
			if r.open = r.open[:len(r.open)-1]; len(r.open) == 0 {
				r.scanned = i + 1
				return r.scanned
			}
		}
		r.previous = c
	}
	r.scanned = len(data)
	return -1
}

func (r *recordReader) wantsValue() bool {
	return r.previous == ':' || r.previous == '[' || r.previous == ',' && r.open[len(r.open)-1] == '['
}

// confirm returns where a record ends whose brace has closed, or -1 if it takes more
// input to tell. A brace too many makes the first part of an object look whole, so
// what follows belongs to it, unless that is another object. To keep a stream of
// lines flowing, it looks past a line's end only if something there is amiss.
func (r *recordReader) confirm(data []byte, end int, atEOF bool) int {
	rest := data[end:]
	gap, _, whole := scanGap(rest, atEOF)
	seen := rest
	if whole {
		seen = rest[:gap]
	}
	if i := bytes.IndexAny(seen, ",\n"); i >= 0 && seen[i] == '\n' && !r.closesTooFarIn(data[:end]) {
		return end
	}
	if !whole {
		return -1
	}
	if gap == len(rest) || rest[gap] == '{' {
		return end
	}
	if i := bytes.IndexByte(rest[gap:], '\n'); i >= 0 {
		return end + gap + i
	}
	return -1
}

// closesTooFarIn reports whether an object opens at the end of a line, and yet
// closes to the right of that.
func (r *recordReader) closesTooFarIn(object []byte) bool {
	column := len(object) - 1 - (bytes.LastIndexByte(object, '\n') + 1)
	return bytes.TrimLeft(object[1:], " \t\r")[0] == '\n' && column > r.offset
}
