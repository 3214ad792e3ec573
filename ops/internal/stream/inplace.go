package stream

// Room returns an empty slice of the open frame, to which the body of a sample
// may be appended in place of a call of Append. It has no capacity where Append
// is needed. The sample must have the head of the one before it.
func (s *Sender) Room() []byte {
	o := &s.filling
	at := o.used + 2
	if o.head == nil || at > len(o.payload) || s.history != nil {
		return nil
	}
	return o.payload[at:at:min(len(o.payload), at+maxQuickBody)]
}

// Commit makes a sample of the n bytes that were appended within Room's capacity.
func (s *Sender) Commit(n int) {
	o := &s.filling
	prefix := o.payload[o.used:][:2]
	prefix[0], prefix[1] = byte(n<<1)|0x80, byte(n>>6)
	o.used += 2 + n
	s.samples++
}
