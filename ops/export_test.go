package ops

import "github.com/opscast/opscast/transport"

// UsePortableSockets selects the socket code of systems other than Linux.
func (o *Options) UsePortableSockets() { o.portable = true }

// Feed makes the packets arrive as one batch.
func (sub *Subscriber[T]) Feed(packets ...transport.Packet) { sub.in.port.handle(packets) }
