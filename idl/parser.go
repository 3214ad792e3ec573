package idl

import (
	"path/filepath"
	"strings"
)

// The parser builds the schema's own structs. These hold what the checker needs to complete them.
type (
	fileDecl struct {
		pkg     string
		classes []*classDecl
		enums   []*Enum
		tokens  int
	}
	classDecl struct {
		*Class
		base       token // a dotted name; its text is empty without "extends"
		directives []directive
		fields     []fieldDecl
	}
	fieldDecl struct {
		*Field
		typeName   token // a dotted name; its text is empty for a basic type
		directives []directive
	}
	directive struct {
		name   string
		pos    Pos
		values []token // none, one, or the two ends of a range
	}
)

// parser reads one file by recursive descent. A method that returns false has reported an error, and its caller
// skips to the next declaration.
type parser struct {
	*reporter
	scanner   scanner
	source    *Source
	tok, prev token
	tokens    int
	lastError int // the offset of the token that the latest syntax error was about
}

func parseFile(src *Source, r *reporter) *fileDecl {
	p := &parser{
		reporter:  r,
		scanner:   scanner{reporter: r, file: src.Name, src: src.Text, line: 1},
		source:    src,
		lastError: -1,
	}
	p.next()
	file := &fileDecl{pkg: p.packageClause()}
	errorsBefore := len(p.errors)
	for p.tok.kind != tokEOF {
		p.declaration(file)
	}
	if file.pkg != "" && len(file.classes)+len(file.enums) == 0 && len(p.errors) == errorsBefore {
		p.expected("a class or an enum")
	}
	file.tokens = p.tokens
	return file
}

func (p *parser) next() {
	p.prev, p.tok = p.tok, p.scanner.scan()
	p.tokens++
	if p.full() {
		p.tok.kind = tokEOF
	}
}

func (p *parser) accept(text string) bool {
	if !p.tok.is(text) {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(text string) bool { return p.accept(text) || p.expected(`"`+text+`"`) }

func (p *parser) expected(what string) bool {
	return p.fail("expected " + what + ", found " + p.tok.String())
}

// fail reports a syntax error at the current token, unless that has one already. It returns false.
func (p *parser) fail(msg string) bool {
	if p.tok.kind == tokIllegal {
		msg = p.tok.text
	}
	if p.lastError != p.tok.offset {
		p.errorf(p.tok.pos, "%s", msg)
	}
	p.lastError = p.tok.offset
	return false
}

func (p *parser) atLineStart() bool { return p.tok.pos.Line > p.prev.pos.Line }

// semicolon ends a statement. One that is missing at the end of a line is reported there, and parsing goes on.
func (p *parser) semicolon() bool {
	if p.tok.is(";") || !p.atLineStart() && !p.tok.is("}") {
		return p.expect(";")
	}
	end := p.prev.pos
	end.Col += len(p.prev.text)
	p.errorf(end, `expected ";" after %s`, p.prev)
	return true
}

func (p *parser) name(what string) (token, bool) {
	t := p.tok
	if t.kind == tokKeyword && !p.atLineStart() {
		p.fail("expected " + what + ", found the reserved word " + t.String())
		p.next()
		return t, false
	}
	if t.kind != tokName {
		return t, p.expected(what)
	}
	p.next()
	return t, true
}

// dotted reads a name with any number of parts as one token.
func (p *parser) dotted(what string) (token, bool) {
	t, ok := p.name(what)
	for ok && p.accept(".") {
		var part token
		part, ok = p.name("a name after the dot")
		if t.text += "." + part.text; ok && len(t.text) > maxNameLen {
			p.errorf(t.pos, "this name is over the limit of %d characters", maxNameLen)
			ok = false
		}
	}
	return t, ok
}

func (p *parser) packageClause() string {
	if !p.accept("package") {
		p.expected(`a first line such as "package name;"`)
		return ""
	}
	name, ok := p.dotted("the package's name")
	if !ok || !p.semicolon() {
		p.skipToDeclaration()
	}
	return name.text
}

func (p *parser) declaration(file *fileDecl) {
	directives, doc := p.directives()
	ok := true
	switch {
	case p.accept("class"):
		var c *classDecl
		if c, ok = p.classHeader(directives, doc); c != nil {
			p.checkPlace(file, c.Name, c.Pos)
			file.classes = append(file.classes, c)
		}
		if ok {
			p.classBody(c)
		}
	case p.accept("enum"):
		p.refuse(directives)
		var e *Enum
		if e, ok = p.enum(doc); e != nil {
			p.checkPlace(file, e.Name, e.Pos)
			file.enums = append(file.enums, e)
		}
	case p.tok.kind == tokEOF:
		p.refuse(directives)
	case p.tok.kind == tokName && p.tok.text == "import":
		ok = p.fail("IDL has no imports; give all the files together and use full names")
	default:
		ok = p.expected(`"class" or "enum"`)
	}
	if !ok {
		p.skipToDeclaration()
	}
	p.accept(";")
}

// checkPlace warns if OPS's compiler would not find this declaration as it is written.
func (p *parser) checkPlace(file *fileDecl, name string, pos Pos) {
	base := filepath.Base(p.source.Name)
	switch earlier := len(file.classes) + len(file.enums); {
	case earlier == 1:
		p.warnf(pos, "OPS's compiler merges the declarations of a file into one class; for its peers, move %s to %s.idl", name, name)
	case earlier == 0 && hasIDLSuffix(base) && strings.TrimSuffix(base, filepath.Ext(base)) != name:
		p.warnf(pos, "OPS's compiler needs %s to be in a file named %s.idl", name, name)
	}
}

// skipToDeclaration moves on to the next class or enum outside any braces.
func (p *parser) skipToDeclaration() {
	for depth := 0; p.tok.kind != tokEOF; p.next() {
		switch {
		case p.tok.is("{"):
			depth++
		case p.tok.is("}"):
			depth--
		case depth <= 0 && (p.tok.is("class") || p.tok.is("enum")):
			return
		}
	}
}

func (p *parser) classHeader(directives []directive, doc string) (*classDecl, bool) {
	name, ok := p.name("the class's name")
	if !ok {
		return nil, false
	}
	c := &classDecl{Class: &Class{Name: name.text, Doc: doc, Pos: name.pos, Source: p.source}, directives: directives}
	if p.accept("extends") {
		base, ok := p.dotted("the name of a base class")
		if !ok {
			return c, false
		}
		c.base = base
	}
	return c, p.expect("{")
}

// enum reads what follows the keyword. It returns the enum even if it is faulty, so that its uses raise no errors.
func (p *parser) enum(doc string) (*Enum, bool) {
	name, ok := p.name("the enum's name")
	if !ok {
		return nil, false
	}
	e := &Enum{Name: name.text, Doc: doc, Pos: name.pos, Source: p.source}
	if !p.expect("{") {
		return e, false
	}
	if !p.enumMembers(e) {
		for p.tok.kind != tokEOF && !p.tok.is("}") && !p.tok.is("class") {
			p.next()
		}
	}
	p.accept("}")
	return e, true
}

func (p *parser) enumMembers(e *Enum) bool {
	for {
		name, ok := p.name("the name of an enum member")
		if !ok {
			return false
		}
		more := p.accept(",")
		e.Members = append(e.Members, Member{Name: name.text, Doc: joinDocs(name.doc, p.tok.trail), Pos: name.pos})
		switch {
		case p.tok.is("}"):
			return true
		case p.tok.is("="):
			return p.fail("enum members take no values; each is its position, from 0")
		case !more:
			return p.expected(`"," or "}"`)
		}
	}
}
