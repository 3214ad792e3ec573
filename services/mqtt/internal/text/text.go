// Package text reads what users write, with or without a byte order mark.
package text

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 16 << 20

// Decode returns b as UTF-8 if it starts with a byte order mark, and otherwise b itself.
func Decode(b []byte) []byte {
	if len(b) == 0 || b[0] < 0xEF { // as no mark starts, which saves most messages a copy
		return b
	}
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), b) // these decoders do not fail
	return decoded
}

// Padded reports whether s starts or ends with a space, which in a name is a slip that nobody sees.
func Padded(s string) bool { return strings.TrimSpace(s) != s }

// ReadFile reads and decodes a file of up to 16 MiB.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	b, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(b) > maxFileSize {
		return nil, fmt.Errorf("%s: it has over 16 MiB", path)
	}
	return Decode(b), err
}
