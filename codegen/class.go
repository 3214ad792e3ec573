package codegen

import (
	"fmt"
	"strings"

	"github.com/opscast/opscast/idl"
)

func (f *file) classFile(c *idl.Class) {
	f.constants(c)
	for _, e := range c.Enums {
		f.enum(e)
	}
	if !c.OnlyDefinition {
		f.class(f.classes[c])
	}
}

func (f *file) class(c *class) {
	f.use(codecPath)
	f.structType(c)
	if c.enum == nil {
		f.interfaceType(c)
		f.constructor(c)
		f.line("// %s returns x, or the %s in an object of a subclass.", c.accessor, c.name)
		f.line("func (x *%s) %s() *%[1]s { return x }\n", c.name, c.accessor)
	}
	f.line("// Clone returns a deep copy of x.")
	f.line("func (x *%s) Clone() *%[1]s { return codec.Clone(x) }\n", c.name)
	f.line("// Validate reports the first value in x that could not be sent.")
	f.line("func (x *%s) Validate() error { return codec.Validate(x) }\n", c.name)
	f.line("// OPSType describes the class.")
	f.line("func (*%s) OPSType() *codec.Type { return &type%[1]s }\n", c.name)
	f.definition(c)
	f.appendMethod(c)
	f.readMethod(c)
}

func (f *file) structType(c *class) {
	if c.enum != nil {
		f.line("// %s is a %s that travels alone or in a virtual field.", c.name, f.enums[c.enum].name)
	} else {
		f.comment(fmt.Sprintf("%s is the IDL class %s.", c.name, c.FullName), c.Doc)
	}
	f.line("type %s struct {\n%s", c.name, f.qualified(c.parent.pkg, c.parent.name))
	for i, field := range c.Fields {
		if i == 0 || field.Doc != "" {
			f.line("")
		}
		f.comment(field.Doc)
		f.line("%s %s%s", c.fields[i], f.goType(field.Type), f.notes(field, c.fields[i]))
	}
	f.line("}\n")
}

// notes returns a comment with what the Go declaration of a field does not show.
func (f *file) notes(field *idl.Field, goName string) string {
	var notes []string
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if strings.HasSuffix(goName, "_") {
		note("%s in the IDL", field.Name)
	}
	if r := field.Range; r != nil {
		note("from %s to %s", f.literal(field.Type, r.Min), f.literal(field.Type, r.Max))
	}
	if field.MaxArrayLen > 0 {
		note("at most %d elements", field.MaxArrayLen)
	}
	for _, limit := range []int{field.Type.Bound, field.MaxStrLen} {
		if limit > 0 {
			note("at most %d bytes a string", limit)
		}
	}
	if field.Versions != nil {
		note("sent if %s", condition(field))
	}
	if notes == nil {
		return ""
	}
	return " // " + strings.Join(notes, "; ")
}

func (f *file) interfaceType(c *class) {
	f.line("// %s is a *%s, or a pointer to an object of a subclass.", c.iface, c.name)
	f.line("type %s interface {\n%s\n%s() *%s\n}\n", c.iface, f.qualified(c.parent.pkg, c.parent.iface), c.accessor, c.name)
}

// descriptor returns an expression for the *codec.Type of c.
func (f *file) descriptor(c *class) string {
	switch {
	case c.Base == nil:
		return "codec.Root()"
	case c.pkg == f.pkg:
		return "&type" + c.name
	}
	return "(*" + f.qualified(c.pkg, c.name) + ")(nil).OPSType()"
}

func (f *file) definition(c *class) {
	iface, constructor := c.iface, c.constructor
	if c.enum != nil {
		iface, constructor = "codec.Object", fmt.Sprintf("func() *%s { return new(%[1]s) }", c.name)
	}
	f.line("var type%s codec.Type\n", c.name)
	f.line("func define%s() *codec.Type {", c.name)
	f.line("return codec.Define[%s](&type%s, codec.Class[%[2]s]{\nName: %q,", iface, c.name, c.WireName)
	if c.parent.Base != nil {
		f.line("Parent: %s,", f.descriptor(c.parent))
	}
	f.line("Hashes: []uint32{%s},", f.hashes(c))
	if c.NoFactory {
		f.line("NoFactory: true,")
	}
	if c.enum != nil {
		f.line("Enum: true,")
	}
	if len(c.Fields) > 0 {
		f.line("Fields: []codec.Field{")
		for _, field := range c.Fields {
			f.line("{%s},", f.fieldSpec(c, field))
		}
		f.line("},")
	}
	f.line("New: %s,\nAppend: (*%s).appendOPS,\nRead: (*%[2]s).readOPS,\n})\n}\n", constructor, c.name)
}

func (f *file) hashes(c *class) string {
	if c.enum != nil {
		return fmt.Sprintf("0x%08x", f.hasher.Enum(c.enum))
	}
	var list []string
	for version := range c.Version + 1 {
		list = append(list, fmt.Sprintf("0x%08x", f.hasher.Class(c.Class, version)))
	}
	return strings.Join(list, ", ")
}

func (f *file) fieldSpec(c *class, field *idl.Field) string {
	spec, t := fmt.Sprintf("Name: %q", field.Name), field.Type
	add := func(format string, args ...any) { spec += ", " + fmt.Sprintf(format, args...) }
	if t.Class != nil {
		add("Class: %s", f.descriptor(f.classes[t.Class]))
	} else if c.nests(t) {
		add("Class: %s", f.descriptor(f.enums[t.Enum].object))
	}
	if t.Enum != nil {
		add("Members: codec.Members[%s](%d)", f.goType(t.Elem()), len(t.Enum.Members))
	}
	if field.Versions != nil {
		var ranges []string
		for _, r := range field.Versions {
			ranges = append(ranges, fmt.Sprintf("{%d, %d}", r.Min, r.Max))
		}
		add("Versions: [][2]uint8{%s}", strings.Join(ranges, ", "))
	}
	if r := field.Range; r != nil && t.Kind.IsFloat() {
		add("FloatRange: &[2]float64{%s, %s}", f.literal(t, r.Min), f.literal(t, r.Max))
	} else if r != nil {
		add("IntRange: &[2]int64{%d, %d}", r.Min.Int, r.Max.Int)
	}
	for i, limit := range []int{t.Bound, field.MaxStrLen, field.MaxArrayLen} {
		if limit > 0 {
			add("%s: %d", [...]string{"Bound", "MaxStrLen", "MaxArrLen"}[i], limit)
		}
	}
	return spec
}
