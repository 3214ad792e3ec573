package stream

// Room returns the free end of the open frame as an empty slice. In place of a
// call of Append, records with no head may be put there, for samples that have
// the head of the one before. It has no capacity where Append is needed.
func (s *Sender) Room() []byte {
	o := &s.filling
	if o.head == nil || s.history != nil {
		return nil
	}
	return o.payload[o.used:o.used:len(o.payload)]
}

// Commit takes the records that were put in Room, by their number and length.
func (s *Sender) Commit(count, bytes int) {
	s.samples += uint64(count)
	s.filling.used += bytes
}
