package ops

// UsePortableSockets selects the socket code of systems other than Linux.
func (o *Options) UsePortableSockets() { o.portable = true }
