// Package odd holds IDL with names that are awkward in Go. Its output is
// checked in, so building the tests proves that it compiles.
package odd

//go:generate go run ../../../cmd/opsgen --out . --import github.com/opscast/opscast/codegen/internal/odd idl
