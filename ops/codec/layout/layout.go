// Package layout forwards to internal/layout.
package layout

import "github.com/opscast/opscast/internal/layout"

// Hasher is [layout.Hasher].
type Hasher = layout.Hasher
