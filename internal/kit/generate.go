// Package kit holds the IDL of the captures in testdata/captures. The packages
// below it are generated from that IDL, and serve the tests of the whole module.
package kit

//go:generate go run ../../cmd/opsgen --out . --import github.com/opscast/opscast/internal/kit idl
