package ctlenv

import (
	"fmt"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/idl/suggest"
	"github.com/opscast/opscast/ops/config"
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
