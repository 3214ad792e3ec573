// Package rig holds the three programs of docs/tutorial.md, and their types.
package rig

//go:generate go run ../../cmd/opsgen --out types --import github.com/opscast/opscast/examples/rig/types idl
