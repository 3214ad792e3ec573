package ctl

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/config"
)

// maxRecord bounds the JSON of one sample: five bytes for each of the largest.
const maxRecord = 5 * config.MaxSampleSize

// openInput returns the JSON in the argument, if there is one, or else standard input.
func openInput(cmd *cobra.Command, args []string) (io.Reader, error) {
	if len(args) > 0 && args[0] != "-" {
		if !strings.ContainsAny(args[0], "{[") {
			return nil, fmt.Errorf("%q is not a JSON object; to send a file, put < before its name", args[0])
		}
		return strings.NewReader(args[0]), nil
	}
	if file, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		ctlenv.Notef(cmd, "reading JSON from the terminal; --template shows the fields")
	}
	return interruptible(cmd.Context(), cmd.InOrStdin()), nil
}

// interruptible returns a reader whose Read ends with ctx, which that of a terminal does not.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return r
}

// A recordReader splits text into JSON objects without parsing them, so that it
// can go on after one that is broken. Objects may span lines, share a line, or
// stand in an array.
type recordReader struct {
	*bufio.Scanner
	// line and lastLine are where the current record starts and ends.
	line, lastLine int
	// column is where it starts in its line, and offset how far splitting has come in a line.
	column, offset int
	// broken is where the last record started that was not JSON, until one starts no further in.
	broken struct{ line, column int }

	// How far the record that is being split has been scanned.
	scanned          int
	open             []byte // its brackets
	quoted, escaping bool
	previous         byte // the last that was no space
}

func newRecordReader(in io.Reader) *recordReader {
	r := &recordReader{Scanner: bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop))), lastLine: 1}
	r.Buffer(make([]byte, flushSize), maxRecord)
	r.Split(r.split)
	return r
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
	if r.broken.line == 0 && !json.Valid(r.Bytes()) {
		r.broken.line, r.broken.column = r.line, r.column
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
	gap := len(data) - len(bytes.TrimLeft(data, " \t\r\n,[]"))
	r.pass(data[:gap])
	if data = data[gap:]; len(data) == 0 {
		return gap, nil, nil
	}
	end := r.scan(data)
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

// scan returns the length of the record that data starts with, or -1 if it goes on.
func (r *recordReader) scan(data []byte) int {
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
				return i + 1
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

// dataOf returns the data of a line that echo printed, or else the record itself.
// Class is nil for a topic that has none.
func dataOf(record []byte, class *idl.Class) ([]byte, error) {
	if !bytes.Contains(record, []byte(`"data"`)) && !bytes.Contains(record, []byte(`"topicName"`)) {
		return record, nil
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(record, &members) != nil || members["$type"] != nil {
		return record, nil // the decoder explains what is wrong
	}
	foreign := func(name string) bool { return members[name] != nil && !hasField(class, name) }
	if !foreign("data") && !foreign("topicName") && !foreign("publicationID") && !foreign("publisherName") {
		return record, nil
	}
	data := members["data"]
	if data == nil {
		return nil, errors.New(`the message has no "data"; echo prints that with --idl and without --field`)
	}
	for name := range members {
		if hasField(class, name) && name != "data" && !foreign("topicName") {
			return record, nil // an object with a stray member
		}
	}
	return data, nil
}

func hasField(class *idl.Class, name string) bool {
	for ; class != nil; class = class.Base {
		for _, f := range class.Fields {
			if f.Name == name {
				return true
			}
		}
	}
	return false
}
