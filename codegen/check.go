package codegen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/stamps"
)

// check finds what is good IDL but cannot become Go.
func (m *model) check() idl.ErrorList {
	var errs idl.ErrorList
	report := func(pos idl.Pos, format string, args ...any) {
		errs = append(errs, idl.Diagnostic{Pos: pos, Msg: fmt.Sprintf(format, args...)})
	}
	folders := map[string]*goPackage{}
	for _, p := range m.packages {
		if other := folders[p.folder]; other != nil {
			report(p.pos(), "package %s and package %s (%s) would share the Go folder %s; rename one", p.Name, other.Name, other.pos(), p.folder)
		}
		folders[p.folder] = p
		for _, c := range p.classes {
			if n := strings.Count(c.TypeString(), " "); n == stamps.MaxChain+1 {
				report(c.Pos, "class %s and its bases are %d classes, over the limit of %d", c.Name, n, stamps.MaxChain)
			}
			for base := c.parent; base != nil; base = base.parent {
				if base.accessor == c.parent.name {
					report(c.parent.Pos, "class %s, once extended, hides the generated method %s of class %s (%s); rename one",
						c.parent.Name, base.accessor, base.Name, base.Pos)
				}
			}
		}
	}
	search := circleSearch{done: map[*goPackage]bool{}, onPath: map[*goPackage]bool{}}
	for _, p := range m.packages {
		search.visit(use{pkg: p})
	}
	return append(errs, search.errs...)
}

func (p *goPackage) pos() idl.Pos {
	if len(p.Classes) > 0 {
		return p.Classes[0].Pos
	}
	return p.Enums[0].Pos
}

// circleSearch finds packages that would import each other.
type circleSearch struct {
	done, onPath map[*goPackage]bool
	path         []use
	errs         idl.ErrorList
}

func (s *circleSearch) visit(u use) {
	if s.onPath[u.pkg] {
		start := slices.IndexFunc(s.path, func(step use) bool { return step.pkg == u.pkg })
		s.report(append(slices.Clone(s.path[start:]), u))
	}
	if s.done[u.pkg] {
		return
	}
	s.done[u.pkg], s.onPath[u.pkg], s.path = true, true, append(s.path, u)
	for _, next := range u.pkg.uses {
		s.visit(next)
	}
	s.onPath[u.pkg], s.path = false, s.path[:len(s.path)-1]
}

func (s *circleSearch) report(circle []use) {
	var steps []string
	for i, u := range circle[1:] {
		steps = append(steps, fmt.Sprintf("%s uses %s (%s)", circle[i].pkg.Name, u.pkg.Name, u.pos))
	}
	s.errs = append(s.errs, idl.Diagnostic{
		Pos: circle[1].pos,
		Msg: "packages refer to each other in a circle, which Go packages cannot: " + strings.Join(steps, ", ") +
			"; move the classes that need each other into one package, with //@wirename to keep their names on the wire",
	})
}
