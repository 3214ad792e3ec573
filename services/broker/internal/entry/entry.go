// Package entry is the format of a topic's entries. Each packs many messages or
// samples, so that one sync of the disk serves them all. It does no I/O.
package entry

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// An entry starts with the version and one of the kinds.
const (
	version = 1

	kindMessages = 'm'
	kindSamples  = 's'
	kindSealed   = 'e'
)

var errDamaged = errors.New("the entry is damaged")

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// A parser takes fields off an entry. After a failure it has nothing left.
type parser struct {
	rest []byte
	err  error
}

func parse(body []byte, kind byte) *parser {
	switch {
	case len(body) > 0 && body[0] != version:
		return &parser{err: fmt.Errorf("the entry has version %d, and this program reads %d", body[0], version)}
	case len(body) < 2 || body[1] != kind:
		return &parser{err: errDamaged}
	}
	return &parser{rest: body[2:]}
}

func (p *parser) fail() {
	if p.rest = nil; p.err == nil {
		p.err = errDamaged
	}
}

func (p *parser) number() uint64 {
	n, size := binary.Uvarint(p.rest)
	if size <= 0 {
		p.fail()
		return 0
	}
	p.rest = p.rest[size:]
	return n
}

func (p *parser) field() (field []byte) {
	n := p.number()
	if n > uint64(len(p.rest)) {
		p.fail()
		return nil
	}
	field, p.rest = p.rest[:n:n], p.rest[n:]
	return field
}

// AppendMessage adds a message to an entry, which starts empty.
func AppendMessage(body, message []byte) []byte {
	if len(body) == 0 {
		body = append(body, version, kindMessages)
	}
	return appendField(body, message)
}

// Messages returns the messages of an entry, as parts of it.
func Messages(body []byte) (messages [][]byte, err error) {
	p := parse(body, kindMessages)
	for len(p.rest) > 0 {
		messages = append(messages, p.field())
	}
	return messages, p.err
}
