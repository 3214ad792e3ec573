package idl

import (
	"cmp"
	"maps"
	"slices"
)

// checker resolves the parsed files into a schema.
type checker struct {
	*reporter
	schema   *Schema
	packages map[string]*Package
	classes  []*classDecl
	declared map[string]Pos     // every full name and wire name
	short    map[string][]*Enum // the enums inside classes, by "Class.Enum"
	members  map[*Enum]map[string]int
}

func check(files []*fileDecl, r *reporter) *Schema {
	k := &checker{
		reporter: r,
		schema:   builtIns(),
		packages: map[string]*Package{},
		declared: map[string]Pos{},
		short:    map[string][]*Enum{},
		members:  map[*Enum]map[string]int{},
	}
	for _, f := range files {
		k.declareFile(f)
	}
	for _, c := range k.classes {
		k.classDirectives(c)
	}
	for _, c := range k.classes {
		k.resolveBase(c)
	}
	k.limitChains()
	for _, c := range k.classes {
		k.resolveFields(c)
	}
	k.checkContainment()
	// Wire names come last, since IDL refers to a class by its full name only.
	for _, c := range k.classes {
		if c.WireName != c.FullName && k.declare(c.WireName, c.Pos) {
			k.schema.classes[c.WireName] = c.Class
		}
	}
	k.sortPackages()
	return k.schema
}

func builtIns() *Schema {
	s := &Schema{classes: map[string]*Class{}, enums: map[string]*Enum{}}
	add := func(name, fullName string, fields ...Field) *Class {
		c := &Class{Name: name, FullName: fullName, Base: s.Object, NoFactory: true}
		for _, f := range fields {
			f.Class = c
			c.Fields = append(c.Fields, &f)
		}
		s.classes[fullName] = c
		return c
	}
	requestID := Field{Name: "requestId", Type: Type{Kind: String}}
	s.Object = add("OPSObject", "OPSObject")
	s.Request = add("Request", "ops.Request", requestID)
	s.Reply = add("Reply", "ops.Reply", requestID,
		Field{Name: "requestAccepted", Type: Type{Kind: Bool}}, Field{Name: "message", Type: Type{Kind: String}})
	return s
}

func (k *checker) declareFile(f *fileDecl) {
	pkg := k.packages[f.pkg]
	if pkg == nil {
		pkg = &Package{Name: f.pkg}
		k.packages[f.pkg] = pkg
	}
	for _, e := range f.enums {
		k.declareEnum(e, pkg, pkg.Name)
		pkg.Enums = append(pkg.Enums, e)
	}
	for _, c := range f.classes {
		c.Package, c.FullName, c.Base = pkg, pkg.Name+"."+c.Name, k.schema.Object
		if c.Name == k.schema.Object.Name {
			k.errorf(c.Pos, "%s is built in; choose another name", c.Name)
			continue
		}
		if !k.declare(c.FullName, c.Pos) {
			continue
		}
		k.schema.classes[c.FullName] = c.Class
		k.classes = append(k.classes, c)
		pkg.Classes = append(pkg.Classes, c.Class)
		for _, e := range c.Enums {
			e.Class = c.Class
			k.declareEnum(e, pkg, c.FullName)
			k.short[c.Name+"."+e.Name] = append(k.short[c.Name+"."+e.Name], e)
		}
		k.checkMemberNames(c)
		if len(c.fields) > maxFields {
			k.errorf(c.Pos, "class %s has %d fields; the limit is %d", c.Name, len(c.fields), maxFields)
		}
	}
}

// declare claims a full name, and reports whether it was free.
func (k *checker) declare(name string, pos Pos) bool {
	if c := k.schema.classes[name]; c != nil && c.BuiltIn() {
		k.errorf(pos, "%s is built in; choose another name", name)
		return false
	}
	return k.claim(k.declared, name, pos)
}

// claim enters a name in a scope, and reports whether it was free.
func (k *checker) claim(scope map[string]Pos, name string, pos Pos) bool {
	if other, taken := scope[name]; taken {
		k.errorf(pos, "%s is declared twice; the other is at %s", name, other)
		return false
	}
	scope[name] = pos
	return true
}

func (k *checker) declareEnum(e *Enum, pkg *Package, scope string) {
	e.Package, e.FullName = pkg, scope+"."+e.Name
	if k.declare(e.FullName, e.Pos) {
		k.schema.enums[e.FullName] = e
	}
	if len(e.Members) > maxEnumMembers {
		k.errorf(e.Pos, "enum %s has %d members; the limit is %d", e.Name, len(e.Members), maxEnumMembers)
	}
	names := map[string]Pos{}
	k.members[e] = map[string]int{}
	for i, m := range e.Members {
		k.claim(names, m.Name, m.Pos)
		k.members[e][m.Name] = i
	}
}

// checkMemberNames requires the fields and constants of a class to have different names.
func (k *checker) checkMemberNames(c *classDecl) {
	names := map[string]Pos{}
	for _, con := range c.Consts {
		k.claim(names, con.Name, con.Pos)
	}
	for _, f := range c.fields {
		k.claim(names, f.Name, f.Pos)
	}
}

func (k *checker) sortPackages() {
	for _, name := range slices.Sorted(maps.Keys(k.packages)) {
		pkg := k.packages[name]
		slices.SortFunc(pkg.Classes, func(a, b *Class) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(pkg.Enums, func(a, b *Enum) int { return cmp.Compare(a.Name, b.Name) })
		k.schema.Packages = append(k.schema.Packages, pkg)
	}
}
