// Package idl reads the OPS interface definition language into a resolved schema.
//
// [Load] reads files and folders, and [Parse] reads text in memory. Both return a [Schema] in which every name is
// resolved and every directive is checked, or an [ErrorList] with the position of each fault. A Schema is never
// changed afterwards, so it is safe for concurrent use.
package idl

import (
	"slices"
	"strings"
)

// Source is the text of one IDL file: UTF-8, or UTF-16 with a byte order mark. Name appears in positions.
type Source struct {
	Name string
	Text string
}

// Schema is a closed set of classes and enums: whatever one of them refers to is in it, or built in.
type Schema struct {
	Packages []*Package // sorted by name; the built-in classes are in none
	Sources  []Source   // sorted by name; Parse makes the same schema from them
	Warnings []Diagnostic

	// The built-in classes. Object is the root of every chain; Request and Reply extend it.
	Object, Request, Reply *Class

	classes map[string]*Class // by full name and by wire name
	enums   map[string]*Enum  // by full name
}

// Class returns the class with the given full name or wire name, or nil. It knows the built-in classes too.
func (s *Schema) Class(name string) *Class { return s.classes[name] }

// Enum returns the enum with the given full name, such as "kit.Color" or "kit.Limits.Level", or nil.
func (s *Schema) Enum(name string) *Enum { return s.enums[name] }

// Classes returns the classes that the sources declare, sorted by package and name.
func (s *Schema) Classes() []*Class {
	var all []*Class
	for _, p := range s.Packages {
		all = append(all, p.Classes...)
	}
	return all
}

// Package is what the sources declare under one package name. Packages may refer to each other in a circle.
type Package struct {
	Name    string   // dotted, as in "kit.geo"
	Classes []*Class // sorted by name
	Enums   []*Enum  // the file-level enums, sorted by name
}

// Class is a declared or built-in class.
type Class struct {
	Name     string   // "Point"
	FullName string   // "kit.geo.Point"; built in are "OPSObject", "ops.Request" and "ops.Reply"
	WireName string   // the name in type strings: FullName, or //@wirename; empty if built in
	Package  *Package // nil if built in
	Base     *Class   // nil for OPSObject alone

	Fields []*Field // its own, in wire order; OPSObject has none, as its key is no field
	Consts []*Const
	Enums  []*Enum

	Version        int  // the highest number in a //@version of its own fields, or 0
	TopLevel       bool // meant as a topic's type; false by //@toplevel = false, //@nofactory or //@onlydefinition
	NoFactory      bool // receivers never build it from a type string
	OnlyDefinition bool // it holds constants and enums only, and no field or class uses it

	Doc    string // the comments before the declaration and at the end of its line, without their markers
	Pos    Pos
	Source *Source // nil if built in
}

// BuiltIn reports whether c is OPSObject, ops.Request or ops.Reply.
func (c *Class) BuiltIn() bool { return c.Package == nil }

// Chain returns c and its bases in wire order: OPSObject first and c last.
func (c *Class) Chain() []*Class {
	var chain []*Class
	for ; c != nil; c = c.Base {
		chain = append(chain, c)
	}
	slices.Reverse(chain)
	return chain
}

// Is reports whether c is base or extends it, directly or not.
func (c *Class) Is(base *Class) bool {
	for ; c != nil; c = c.Base {
		if c == base {
			return true
		}
	}
	return false
}

// Versioned reports whether any class in c's chain has a version above 0. Such objects are sent tagged.
func (c *Class) Versioned() bool {
	for ; c != nil; c = c.Base {
		if c.Version > 0 {
			return true
		}
	}
	return false
}

// TypeString returns the names that identify c on the wire, such as "kit.Circle kit.Shape ", without a version tag.
func (c *Class) TypeString() string {
	var b strings.Builder
	for ; !c.BuiltIn(); c = c.Base {
		b.WriteString(c.WireName)
		b.WriteByte(' ')
	}
	return b.String()
}

// Field is one field of a class. Its name is unique in that class, but a base may have a field of the same name.
type Field struct {
	Name  string
	Class *Class // the class that declares it
	Type  Type

	Init        *Value         // //@init, for a scalar or for each element of a fixed array; nil means zero
	Range       *Range         // //@range, for a number or for each number of an array; nil means none
	MaxArrayLen int            // //@maxarrlen, on an open array; 0 means none
	MaxStrLen   int            // //@maxstrlen, on a string or each string of an array; 0 means none
	Versions    []VersionRange // //@version; none means always present

	Doc string
	Pos Pos
}

// PresentAt reports whether f is on the wire when the class that declares it is sent at the given version.
func (f *Field) PresentAt(version int) bool {
	return len(f.Versions) == 0 || slices.ContainsFunc(f.Versions, func(r VersionRange) bool {
		return r.Min <= version && version <= r.Max
	})
}

// VersionRange is an inclusive range of class versions. "//@version = n" is n to 255.
type VersionRange struct{ Min, Max int }

// Range holds inclusive limits, as values of the field's kind.
type Range struct{ Min, Max Value }

// Value is a literal. The kind of its field or constant says which member counts.
type Value struct {
	Bool  bool    // Bool
	Int   int64   // Byte, Short, Int and Long; for both kinds of enum, the member's position
	Float float64 // Float and Double; always finite, and not yet rounded to 32 bits
	Text  string  // String; for both kinds of enum, the member's name
}

// Const is a named constant of a basic type. It never travels.
type Const struct {
	Name  string
	Type  Type
	Value Value
	Doc   string
	Pos   Pos
}

// Enum is an enum, declared in a class or at file level. A member's number is its position, from 0.
type Enum struct {
	Name     string // "Level"
	FullName string // "kit.Limits.Level"; at file level "kit.Color", which is also its name in type strings
	Package  *Package
	Class    *Class // the class that declares it; nil at file level
	Members  []Member

	Doc    string
	Pos    Pos
	Source *Source
}

// Member is one name of an enum.
type Member struct {
	Name string
	Doc  string
	Pos  Pos
}
