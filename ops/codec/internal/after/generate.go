// Package after holds test IDL as it stands after a round of changes, for tests of mismatched peers.
package after

//go:generate go run ../../../../cmd/opsgen --out . --import github.com/opscast/opscast/ops/codec/internal/after idl
