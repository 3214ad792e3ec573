// Package codec compares the generated encodings with protobuf-go, and with
// msgpack's reflection, on the same message:
//
//	go test -bench . ./bench/codec
//
// pb/scene.pb.go comes from protoc and protoc-gen-go:
//
//	protoc --go_out=. --go_opt=paths=source_relative pb/scene.proto
package codec

//go:generate go run ../../cmd/opsgen --out . --import github.com/opscast/opscast/bench/codec idl
