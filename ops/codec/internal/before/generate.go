// Package before holds test IDL as it stands before a round of changes, for tests of mismatched peers.
package before

//go:generate go run ../../../../cmd/opsgen --out . --import github.com/opscast/opscast/ops/codec/internal/before idl
