package idl

import (
	"strconv"
	"strings"
)

// This file continues the parser with what stands inside a class.

func (p *parser) classBody(c *classDecl) {
	for !p.accept("}") {
		if p.tok.kind == tokEOF || p.tok.is("class") {
			p.expected(`"}" to close class ` + c.Name)
			return
		}
		if start := p.tok.offset; !p.member(c) {
			p.skipMember(start)
		}
	}
}

// skipMember moves past the rest of the member that began at start: to its semicolon or the end of its line.
func (p *parser) skipMember(start int) {
	for depth := 0; p.tok.kind != tokEOF; p.next() {
		switch {
		case p.tok.is("{"):
			depth++
		case depth > 0:
			if p.tok.is("}") {
				depth--
			}
		case p.tok.is("}"), p.atLineStart() && p.tok.offset > start && p.tok.offset != p.lastError:
			return
		case p.accept(";"):
			return
		}
	}
}

func (p *parser) member(c *classDecl) bool {
	directives, doc := p.directives()
	switch {
	case p.accept("const"):
		p.refuse(directives)
		return p.constant(c, doc)
	case p.accept("enum"):
		p.refuse(directives)
		e, ok := p.enum(doc)
		if e != nil {
			c.Enums = append(c.Enums, e)
		}
		return ok
	case p.accept(";"), p.tok.is("}"), p.tok.kind == tokEOF:
		p.refuse(directives)
		return true
	}
	return p.field(c, directives, doc)
}

func (p *parser) field(c *classDecl, directives []directive, doc string) bool {
	f := fieldDecl{Field: &Field{Class: c.Class}, directives: directives}
	if !p.fieldType(&f) {
		return false
	}
	switch word := f.typeName.text; word {
	case "static", "abstract", "public", "private", "protected", "final", "unsigned":
		if p.tok.kind == tokKeyword {
			p.errorf(f.typeName.pos, "IDL has no %q; remove it", word)
			return false
		}
	}
	if p.tok.is("<") {
		return p.fail("only a string has a bound in < >; an array is written as in int[] or int[3]")
	}
	name, ok := p.name("the field's name")
	switch {
	case !ok:
		return false
	case p.tok.is("["):
		return p.fail("brackets go after the type, as in int[3] " + name.text)
	case p.tok.is(","):
		return p.fail("declare each field by itself, with its own type and semicolon")
	case p.tok.is("="):
		return p.fail("give a field its first value with //@init = VALUE on the line above")
	case !p.semicolon():
		return false
	}
	f.Name, f.Pos, f.Doc = name.text, name.pos, joinDocs(doc, p.tok.trail)
	c.fields = append(c.fields, f)
	return true
}

func (p *parser) fieldType(f *fieldDecl) bool {
	var ok bool
	f.Type.Virtual = p.accept("virtual")
	switch {
	case !p.atBasicType():
		f.typeName, ok = p.dotted("a type")
	case f.Type.Virtual:
		return p.fail("only a class can be virtual")
	default:
		f.Type, ok = p.basicType()
	}
	if !ok || !p.accept("[") {
		return ok
	}
	f.Type.Array = true
	if !p.tok.is("]") {
		f.Type.Len, ok = p.size()
	}
	if !ok || !p.expect("]") {
		return false
	}
	return !p.tok.is("[") || p.fail("an array has one dimension; use an array of a class that holds an array")
}

func (p *parser) atBasicType() bool { return p.tok.kind == tokKeyword && basicKind(p.tok.text) != 0 }

func (p *parser) basicType() (Type, bool) {
	t := Type{Kind: basicKind(p.tok.text)}
	p.next()
	if t.Kind != String || !p.accept("<") {
		return t, true
	}
	var ok bool
	t.Bound, ok = p.size()
	return t, ok && p.expect(">")
}

func (p *parser) size() (int, bool) {
	n, err := strconv.Atoi(p.tok.text)
	if err != nil || p.tok.text[0] == '0' || n < 1 || n > maxObjectSize {
		return 0, p.expected("a size in decimal digits, from 1 to " + strconv.Itoa(maxObjectSize))
	}
	p.next()
	return n, true
}

func (p *parser) constant(c *classDecl, doc string) bool {
	if !p.atBasicType() {
		return p.expected("a basic type for the constant")
	}
	typ, ok := p.basicType()
	if !ok {
		return false
	}
	name, ok := p.name("the constant's name")
	if !ok || !p.expect("=") {
		return false
	}
	value, err := literal(p.tok, typ)
	if err != nil {
		return p.fail(err.Error())
	}
	p.next()
	if !p.semicolon() {
		return false
	}
	c.Consts = append(c.Consts, &Const{Name: name.text, Type: typ, Value: value, Doc: joinDocs(doc, p.tok.trail), Pos: name.pos})
	return true
}

// directives reads the directives before a declaration, and returns them with the comments among them.
func (p *parser) directives() (list []directive, doc string) {
	docs := []string{p.tok.doc}
	if p.tok.kind == tokDirective && p.prev.is(";") && !p.atLineStart() {
		p.warnf(p.tok.pos, "as in OPS, this directive belongs to the next declaration, not to the one on its line; put it on a line of its own")
	}
	for p.tok.kind == tokDirective {
		if d, ok := p.directive(); ok {
			list = append(list, d)
		} else {
			for p.tok.kind != tokEOF && p.tok.pos.Line == d.pos.Line {
				p.next()
			}
		}
		if more := joinDocs(p.tok.trail, p.tok.doc); more != "" {
			docs = append(docs, more)
		}
	}
	return list, joinDocs(docs...)
}

func (p *parser) directive() (directive, bool) {
	const notAComment = `; "//@" starts a directive, and a comment starts with "// "`
	d := directive{pos: p.tok.pos}
	p.next()
	if p.tok.kind != tokName || p.atLineStart() {
		p.errorf(d.pos, "expected a directive's name"+notAComment)
		return d, false
	}
	d.name = p.tok.text
	p.next()
	if p.accept("=") && (!p.directiveValue(&d) || p.accept("..") && !p.directiveValue(&d)) {
		return d, false
	}
	if !p.atLineStart() && p.tok.kind != tokDirective && p.tok.kind != tokEOF && !p.atDeclaration() {
		return d, p.fail("unexpected " + p.tok.String() + " after //@" + d.name + notAComment)
	}
	return d, true
}

func (p *parser) directiveValue(d *directive) bool {
	switch t := p.tok; {
	case t.kind == tokNumber, t.kind == tokString, t.kind == tokName && !p.atLineStart(), t.is("true"), t.is("false"):
		d.values = append(d.values, t)
		p.next()
		return true
	case p.atLineStart():
		p.errorf(d.pos, "//@%s lacks its value", d.name)
		return false
	}
	return p.expected("a value for //@" + d.name)
}

// atDeclaration tells a declaration on a directive's line, which OPS allows, from prose.
func (p *parser) atDeclaration() bool {
	rest := p.source.Text[p.tok.offset:]
	end := strings.IndexAny(rest, ";/\r\n")
	return p.tok.is("class") || end > 0 && rest[end] == ';'
}

// refuse reports directives that stand before something that takes none.
func (p *parser) refuse(directives []directive) {
	for _, d := range directives {
		p.errorf(d.pos, "//@%s applies to nothing; a directive goes on the line above its field or class", d.name)
	}
}
