// Package builtin holds the classes that OPS itself sends: metadata, acknowledgements and debug messages.
package builtin

import "embed"

// IDL holds the classes' source, for tools that decode them at run time.
//
//go:embed idl/*.idl
var IDL embed.FS

// One IDL package, with //@wirename for the names that OPS uses, makes these one Go package.
//go:generate go run ../../../cmd/opsgen --out .. --import github.com/opscast/opscast/ops/internal idl
