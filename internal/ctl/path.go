package ctl

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/suggest"
)

// checkPath refuses a field's path that no sample of the topics could have, so
// that a slip of the keys does not pass for a field that is always absent.
func checkPath(schema *idl.Schema, topics []*ctlenv.Watched, path string) error {
	var types []idl.Type
	for _, t := range topics {
		if class := schema.Class(t.DataType); class != nil {
			types = append(types, idl.Type{Kind: idl.Object, Class: class, Virtual: true})
		} else if schema.Enum(t.DataType) != nil {
			types = append(types, idl.Type{Kind: idl.FileEnum})
		}
	}
	if len(types) == 0 {
		return errors.New("the IDL has the class of none of these topics")
	}
	index := regexp.MustCompile(`^\[\d+\]`)
	for rest := path; rest != ""; {
		if step := index.FindString(rest); step != "" {
			if types = elementTypes(types); len(types) == 0 {
				return fmt.Errorf("%s is not an array", strings.TrimSuffix(path, rest))
			}
			rest = rest[len(step):]
			continue
		}
		if !slices.ContainsFunc(types, func(t idl.Type) bool { return !t.Array }) {
			return fmt.Errorf("choose an element of the array, as in %s[0]%s", strings.TrimSuffix(path, rest), rest)
		}
		var err error
		if types, rest, err = stepInto(fieldTypes(schema, types), strings.TrimPrefix(rest, ".")); err != nil {
			return err
		}
	}
	return nil
}

func elementTypes(types []idl.Type) (elements []idl.Type) {
	for _, t := range types {
		if t.Array {
			elements = append(elements, t.Elem())
		}
	}
	return elements
}

// fieldTypes returns the fields that a value of any of the types may have, by name.
func fieldTypes(schema *idl.Schema, types []idl.Type) map[string][]idl.Type {
	fields, done := map[string][]idl.Type{}, map[*idl.Class]bool{}
	for _, t := range types {
		if t.Kind == idl.FileEnum || t.Class == schema.Object {
			fields["value"] = append(fields["value"], idl.Type{Kind: idl.ClassEnum})
		}
		for _, c := range append(schema.Classes(), schema.Request, schema.Reply) {
			if t.Class == nil || t.Array || done[c] || !t.Class.Is(c) && (!t.Virtual || !c.Is(t.Class)) {
				continue
			}
			done[c] = true
			for _, f := range c.Fields {
				fields[f.Name] = append(fields[f.Name], f.Type)
				if shadows(f) {
					fields[c.WireName+"."+f.Name] = []idl.Type{f.Type}
				}
			}
		}
	}
	return fields
}

func shadows(f *idl.Field) bool {
	return slices.ContainsFunc(f.Class.Base.Chain(), func(base *idl.Class) bool {
		return slices.ContainsFunc(base.Fields, func(other *idl.Field) bool { return other.Name == f.Name })
	})
}

// stepInto takes the field that path starts with.
func stepInto(fields map[string][]idl.Type, path string) (types []idl.Type, rest string, err error) {
	name := path
	for end := len(path); end > 0; end = strings.LastIndexAny(name, ".[") {
		if name = path[:end]; fields[name] != nil {
			return fields[name], path[end:], nil
		}
	}
	hint := suggest.Hint(name, maps.Keys(fields))
	if hint == "" && len(fields) > 0 {
		hint = fmt.Sprintf("; there are %.300s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
	}
	return nil, "", fmt.Errorf("there is no field %q%s", name, hint)
}
