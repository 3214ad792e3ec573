package recording

import (
	"encoding/json"

	"github.com/opscast/opscast/idl"
)

// Viewers do not all follow references, so classes are written out wherever they
// are used. These bound that for classes that contain themselves, or each other
// many times over; an object past them is described only as an object.
const (
	maxSchemaDepth = 16
	maxSchemaNodes = 20_000
)

type schemaNode struct {
	Type        string                 `json:"type"`
	Description string                 `json:"description,omitempty"`
	Properties  map[string]*schemaNode `json:"properties,omitzero"`
	Items       *schemaNode            `json:"items,omitempty"`
}

// jsonSchema describes the JSON form of a type, as of its newest version.
func jsonSchema(t idl.Type) []byte {
	b := schemaBuilder{open: map[*idl.Class]bool{}}
	text, _ := json.Marshal(b.value(t)) // a finite tree of strings cannot fail
	return text
}

type schemaBuilder struct {
	open  map[*idl.Class]bool
	nodes int
}

func (b *schemaBuilder) object(class *idl.Class) *schemaNode {
	n := &schemaNode{Type: "object", Description: class.Doc, Properties: map[string]*schemaNode{}}
	if b.open[class] || len(b.open) == maxSchemaDepth || b.nodes > maxSchemaNodes {
		return n
	}
	b.open[class] = true
	defer delete(b.open, class)
	for _, c := range class.Chain() {
		for _, f := range c.Fields {
			n.Properties[f.Name] = b.value(f.Type)
			n.Properties[f.Name].Description = f.Doc
		}
	}
	return n
}

func (b *schemaBuilder) value(t idl.Type) *schemaNode {
	b.nodes++
	switch {
	case t.Array:
		return &schemaNode{Type: "array", Items: b.value(t.Elem())}
	case t.Kind == idl.Object:
		return b.object(t.Class)
	case t.Kind == idl.FileEnum:
		return &schemaNode{Type: "object", Properties: map[string]*schemaNode{"value": {Type: "string"}}}
	case t.Kind == idl.Bool:
		return &schemaNode{Type: "boolean"}
	case t.Kind.IsInteger():
		return &schemaNode{Type: "integer"}
	case t.Kind.IsFloat():
		return &schemaNode{Type: "number"}
	}
	return &schemaNode{Type: "string"}
}
