package codegen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opscast/opscast/idl"
)

// step is what one statement, or one bounds check, of the OPS binary methods
// handles: a run of fixed-size fields, or any other field alone.
type step struct {
	first, end int    // of the class's fields
	size       int    // of a run; else 0
	condition  string // on the version
}

// nests reports whether a field of c with type t travels as objects.
func (c *class) nests(t idl.Type) bool {
	return t.Kind == idl.Object || t.Kind == idl.FileEnum && c.enum == nil
}

// fixedSize returns the bytes that a field takes, or 0 if that varies or it has a count.
func (c *class) fixedSize(t idl.Type) int {
	if t.Array || c.nests(t) {
		return 0
	}
	return [...]int{
		idl.Bool: 1, idl.Byte: 1, idl.Short: 2, idl.Int: 4, idl.Long: 8, idl.Float: 4, idl.Double: 8,
		idl.ClassEnum: 2, idl.FileEnum: 4,
	}[t.Kind]
}

func (c *class) steps() (steps []step) {
	for i, field := range c.Fields {
		next := step{i, i + 1, c.fixedSize(field.Type), condition(field)}
		if n := len(steps) - 1; n >= 0 && steps[n].size > 0 && next.size > 0 && steps[n].condition == next.condition {
			steps[n].end, steps[n].size = next.end, steps[n].size+next.size
		} else {
			steps = append(steps, next)
		}
	}
	return steps
}

// condition returns the test for the versions that have the field, or "" for all.
func condition(field *idl.Field) string {
	const last = 255
	var tests []string
	for _, r := range field.Versions {
		test := fmt.Sprintf("version >= %d && version <= %d", r.Min, r.Max)
		switch {
		case r.Min == r.Max:
			test = fmt.Sprintf("version == %d", r.Min)
		case r.Max == last:
			test = fmt.Sprintf("version >= %d", r.Min)
		case r.Min == 0:
			test = fmt.Sprintf("version <= %d", r.Max)
		}
		if !slices.Contains(tests, test) {
			tests = append(tests, test)
		}
	}
	return strings.Join(tests, " || ")
}

func (f *file) eachStep(steps []step, write func(step)) {
	for _, s := range steps {
		if s.condition != "" {
			f.line("if %s {", s.condition)
		}
		write(s)
		if s.condition != "" {
			f.line("}")
		}
	}
	f.line("return b\n}\n")
}

func (f *file) appendMethod(c *class) {
	f.line("func (x *%s) appendOPS(w *codec.Writer, b []byte, version uint8) []byte {", c.name)
	steps := c.steps()
	if slices.ContainsFunc(steps, func(s step) bool { return s.size > 0 }) {
		f.line("var s []byte")
	}
	f.eachStep(steps, func(s step) {
		if s.size == 0 {
			f.line("b = %s", c.appendCall(s.first))
			return
		}
		f.line("b, s = codec.Extend(b, %d)", s.size)
		f.eachInRun(c, s, f.put)
	})
}

func (f *file) readMethod(c *class) {
	f.line("func (x *%s) readOPS(r *codec.Reader, b []byte, version uint8) []byte {", c.name)
	f.eachStep(c.steps(), func(s step) {
		if s.size == 0 {
			f.line("b = %s", c.readCall(s.first))
			return
		}
		f.line("if len(b) < %d {\nreturn r.Truncated()\n}", s.size)
		f.eachInRun(c, s, f.get)
		f.line("b = b[%d:]", s.size)
	})
}

func (f *file) eachInRun(c *class, s step, write func(value string, t idl.Type, offset, bits int)) {
	offset := 0
	for i := s.first; i < s.end; i++ {
		t := c.Fields[i].Type
		size := c.fixedSize(t)
		if size > 1 {
			f.use("encoding/binary")
		}
		if t.Kind.IsFloat() {
			f.use("math")
		}
		write("x."+c.fields[i], t, offset, 8*size)
		offset += size
	}
}

func (f *file) put(value string, t idl.Type, offset, bits int) {
	switch {
	case t.Kind == idl.Bool:
		f.line("s[%d] = codec.BoolByte(%s)", offset, value)
	case t.Kind == idl.Byte:
		f.line("s[%d] = %s", offset, value)
	case t.Kind.IsFloat():
		f.line("binary.LittleEndian.PutUint%d(s[%d:], math.Float%[1]dbits(%[3]s))", bits, offset, value)
	default:
		f.line("binary.LittleEndian.PutUint%d(s[%d:], uint%[1]d(%[3]s))", bits, offset, value)
	}
}

func (f *file) get(value string, t idl.Type, offset, bits int) {
	word := fmt.Sprintf("binary.LittleEndian.Uint%d(b[%d:%d])", bits, offset, offset+bits/8)
	switch {
	case t.Kind == idl.Bool:
		f.line("%s = codec.Bool(b[%d])", value, offset)
	case t.Kind == idl.Byte:
		f.line("%s = b[%d]", value, offset)
	case t.Kind.IsFloat():
		f.line("%s = math.Float%dfrombits(%s)", value, bits, word)
	default:
		f.line("%s = %s(%s)", value, f.goType(t), word)
	}
}

func (c *class) nestedCall(receiver string, i int) string {
	return fmt.Sprintf("%s.Nested(b, x.OPSBase(), &type%s, %d) // %s", receiver, c.name, i, c.fields[i])
}

func (c *class) appendCall(i int) string {
	t, value := c.Fields[i].Type, "x."+c.fields[i]
	if t.Len > 0 {
		value += "[:]"
	}
	function := "AppendNumbers"
	switch {
	case c.nests(t):
		return c.nestedCall("w", i)
	case !t.Array:
		function = "AppendString"
	case t.Kind == idl.String:
		function = "AppendStrings"
	case t.Kind == idl.Bool:
		function = "AppendBools"
	case t.Kind == idl.Byte:
		function = "AppendBytes"
	}
	return fmt.Sprintf("codec.%s(b, %s)", function, value)
}

func (c *class) readCall(i int) string {
	t, target, fixed := c.Fields[i].Type, "&x."+c.fields[i], ""
	if t.Len > 0 {
		target, fixed = "x."+c.fields[i]+"[:]", "Fixed"
	}
	switch {
	case c.nests(t):
		return c.nestedCall("r", i)
	case !t.Array:
		return fmt.Sprintf("r.String(b, %s)", target)
	case t.Kind == idl.String:
		return fmt.Sprintf("r.%sStrings(b, %s)", fixed, target)
	case t.Kind == idl.Bool:
		return fmt.Sprintf("r.%sBools(b, %s)", fixed, target)
	case t.Kind == idl.Byte && t.Len == 0:
		return fmt.Sprintf("r.Bytes(b, %s)", target)
	}
	return fmt.Sprintf("codec.Read%sNumbers(r, b, %s)", fixed, target)
}
