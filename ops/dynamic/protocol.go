package dynamic

import (
	"io/fs"
	"slices"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/ops/internal/builtin"
)

// WithProtocol returns a schema that also has the classes that OPS itself
// sends: metadata, acknowledgements and debug messages. Where the schema
// declares one of them, its own stays. The schema may be nil.
func WithProtocol(schema *idl.Schema) (*idl.Schema, error) {
	protocol, err := protocolSchema()
	if err != nil || schema == nil {
		return protocol, err
	}
	sources := slices.Clone(schema.Sources)
	for _, c := range protocol.Classes() {
		if schema.Class(c.WireName) == nil {
			sources = append(sources, *c.Source)
		}
	}
	return idl.Parse(sources...)
}

func protocolSchema() (*idl.Schema, error) {
	names, err := fs.Glob(builtin.IDL, "idl/*.idl")
	if err != nil {
		return nil, err
	}
	sources := make([]idl.Source, len(names))
	for i, name := range names {
		text, err := builtin.IDL.ReadFile(name)
		if err != nil {
			return nil, err
		}
		sources[i] = idl.Source{Name: "(built in)/" + name, Text: string(text)}
	}
	return idl.Parse(sources...)
}
