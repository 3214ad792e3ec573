package codegen

import (
	"path"
	"slices"
	"strings"

	"github.com/opscast/opscast/idl"
)

const codecPath = "github.com/opscast/opscast/ops/codec"

// model gives a Go name to everything in a schema.
type model struct {
	packages []*goPackage
	byIDL    map[*idl.Package]*goPackage
	classes  map[*idl.Class]*class
	enums    map[*idl.Enum]*enum
	consts   map[*idl.Const]string
}

type goPackage struct {
	*idl.Package       // nil for codec
	name, folder, path string
	classes            []*class // those that get a struct
	uses               []use
}

// use is the first reference from one package to another.
type use struct {
	pkg *goPackage
	pos idl.Pos
}

type class struct {
	*idl.Class
	pkg    *goPackage
	parent *class
	enum   *idl.Enum // if this is the object form of a file-level enum

	name, iface, constructor, accessor string
	fields                             []string
}

type enum struct {
	pkg     *goPackage
	name    string
	members []string
	object  *class // at file level
}

func newModel(schema *idl.Schema, importPath string) *model {
	codec := &goPackage{name: "codec", path: codecPath}
	root := &class{Class: schema.Object, pkg: codec, name: "Base", iface: "Object"}
	m := &model{
		byIDL:   map[*idl.Package]*goPackage{},
		classes: map[*idl.Class]*class{schema.Object: root},
		enums:   map[*idl.Enum]*enum{},
		consts:  map[*idl.Const]string{},
	}
	for _, c := range []*idl.Class{schema.Request, schema.Reply} {
		m.classes[c] = &class{Class: c, pkg: codec, parent: root, name: c.Name, iface: "Any" + c.Name, accessor: "As" + c.Name}
	}
	for _, ip := range schema.Packages {
		folder := packageFolder(ip.Name)
		p := &goPackage{Package: ip, name: path.Base(folder), folder: folder, path: importPath + "/" + folder}
		m.packages, m.byIDL[ip] = append(m.packages, p), p
		m.nameDeclarations(p, schema.Object)
	}
	for _, p := range m.packages {
		for _, c := range p.classes {
			m.nameMembers(c)
		}
		m.findUses(p)
	}
	return m
}

// nameDeclarations lets the names that the IDL spells out come first, and derived ones give way.
func (m *model) nameDeclarations(p *goPackage, root *idl.Class) {
	names := newScope(append([]string{"Types"}, methodNames...)...)
	for _, ic := range p.Classes {
		c := &class{Class: ic, pkg: p, name: names.claim(exported(ic.Name))}
		if m.classes[ic] = c; !ic.OnlyDefinition {
			p.classes = append(p.classes, c)
		}
	}
	for _, e := range p.Enums {
		m.enums[e] = &enum{pkg: p, name: names.claim(exported(e.Name))}
	}
	for _, c := range p.classes {
		c.iface, c.constructor = names.claim("Any"+c.name), names.claim("New"+c.name)
	}
	for _, e := range p.Enums {
		c := &class{Class: enumClass(e, root), pkg: p, enum: e, name: names.claim(m.enums[e].name + "Object")}
		m.enums[e].object, p.classes = c, append(p.classes, c)
		m.nameEnumMembers(e, names)
	}
	for _, ic := range p.Classes {
		owner := m.classes[ic].name
		for _, e := range ic.Enums {
			m.enums[e] = &enum{pkg: p, name: names.claim(owner + camelCase(e.Name))}
			m.nameEnumMembers(e, names)
		}
		for _, k := range ic.Consts {
			m.consts[k] = names.claim(owner + valueName(k.Name))
		}
	}
}

func (m *model) nameEnumMembers(ie *idl.Enum, names scope) {
	e := m.enums[ie]
	for _, member := range ie.Members {
		e.members = append(e.members, names.claim(e.name+valueName(member.Name)))
	}
}

// enumClass returns the class as which a file-level enum travels.
func enumClass(e *idl.Enum, root *idl.Class) *idl.Class {
	return &idl.Class{
		Name: e.Name, FullName: e.FullName, WireName: e.FullName, Package: e.Package, Base: root, Pos: e.Pos,
		Fields: []*idl.Field{{Name: "value", Type: idl.Type{Kind: idl.FileEnum, Enum: e}}},
	}
}

// nameMembers names the accessor and fields of c, clear of the embedded structs and methods that it inherits.
func (m *model) nameMembers(c *class) {
	if c.BuiltIn() || c.parent != nil {
		return
	}
	c.parent = m.classes[c.Base]
	m.nameMembers(c.parent)
	names := newScope(append([]string{"Key"}, methodNames...)...)
	for base := c.parent; base != nil; base = base.parent {
		names[base.name], names[base.accessor] = true, true
	}
	c.accessor = names.claim("As" + c.name)
	for _, f := range c.Fields {
		c.fields = append(c.fields, names.claim(exported(f.Name)))
	}
}

func (m *model) findUses(p *goPackage) {
	seen := map[*idl.Package]bool{nil: true, p.Package: true}
	add := func(other *idl.Package, pos idl.Pos) {
		if !seen[other] {
			seen[other] = true
			p.uses = append(p.uses, use{m.byIDL[other], pos})
		}
	}
	for _, c := range p.Classes {
		if !c.OnlyDefinition {
			add(c.Base.Package, c.Pos)
		}
		for _, f := range c.Fields {
			if f.Type.Class != nil {
				add(f.Type.Class.Package, f.Pos)
			} else if f.Type.Enum != nil {
				add(f.Type.Enum.Package, f.Pos)
			}
		}
	}
	slices.SortFunc(p.uses, func(a, b use) int { return strings.Compare(a.pkg.path, b.pkg.path) })
}
