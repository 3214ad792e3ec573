// Package codec turns generated objects into bytes and back, in OPS binary
// form and in MessagePack. It is all that code from opsgen imports.
//
// Applications meet [Base], [Object], [Request], [Reply] and [Raw], and the
// functions for versions and spare bytes, such as [SetVersion]. Package ops
// drives an [Encoder] or a [Decoder] for each publisher and subscriber.
// [Define], [Writer], [Reader] and the functions that append and read values
// are for generated code.
//
// docs/encodings.md specifies the bytes.
package codec
