package idl

import (
	"iter"
	"strings"
)

func (k *checker) resolveBase(c *classDecl) {
	if c.base.text == "" {
		return
	}
	switch t := k.resolve(c.Class, c.base); {
	case t.Enum != nil:
		k.errorf(c.base.pos, "%s is an enum; a class can only extend a class", c.base.text)
	case t.Class != nil:
		c.Base = t.Class
	}
}

func (k *checker) resolveFields(c *classDecl) {
	for _, f := range c.fields {
		if c.OnlyDefinition {
			k.errorf(f.Pos, "class %s is //@onlydefinition, so it can have no fields", c.Name)
			continue
		}
		if f.typeName.text != "" {
			t := k.resolve(c.Class, f.typeName)
			if t.Kind == 0 {
				continue
			}
			if t.Enum != nil && f.Type.Virtual {
				k.errorf(f.typeName.pos, "only a class can be virtual, and %s is an enum", f.typeName.text)
				continue
			}
			f.Type.Kind, f.Type.Class, f.Type.Enum = t.Kind, t.Class, t.Enum
		}
		k.fieldDirectives(f)
		c.Fields = append(c.Fields, f.Field)
	}
}

// resolve returns the class or enum that a name means in class c. If there is none, it reports that and returns
// the zero Type.
func (k *checker) resolve(c *Class, name token) Type {
	t := k.lookUp(c, name)
	switch candidates := k.short[name.text]; {
	case t.Class != nil && t.Class.OnlyDefinition:
		k.errorf(name.pos, "class %s is //@onlydefinition, so only its enums can be used", t.Class.FullName)
		return Type{}
	case t.Kind != 0:
	case len(candidates) == 1: // OPS finds Class.Enum in any package
		return enumType(candidates[0])
	case len(candidates) > 1:
		k.errorf(name.pos, "%s may mean %s or %s; write the full name", name.text, candidates[0].FullName, candidates[1].FullName)
	default:
		k.errorf(name.pos, "unknown type %s%s", name.text, k.typeHint(c, name.text))
	}
	return t
}

func (k *checker) lookUp(c *Class, name token) Type {
	inPackage := k.named(c.Package.Name + "." + name.text)
	if strings.Contains(name.text, ".") {
		if t := k.named(name.text); t.Kind != 0 {
			return t
		}
		if inPackage.Kind == ClassEnum {
			return inPackage
		}
		return Type{}
	}
	// As in OPS, a class's own enum hides a class of the same name only from its declaration on.
	own := k.named(c.FullName + "." + name.text)
	if own.Kind == ClassEnum && own.Enum.Pos.compare(name.pos) < 0 {
		return own
	}
	if inPackage.Kind != 0 && inPackage.Kind != ClassEnum {
		return inPackage
	}
	// Bases may still form a circle here, hence the count.
	for i := 0; c != nil && i <= maxBases; c, i = c.Base, i+1 {
		if t := k.named(c.FullName + "." + name.text); t.Kind == ClassEnum {
			return t
		}
	}
	return k.named(name.text)
}

func (k *checker) named(fullName string) Type {
	if c := k.schema.classes[fullName]; c != nil {
		return Type{Kind: Object, Class: c}
	}
	if e := k.schema.enums[fullName]; e != nil {
		return enumType(e)
	}
	return Type{}
}

func enumType(e *Enum) Type {
	if e.Class == nil {
		return Type{Kind: FileEnum, Enum: e}
	}
	return Type{Kind: ClassEnum, Enum: e}
}

// typeHint suggests what to write for an unknown type.
func (k *checker) typeHint(c *Class, name string) string {
	if kind := foreignKind(name); kind != 0 {
		return "; did you mean " + kind.String() + "?"
	}
	if lower := strings.ToLower(name); strings.HasPrefix(lower, "u") && foreignKind(lower[1:])+basicKind(lower[1:]) != 0 {
		return "; only byte is unsigned, so use a signed type that is wide enough"
	}
	if k.hints < maxHints {
		elsewhere := ""
		for full := range k.fullNames {
			if strings.HasSuffix(full, "."+name) && (elsewhere == "" || full < elsewhere) {
				elsewhere = full
			}
		}
		if elsewhere != "" {
			k.hints++
			return "; did you mean " + elsewhere + "?"
		}
	}
	return k.hint(name, k.spellings(c))
}

// foreignKind returns the kind that other languages mean by name, or 0.
func foreignKind(name string) Kind {
	return map[string]Kind{
		"bool": Bool, "char": Byte, "octet": Byte, "uint8": Byte, "str": String, "int16": Short, "int32": Int, "integer": Int,
		"int64": Long, "float32": Float, "float64": Double,
	}[strings.TrimSuffix(strings.ToLower(name), "_t")]
}

func (k *checker) fullNames(yield func(string) bool) {
	for name := range k.schema.classes {
		if !yield(name) {
			return
		}
	}
	for name := range k.schema.enums {
		if !yield(name) {
			return
		}
	}
}

// spellings yields the names that types have in class c.
func (k *checker) spellings(c *Class) iter.Seq[string] {
	return func(yield func(string) bool) {
		for kind := Bool; kind <= String; kind++ {
			if !yield(kind.String()) {
				return
			}
		}
		for full := range k.fullNames {
			inPackage := strings.TrimPrefix(full, c.Package.Name+".")
			if !yield(full) || !yield(inPackage) || !yield(strings.TrimPrefix(inPackage, c.Name+".")) {
				return
			}
		}
	}
}
