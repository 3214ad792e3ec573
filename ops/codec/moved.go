package codec

import "github.com/opscast/opscast/internal/stamps"

// MaxChain is [stamps.MaxChain].
const MaxChain = stamps.MaxChain

// Stamper is [stamps.Stamper].
type Stamper = stamps.Stamper

// ShortStamp is [stamps.Short].
func ShortStamp(text string) string { return stamps.Short(text) }

// StampFromShort is [stamps.FromShort].
func StampFromShort(a, b byte) string { return stamps.FromShort(a, b) }
