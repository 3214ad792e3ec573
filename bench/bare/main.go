// Bare is the benchmark driver that shows the kernel's limit: UDP multicast with segmentation and
// receive offload and batched system calls, and no encoding, queue, copy or repair. The receiver
// only reports its progress, so that the sender does not overrun it.
//
//	bare pub|sub|ping|pong SIZE SECONDS
//
// By default each sample is one datagram, as classic delivery requires. With PACK=1, and for
// samples that do not fit the interface's MTU, the samples form a byte stream that fills every
// datagram. IFADDR picks the interface. sub always busy-polls; ping and pong do with SPIN=1.
// It runs on Linux only.
package main

import "github.com/opscast/opscast/bench/internal/harness"

func main() { harness.Main(open) }
