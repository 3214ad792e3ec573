// Package dynamic reads and writes samples by a schema, with no generated code.
// It is for tools and gateways, which subscribe and publish with *codec.Raw.
//
// A [Decoder] makes a [Value] from a sample in either encoding, or from JSON.
// The value can be inspected, printed as JSON, or given to an [Encoder], which
// may write the other encoding. Stamps are verified and written as by generated
// code, and errors wrap those of package codec.
//
// A value is an index into the bytes that it came from: strings and arrays of
// numbers are not copied, and a decoder in steady use does not allocate.
//
// docs/opsctl.md specifies the JSON form.
package dynamic
