package ctl

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/dynamic"
)

// How much is shown without --full.
const (
	shownScalars = 10
	shownObjects = 4
	shownBytes   = 200 // of a string
	// An object of scalars stays on one line if it takes no more than this.
	inlineWidth = 72
)

// appendText appends a sample for people: a heading, and then a line for each field.
func (p *printer) appendText(b []byte, topic string, s *ctlenv.Sample, v *view) []byte {
	b = s.Received.AppendFormat(b, "15:04:05.000")
	b = fmt.Appendf(b, " %s #%d", cli.Safe(topic), s.ID)
	if s.Data.Key != "" {
		b = fmt.Appendf(b, " key %q", s.Data.Key)
	}
	if len(p.fields) == 0 || v.value.Class() == "" {
		b = fmt.Appendf(b, " %s, %s from ", cli.Safe(ctlenv.ClassOf(s.Data.TypeString)), cli.Count(len(s.Data.Data), "byte"))
		if s.Publisher != "" {
			b = fmt.Appendf(b, "%q at ", s.Publisher)
		}
		b = s.Source.AppendTo(b)
	}
	if s.History {
		b = append(b, " (history)"...)
	}
	if s.Lost > 0 {
		b = fmt.Appendf(b, " (%d missed before it)", s.Lost)
	}
	return append(p.appendBody(b, v), '\n')
}

func (p *printer) appendBody(b []byte, v *view) []byte {
	switch {
	case v.err != nil:
		return append(append(b, "\n  cannot be decoded: "...), cli.Safe(v.err.Error())...)
	case v.value.Class() == "":
		return b
	}
	for _, path := range p.fields {
		field, _ := v.value.Get(path)
		b = p.appendValue(fmt.Appendf(b, "  %s:", path), field, "  ")
	}
	if len(p.fields) > 0 {
		return b
	}
	b = p.appendFields(b, v.value, "  ")
	if n := v.value.Undecoded(); n > 0 {
		b = fmt.Appendf(b, "\n  (%s of fields that the IDL lacks)", cli.Count(n, "byte"))
	}
	return b
}

func (p *printer) appendFields(b []byte, object dynamic.Value, indent string) []byte {
	for name, field := range object.Fields() {
		b = p.appendValue(fmt.Appendf(b, "\n%s%s:", indent, cli.Safe(name)), field, indent+"  ")
	}
	return b
}

// appendValue appends what follows a label. Further lines get the indent.
func (p *printer) appendValue(b []byte, v dynamic.Value, indent string) []byte {
	switch t := v.Type(); {
	case t.Kind != idl.Object:
		return p.appendSimple(append(b, ' '), v)
	case t.Array && v.Len() == 0:
		return append(b, " []"...)
	case t.Array:
		shown := p.shown(v, shownObjects)
		for i := range shown {
			b = p.appendValue(fmt.Appendf(b, "\n%s[%d]", indent, i), v.Index(i), indent+"  ")
		}
		if shown < v.Len() {
			b = fmt.Appendf(b, "\n%s… %d in all", indent, v.Len())
		}
		return b
	}
	class := v.Class()
	if b = append(append(b, ' '), cli.Safe(cmp.Or(class[strings.LastIndex(class, ".")+1:], "map"))...); v.Key() != "" {
		b = fmt.Appendf(b, " key %q", v.Key())
	}
	if line, ok := p.inline(v); ok {
		return fmt.Appendf(b, " {%s}", line)
	}
	return p.appendFields(b, v, indent)
}

// inline returns an object's fields on one line, if they are simple and few.
func (p *printer) inline(object dynamic.Value) (line []byte, ok bool) {
	for name, field := range object.Fields() {
		if field.Type().Kind == idl.Object {
			return nil, false
		}
		if len(line) > 0 {
			line = append(line, ", "...)
		}
		if line = p.appendSimple(fmt.Appendf(line, "%s: ", cli.Safe(name)), field); len(line) > inlineWidth {
			return nil, false
		}
	}
	return line, true
}

// appendSimple appends a value that holds no object of a class.
func (p *printer) appendSimple(b []byte, v dynamic.Value) []byte {
	switch t := v.Type(); {
	case t.Kind == 0:
		return append(b, "(absent)"...)
	case t.Array:
		b = append(b, '[')
		shown := p.shown(v, shownScalars)
		for i := range shown {
			if i > 0 {
				b = append(b, ", "...)
			}
			b = p.appendSimple(b, v.Index(i))
		}
		if shown < v.Len() {
			b = fmt.Appendf(b, ", … %d in all", v.Len())
		}
		return append(b, ']')
	case t.Kind == idl.String:
		shown, note := p.shorten(v.String(), shownBytes)
		return fmt.Appendf(b, "%q%s", shown, note)
	case t.Kind == idl.FileEnum:
		v, _ = v.Get("value")
	}
	return append(b, v.String()...)
}

// shown returns how many elements of an array to show.
func (p *printer) shown(array dynamic.Value, limit int) int {
	if p.full {
		return array.Len()
	}
	return min(array.Len(), limit)
}

func (p *printer) shorten(text string, limit int) (shown, note string) {
	if p.full || len(text) <= limit {
		return text, ""
	}
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end], fmt.Sprintf("… %d bytes in all", len(text))
}
