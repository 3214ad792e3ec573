package recording

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/ops/dynamic"
)

// maxColumns is what spreadsheets hold.
const maxColumns = 16_384

// A table is the columns of a CSV file. Arrays and subclasses differ from sample
// to sample, so it takes a pass through them all to find those.
type table struct {
	fields []string // the wanted paths; "" is the whole sample
	found  []bool
	names  []string
	index  map[string]int
	path   []byte
}

// envelopeColumns returns the first columns. No field's name can start with $.
func envelopeColumns() []string { return []string{"$time", "$publisher", "$id", "$type", "$key"} }

func (e *exporter) planCSV() (write func(io.Writer) error, err error) {
	if len(e.chosen.topics) > 1 {
		return nil, fmt.Errorf("CSV holds one topic; name one of %s", list(e.chosen.topics))
	}
	t := &table{fields: e.opts.fields, names: envelopeColumns(), index: map[string]int{}}
	if len(t.fields) == 0 {
		t.fields = []string{""}
	}
	t.found = make([]bool, len(t.fields))
	err = e.eachValue(func(_ *sample, value dynamic.Value) error {
		if t.cells(value, func(int, dynamic.Value) {}); len(t.names) > maxColumns {
			return fmt.Errorf("that takes over %d columns; choose some with --field, or export JSON lines", maxColumns)
		}
		return nil
	})
	if i := slices.Index(t.found, false); err == nil && i >= 0 && t.fields[i] != "" && e.undecoded.n == 0 {
		err = fmt.Errorf("no sample has a field %q", t.fields[i])
	}
	return func(out io.Writer) error { return e.writeCSV(out, t) }, err
}

// cells passes each wanted scalar to put with its column, which it adds if need be.
func (t *table) cells(value dynamic.Value, put func(column int, v dynamic.Value)) {
	for i, field := range t.fields {
		part, ok := value.Get(field)
		if !ok {
			continue
		}
		t.found[i] = true
		for below, leaf := range part.Leaves(maxColumns) {
			t.path = append(t.path[:0], field...)
			if field != "" && len(below) > 0 && below[0] != '[' {
				t.path = append(t.path, '.')
			}
			t.path = append(t.path, below...)
			column, known := t.index[string(t.path)]
			if !known {
				if column = len(t.names); column > maxColumns {
					return
				}
				t.names = append(t.names, string(t.path))
				t.index[t.names[column]] = column
			}
			put(column, leaf)
		}
	}
}

func (e *exporter) writeCSV(out io.Writer, t *table) error {
	w := csv.NewWriter(out)
	row := make([]string, len(t.names))
	for i, name := range t.names {
		row[i] = e.textCell(name) // with no IDL, the sender chose it
	}
	if err := w.Write(row); err != nil {
		return err
	}
	err := e.eachValue(func(s *sample, value dynamic.Value) error {
		clear(row)
		copy(row, []string{string(appendTime(nil, s.time)), e.textCell(s.publisher), strconv.FormatInt(s.id(), 10), e.textCell(s.class()), e.textCell(value.Key())})
		t.cells(value, func(column int, v dynamic.Value) {
			if v.Type().Kind == idl.String {
				row[column] = e.textCell(v.String())
			} else {
				row[column] = v.String()
			}
		})
		return w.Write(row)
	})
	if w.Flush(); err != nil {
		return err
	}
	return w.Error()
}

// textCell keeps a spreadsheet from taking text for a formula, and a terminal
// from obeying it. Text that starts with the guard itself gets one too, so
// removing one leading apostrophe always undoes the guard.
func (e *exporter) textCell(text string) string {
	if e.terminal {
		text = cli.Safe(text)
	} else if strings.ContainsFunc(text, isUnfit) { // a file reaches a terminal too, by head or cat
		text = escapeUnfit(text)
	}
	if start := strings.TrimLeft(text, " "); start != "" && strings.ContainsAny(start[:1], "=+-@\t\r\n'") {
		return "'" + text
	}
	return text
}

// isUnfit reports whether r is a control character that text has no use for, or
// may stand for a byte that is not UTF-8.
func isUnfit(r rune) bool {
	return r == utf8.RuneError || unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r)
}

func escapeUnfit(text string) string {
	var b strings.Builder
	for char := range strings.SplitSeq(text, "") {
		if strings.ContainsFunc(char, isUnfit) {
			char = cli.Safe(char)
		}
		b.WriteString(char)
	}
	return b.String()
}
