package idl

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
)

// noEffect is the error of a directive that is harmless where it stands. OPS accepts those, so it is a warning.
type noEffect string

func (e noEffect) Error() string { return string(e) }

const directiveNames = "init version range maxarrlen maxstrlen toplevel nofactory onlydefinition wirename"

var wireNameForm = regexp.MustCompile(`^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$`)

func (k *checker) classDirectives(c *classDecl) {
	c.WireName, c.TopLevel = c.FullName, true
	k.apply(c.directives, func(d directive) (err error) {
		switch d.name {
		case "toplevel":
			c.TopLevel, err = d.flag()
		case "nofactory":
			c.NoFactory, err = d.flag()
		case "onlydefinition":
			c.OnlyDefinition, err = d.flag()
		case "wirename":
			err = setWireName(c.Class, d)
		default:
			err = noEffect("it belongs above a field")
		}
		return err
	})
	c.NoFactory = c.NoFactory || c.OnlyDefinition
	c.TopLevel = c.TopLevel && !c.NoFactory
}

func (k *checker) fieldDirectives(f fieldDecl) {
	k.apply(f.directives, func(d directive) (err error) {
		switch t := f.Type; d.name {
		case "init":
			f.Init, err = k.initValue(t, d)
		case "version":
			err = addVersion(f.Field, d)
		case "range":
			f.Range, err = valueRange(t, d)
		case "maxarrlen":
			f.MaxArrayLen, err = d.limit(t.Array && t.Len == 0, "an open array")
		case "maxstrlen":
			f.MaxStrLen, err = d.limit(t.Kind == String && t.Bound == 0, "an open string")
		default:
			err = noEffect("it belongs above a class")
		}
		return err
	})
	if v, r := f.Init, f.Range; v != nil && r != nil && (less(*v, r.Min) || less(r.Max, *v)) {
		k.warnf(f.Pos, "the //@init of %s is outside its //@range, so a new object is not valid", f.Name)
	}
}

// apply calls set for each directive that counts, and reports the rest and set's errors.
func (k *checker) apply(directives []directive, set func(directive) error) {
	if len(directives) == 0 {
		return
	}
	known, seen := strings.Fields(directiveNames), map[string]bool{}
	for _, d := range directives {
		var err error
		switch {
		case !slices.Contains(known, d.name):
			err = k.unknownDirective(d.name, known)
		case seen[d.name] && d.name != "version":
			err = noEffect("only the first counts")
		default:
			seen[d.name] = true
			err = set(d)
		}
		if _, harmless := errors.AsType[noEffect](err); harmless {
			k.warnf(d.pos, "//@%s has no effect: %v", d.name, err)
		} else if err != nil {
			k.errorf(d.pos, "//@%s: %v", d.name, err)
		}
	}
}

func (k *checker) unknownDirective(name string, known []string) noEffect {
	for _, ending := range known {
		if strings.HasSuffix(name, ending) {
			return noEffect("it is unknown here, but OPS's compiler takes it for //@" + ending)
		}
	}
	return noEffect("it is unknown" + k.hint(name, slices.Values(known)))
}

func (d directive) value() (token, error) {
	if len(d.values) != 1 {
		return token{}, fmt.Errorf("expected one value, as in //@%s = VALUE", d.name)
	}
	return d.values[0], nil
}

// flag returns the value of a directive that is true unless it says otherwise.
func (d directive) flag() (bool, error) {
	if len(d.values) == 0 {
		return true, nil
	}
	v, err := literal(d.values[0], Type{Kind: Bool})
	return v.Bool, err
}

func (d directive) limit(applies bool, to string) (int, error) {
	if !applies {
		return 0, noEffect("the field is not " + to)
	}
	t, err := d.value()
	if err != nil {
		return 0, err
	}
	n, err := integer(t, 1, math.MaxInt32)
	return int(n), err
}

func setWireName(c *Class, d directive) error {
	t, err := d.value()
	if err != nil {
		return err
	}
	name, err := unquote(t)
	if err != nil {
		return err
	}
	if len(name) > maxNameLen || !wireNameForm.MatchString(name) {
		return fmt.Errorf(`expected a name such as "Name" or "some.Name", found %.40q`, name)
	}
	c.WireName = name
	return nil
}

func (k *checker) initValue(typ Type, d directive) (*Value, error) {
	switch {
	case typ.Kind == Object:
		return nil, noEffect("an object starts with the values of its own class")
	case typ.Array && typ.Len == 0:
		return nil, noEffect("an open array starts empty")
	}
	t, err := d.value()
	if err != nil {
		return nil, err
	}
	if typ.Enum == nil {
		v, err := literal(t, typ)
		return &v, err
	}
	members := k.members[typ.Enum]
	n, ok := members[t.text]
	if !ok {
		return nil, fmt.Errorf("enum %s has no member %s%s", typ.Enum.FullName, t, k.hint(t.text, maps.Keys(members)))
	}
	return &Value{Int: int64(n), Text: t.text}, nil
}

func addVersion(f *Field, d directive) error {
	if len(d.values) == 0 {
		return errors.New("expected a version, as in //@version = 2 or //@version = 0 .. 1")
	}
	ends := [2]int{0, maxVersion}
	for i, t := range d.values {
		n, err := integer(t, 0, maxVersion)
		if err != nil {
			return err
		}
		ends[i] = int(n)
		f.Class.Version = max(f.Class.Version, ends[i])
	}
	if ends[0] > ends[1] {
		return errBackwards
	}
	f.Versions = append(f.Versions, VersionRange{ends[0], ends[1]})
	return nil
}

var errBackwards = errors.New("the lower end comes first")

func valueRange(typ Type, d directive) (*Range, error) {
	if !typ.Kind.IsInteger() && !typ.Kind.IsFloat() {
		return nil, noEffect("the field is not a number")
	}
	if len(d.values) != 2 {
		return nil, errors.New("expected two ends, as in //@range = 0 .. 100")
	}
	if typ.Kind.IsInteger() {
		return integerRange(typ.Kind, d)
	}
	return parseRange(typ.Kind, d)
}

// integerRange narrows a range that is wider than its type, so that both ends are values of that type.
func integerRange(kind Kind, d directive) (*Range, error) {
	r, err := parseRange(Long, d)
	if err != nil {
		return nil, err
	}
	lo, hi := integerLimits(kind)
	r.Min.Int, r.Max.Int = max(r.Min.Int, lo), min(r.Max.Int, hi)
	if less(r.Max, r.Min) {
		return nil, fmt.Errorf("no %s lies in this range", kind)
	}
	return r, nil
}

func parseRange(kind Kind, d directive) (*Range, error) {
	var ends [2]Value
	for i, t := range d.values {
		var err error
		if ends[i], err = literal(t, Type{Kind: kind}); err != nil {
			return nil, err
		}
	}
	if less(ends[1], ends[0]) {
		return nil, errBackwards
	}
	return &Range{ends[0], ends[1]}, nil
}

// less compares two numbers of one kind; the member that does not count is zero in both.
func less(a, b Value) bool { return a.Int < b.Int || a.Float < b.Float }
