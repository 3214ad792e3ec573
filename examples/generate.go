// Package examples holds the demo's IDL and generated types, and short programs
// that each teach one thing.
package examples

//go:generate go run ../cmd/opsgen --out . --import github.com/opscast/opscast/examples idl
