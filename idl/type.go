package idl

import "strconv"

// Kind says what a value, or each element of an array, is.
type Kind uint8

// The kinds of value.
const (
	Bool      Kind = iota + 1
	Byte           // 8 bits, unsigned
	Short          // 16 bits, signed
	Int            // 32 bits, signed
	Long           // 64 bits, signed
	Float          // 32 bits
	Double         // 64 bits
	String         // bytes, in no particular character set
	ClassEnum      // an enum declared in a class: an int16 on the wire
	FileEnum       // an enum declared at file level: on the wire, an object with the int32 field "value"
	Object         // an instance of a class
)

// String returns the keyword of a basic kind, or else "enum" or "class".
func (k Kind) String() string {
	return [...]string{
		"invalid", "boolean", "byte", "short", "int", "long", "float", "double", "string", "enum", "enum", "class",
	}[k]
}

// IsInteger reports whether k is Byte, Short, Int or Long.
func (k Kind) IsInteger() bool { return Byte <= k && k <= Long }

// IsFloat reports whether k is Float or Double.
func (k Kind) IsFloat() bool { return k == Float || k == Double }

// Type is the type of a field or constant. For an array, all but Array and Len describe its elements.
type Type struct {
	Kind    Kind
	Class   *Class // for Object
	Virtual bool   // for Object: the value may be of any class that extends Class
	Enum    *Enum  // for ClassEnum and FileEnum
	Bound   int    // for String: N of string<N>, or 0

	Array bool // T[] or T[N]
	Len   int  // N of T[N], or 0
}

// Elem returns the type of t's elements, or t itself if it is no array.
func (t Type) Elem() Type {
	t.Array, t.Len = false, 0
	return t
}

// String returns t as it is written in IDL, with full names.
func (t Type) String() string {
	s := t.Kind.String()
	switch {
	case t.Virtual:
		s = "virtual " + t.Class.FullName
	case t.Class != nil:
		s = t.Class.FullName
	case t.Enum != nil:
		s = t.Enum.FullName
	case t.Bound > 0:
		s += "<" + strconv.Itoa(t.Bound) + ">"
	}
	switch {
	case t.Len > 0:
		s += "[" + strconv.Itoa(t.Len) + "]"
	case t.Array:
		s += "[]"
	}
	return s
}
