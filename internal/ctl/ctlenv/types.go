package ctlenv

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/suggest"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/dynamic"
)

// CheckType says why samples of a topic cannot be read with a schema, if they cannot.
func CheckType(schema *idl.Schema, t *config.Topic) error {
	class, enum := schema.Class(t.DataType), schema.Enum(t.DataType)
	switch {
	case t.DataType == "", class == nil && enum != nil && enum.Class == nil:
		return nil
	case class == nil:
		hint := suggest.Hint(t.DataType, func(yield func(string) bool) {
			for _, c := range schema.Classes() {
				if !yield(c.WireName) {
					return
				}
			}
		})
		return fmt.Errorf("topic %s: its dataType %s is not in the IDL%s", t.Name, t.DataType, hint)
	case class.BuiltIn() || class.OnlyDefinition:
		return fmt.Errorf("topic %s: no sample can have the dataType %s", t.Name, t.DataType)
	case class.WireName != t.DataType:
		return fmt.Errorf("topic %s: its dataType must be %s, the //@wirename of %s", t.Name, class.WireName, t.DataType)
	}
	return nil
}

// ClassOf returns the most derived class in a type string, which may start with a version tag.
func ClassOf(typeString string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(typeString, "0 "), " ")
	return name
}

// schemaFor adds the protocol's own classes to a schema if one of the named
// topics needs them. The schema may be nil, and so may the result.
func schemaFor(schema *idl.Schema, topics ...string) (*idl.Schema, error) {
	if slices.ContainsFunc(topics, IsProtocolTopic) {
		return dynamic.WithProtocol(schema)
	}
	return schema, nil
}
