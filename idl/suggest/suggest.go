// Package suggest forwards to internal/suggest.
package suggest

import (
	"iter"

	"github.com/opscast/opscast/internal/suggest"
)

// Hint is [suggest.Hint].
func Hint(name string, known iter.Seq[string]) string { return suggest.Hint(name, known) }
