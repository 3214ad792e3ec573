package codegen

import (
	"fmt"
	"math"
	"strconv"

	"github.com/opscast/opscast/idl"
)

// goType returns the Go type of a field or constant.
func (f *file) goType(t idl.Type) string {
	switch {
	case t.Len > 0:
		return fmt.Sprintf("[%d]%s", t.Len, f.goType(t.Elem()))
	case t.Array:
		return "[]" + f.goType(t.Elem())
	case t.Virtual:
		return f.qualified(f.classes[t.Class].pkg, f.classes[t.Class].iface)
	case t.Class != nil:
		return f.qualified(f.classes[t.Class].pkg, f.classes[t.Class].name)
	case t.Enum != nil:
		return f.qualified(f.enums[t.Enum].pkg, f.enums[t.Enum].name)
	}
	return [...]string{
		idl.Bool: "bool", idl.Byte: "byte", idl.Short: "int16", idl.Int: "int32", idl.Long: "int64",
		idl.Float: "float32", idl.Double: "float64", idl.String: "string",
	}[t.Kind]
}

// literal returns a constant expression for v.
func (f *file) literal(t idl.Type, v idl.Value) string {
	switch {
	case t.Enum != nil:
		return f.qualified(f.enums[t.Enum].pkg, f.enums[t.Enum].members[v.Int])
	case t.Kind == idl.Bool:
		return strconv.FormatBool(v.Bool)
	case t.Kind == idl.String:
		return strconv.Quote(v.Text)
	case t.Kind.IsFloat():
		return strconv.FormatFloat(v.Float, 'g', -1, 64)
	}
	return strconv.FormatInt(v.Int, 10)
}

func (f *file) constants(c *idl.Class) {
	if len(c.Consts) == 0 {
		return
	}
	if c.OnlyDefinition {
		f.comment(fmt.Sprintf("The constants of %s.", c.FullName), c.Doc)
	} else {
		f.line("// The constants of %s.", c.FullName)
	}
	f.line("const (")
	for _, k := range c.Consts {
		f.comment(k.Doc)
		f.line("%s %s = %s", f.consts[k], f.goType(k.Type), f.literal(k.Type, k.Value))
	}
	f.line(")\n")
}

func (f *file) enum(ie *idl.Enum) {
	e, underlying := f.enums[ie], "int16"
	if ie.Class == nil {
		underlying = "int32"
	}
	f.comment(fmt.Sprintf("%s is the IDL enum %s.", e.name, ie.FullName), ie.Doc)
	f.line("type %s %s\n", e.name, underlying)
	f.line("// The members of %s.\nconst (", e.name)
	for i, m := range ie.Members {
		f.comment(m.Doc)
		if i == 0 {
			f.line("%s %s = iota", e.members[i], e.name)
		} else {
			f.line("%s", e.members[i])
		}
	}
	f.line(")\n")
	f.use("strconv")
	f.line("// String returns the member's name in the IDL.")
	f.line("func (x %s) String() string {\nswitch x {", e.name)
	for i, m := range ie.Members {
		f.line("case %s:\nreturn %q", e.members[i], m.Name)
	}
	f.line("}\nreturn %q + strconv.Itoa(int(x)) + \")\"\n}\n", e.name+"(")
}

func (f *file) constructor(c *class) {
	f.line("// %s returns a new %s with the initial values of the IDL.", c.constructor, c.name)
	if f.startsZero(c.Class) {
		f.line("func %s() *%s { return new(%[2]s) }\n", c.constructor, c.name)
		return
	}
	f.line("func %s() *%s {\nx := new(%[2]s)", c.constructor, c.name)
	if !f.startsZero(c.Base) {
		f.line("x.%s = *%s()", c.parent.name, f.qualified(c.parent.pkg, c.parent.constructor))
	}
	for i, field := range c.Fields {
		switch {
		case !f.needsValue(field):
		case field.Type.Array:
			f.line("for i := range x.%s {\nx.%[1]s[i] = %s\n}", c.fields[i], f.initialValue(field))
		default:
			f.line("x.%s = %s", c.fields[i], f.initialValue(field))
		}
	}
	f.line("return x\n}\n")
}

func (f *file) initialValue(field *idl.Field) string {
	t := field.Type
	if t.Class != nil {
		call := f.qualified(f.classes[t.Class].pkg, f.classes[t.Class].constructor) + "()"
		if t.Virtual {
			return call
		}
		return "*" + call
	}
	if v := field.Init.Float; v == 0 && math.Signbit(v) { // no Go constant is a negative zero
		f.use("math")
		return f.goType(t.Elem()) + "(math.Copysign(0, -1))"
	}
	return f.literal(t, *field.Init)
}

func isOpenArray(t idl.Type) bool { return t.Array && t.Len == 0 }

// needsValue reports whether a constructor must set the field.
func (g *generator) needsValue(field *idl.Field) bool {
	switch t := field.Type; {
	case isOpenArray(t):
		return false
	case t.Virtual:
		return !t.Class.BuiltIn() && !t.Class.NoFactory && g.isFinite(t.Class)
	case t.Class != nil:
		return !g.startsZero(t.Class)
	}
	return field.Init != nil
}

// startsZero reports whether a new c is Go's zero value.
func (g *generator) startsZero(c *idl.Class) bool {
	zero, known := g.zero[c]
	if !known {
		zero = c.Base == nil || g.startsZero(c.Base)
		for _, field := range c.Fields {
			zero = zero && !g.needsValue(field)
		}
		g.zero[c] = zero
	}
	return zero
}

// isFinite reports whether filling each virtual field of c with a default object comes to an end.
func (g *generator) isFinite(c *idl.Class) bool {
	finite, known := g.finite[c]
	if !known {
		g.finite[c] = false // whatever leads back here has no end
		finite = c.Base == nil || g.isFinite(c.Base)
		for _, field := range c.Fields {
			if t := field.Type; t.Class != nil && !isOpenArray(t) {
				finite = finite && g.isFinite(t.Class)
			}
		}
		g.finite[c] = finite
	}
	return finite
}
