//go:build !unix

package broker

import "syscall"

// writeNow writes nothing, as a write may wait here.
func writeNow(syscall.RawConn, []byte) int { return 0 }
