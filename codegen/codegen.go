// Package codegen turns an IDL schema into Go source, one Go package for each
// IDL package. docs/generated-code.md describes the result.
package codegen

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/layout"
)

// File is one generated source file.
type File struct {
	// Path is relative to the output folder, with forward slashes.
	Path   string
	Source []byte
}

var importPathPattern = regexp.MustCompile(`^\w[\w.~+-]*(/[\w~+-][\w.~+-]*)*$`)

// Generate returns the Go source for a schema. importPath is that of the output
// folder. IDL that Go cannot express is reported as an [idl.ErrorList].
func Generate(schema *idl.Schema, importPath string) ([]File, error) {
	importPath = strings.TrimSuffix(importPath, "/")
	if !importPathPattern.MatchString(importPath) {
		return nil, fmt.Errorf("%q is not a Go import path, such as example.com/app/types", importPath)
	}
	if len(schema.Packages) == 0 {
		return nil, errors.New("the IDL declares nothing")
	}
	g := &generator{model: newModel(schema, importPath), finite: map[*idl.Class]bool{}, zero: map[*idl.Class]bool{}}
	if errs := g.check(); len(errs) > 0 {
		return nil, errs
	}
	var files []File
	for _, p := range g.packages {
		for _, f := range g.files(p) {
			file, err := f.finish()
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

type generator struct {
	*model
	hasher       layout.Hasher
	finite, zero map[*idl.Class]bool // see isFinite and startsZero
}

func (g *generator) files(p *goPackage) []*file {
	names := newScope(reservedFileNames...)
	newFile := func(name string) *file {
		name = strings.ToLower(strings.ReplaceAll(name, "_", ""))
		return &file{generator: g, pkg: p, name: names.claimNumbered(name[:min(len(name), maxFileName)]) + fileSuffix}
	}
	index := &file{generator: g, pkg: p, name: indexFile + fileSuffix}
	index.index()
	files := []*file{index}
	for _, c := range p.Classes {
		f := newFile(c.Name)
		f.classFile(c)
		files = append(files, f)
	}
	for _, e := range p.Enums {
		f := newFile(e.Name)
		f.enum(e)
		f.class(g.enums[e].object)
		files = append(files, f)
	}
	return files
}

// index writes the package's list of classes, each after its parent.
func (f *file) index() {
	f.doc = fmt.Sprintf("Package %s holds the types of the IDL package %s.", f.pkg.name, f.pkg.Name)
	imports := "nil"
	if len(f.pkg.uses) > 0 {
		var list []string
		for _, u := range f.pkg.uses {
			list = append(list, f.qualified(u.pkg, "Types"))
		}
		imports = "[]*codec.Package{" + strings.Join(list, ", ") + "}"
	}
	f.use(codecPath)
	f.line("// Types lists the classes of this package, for ops.Options.Types.")
	f.line("var Types = codec.NewPackage(\n%s,", imports)
	defined := map[*class]bool{}
	var define func(c *class)
	define = func(c *class) {
		if c.pkg == f.pkg && !defined[c] {
			defined[c] = true
			define(c.parent)
			f.line("define%s(),", c.name)
		}
	}
	for _, c := range f.pkg.classes {
		define(c)
	}
	f.line(")")
}
