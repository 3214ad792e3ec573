// Package link carries generated types both ways over one connection. Unlike a
// tcp topic it has no queue and drops nothing: a sender waits for its receiver.
//
// A frame is "opsl", a version byte of 1, and three little-endian lengths: of
// the stamp (1 byte), the type string (2) and the body (4). Those three follow,
// the body in OPS binary form.
package link

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opscast/opscast/ops/codec"
)

const (
	magic      = "opsl\x01"
	headerSize = len(magic) + 1 + 2 + 4

	defaultMaxSize = 1 << 20
)

// ErrProtocol is wrapped when what arrived is not a message that was expected.
var ErrProtocol = errors.New("protocol error")

// Options are the settings of a [Conn]. Nil means the defaults.
type Options struct {
	// MaxSize bounds the body of a message, in bytes. The default is 1 MiB.
	MaxSize int
	// Timeout, if set, bounds each Send and each Receive.
	Timeout time.Duration
	// Pool, if set, is shared with other links.
	Pool *Pool
}

// A Pool lends buffers to links while they send or receive, so that many links need
// few, and find them in the processor's cache. The zero value is ready.
type Pool struct{ buffers sync.Pool }

func (p *Pool) borrow() *[]byte {
	if buffer, ok := p.buffers.Get().(*[]byte); ok {
		return buffer
	}
	return new([]byte)
}

// A Conn is one end of a link. One goroutine may send while another receives.
// After an error in either, close it.
type Conn struct {
	conn net.Conn
	opts Options

	encoder *codec.Encoder
	head    []byte

	reader   *bufio.Reader
	decoders map[*codec.Type]*codec.Decoder
}

// New returns a link over conn, which it then owns.
func New(conn net.Conn, opts *Options) *Conn {
	c := &Conn{
		conn:     conn,
		opts:     *cmp.Or(opts, &Options{}),
		encoder:  codec.NewEncoder(codec.EncoderOptions{}),
		reader:   bufio.NewReader(conn),
		decoders: map[*codec.Type]*codec.Decoder{},
	}
	c.opts.MaxSize, c.opts.Pool = cmp.Or(c.opts.MaxSize, defaultMaxSize), cmp.Or(c.opts.Pool, &Pool{})
	return c
}

// Send writes one message. It neither keeps nor changes it.
func (c *Conn) Send(message codec.Object) error {
	buffer := c.opts.Pool.borrow()
	defer c.opts.Pool.buffers.Put(buffer)
	body, header, err := c.encoder.Append((*buffer)[:0], message)
	if err != nil {
		return err
	}
	if len(body) > c.opts.MaxSize {
		return fmt.Errorf("a %v of %d bytes is over the limit of %d", message.OPSType(), len(body), c.opts.MaxSize)
	}
	head := append(append(c.head[:0], magic...), byte(len(header.Stamp)))
	head = binary.LittleEndian.AppendUint16(head, uint16(len(header.TypeString)))
	head = binary.LittleEndian.AppendUint32(head, uint32(len(body)))
	c.head, *buffer = append(append(head, header.Stamp...), header.TypeString...), body
	if err := c.conn.SetWriteDeadline(c.deadline()); err != nil {
		return err
	}
	_, err = (&net.Buffers{c.head, body}).WriteTo(c.conn)
	return err
}

// Receive waits for a message, decodes it into the first of the given objects
// whose class it is or extends, and returns that object. It reuses the object's
// memory, and enforces the limits of its IDL. The error is [io.EOF] if the other
// end closed between messages.
func (c *Conn) Receive(into ...codec.Object) (codec.Object, error) {
	if err := c.Await(); err != nil {
		return nil, err
	}
	buffer := c.opts.Pool.borrow()
	defer c.opts.Pool.buffers.Put(buffer)
	header, body, err := c.readFrame(buffer)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(into, func(o codec.Object) bool { return header.Is(o.OPSType().Name) })
	if i < 0 {
		return nil, fmt.Errorf("%w: unexpected message %.80q", ErrProtocol, strings.TrimSpace(header.TypeString))
	}
	decoder := c.decoder(into[i].OPSType())
	if err = decoder.SetHeader(header); err == nil {
		err = decoder.DecodeInto(body, into[i])
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return into[i], nil
}

// Await waits until a message starts to arrive, and leaves it for Receive.
func (c *Conn) Await() error {
	err := c.conn.SetReadDeadline(c.deadline())
	if err == nil {
		_, err = c.reader.Peek(1)
	}
	return err
}

func (c *Conn) readFrame(buffer *[]byte) (header codec.Header, body []byte, err error) {
	var head [headerSize]byte
	if _, err := io.ReadFull(c.reader, head[:]); err != nil {
		return header, nil, err
	}
	if string(head[:len(magic)]) != magic {
		return header, nil, fmt.Errorf("%w: the other end does not speak version 1 of the link protocol", ErrProtocol)
	}
	lengths := head[len(magic):]
	stampEnd := int(lengths[0])
	typeEnd := stampEnd + int(binary.LittleEndian.Uint16(lengths[1:]))
	size := int64(binary.LittleEndian.Uint32(lengths[3:]))
	if size > int64(c.opts.MaxSize) {
		return header, nil, fmt.Errorf("%w: a message of %d bytes is over the limit of %d", ErrProtocol, size, c.opts.MaxSize)
	}
	total := typeEnd + int(size)
	frame := slices.Grow((*buffer)[:0], total)[:total]
	*buffer = frame
	if _, err := io.ReadFull(c.reader, frame); errors.Is(err, io.EOF) {
		return header, nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return header, nil, err
	}
	text := string(frame[:typeEnd])
	return codec.Header{Stamp: text[:stampEnd], TypeString: text[stampEnd:]}, frame[typeEnd:], nil
}

func (c *Conn) decoder(class *codec.Type) *codec.Decoder {
	if c.decoders[class] == nil {
		c.decoders[class] = codec.NewDecoder(codec.DecoderOptions{Type: class, Validate: true})
	}
	return c.decoders[class]
}

func (c *Conn) deadline() time.Time {
	if c.opts.Timeout == 0 {
		return time.Time{}
	}
	return time.Now().Add(c.opts.Timeout)
}

// Close closes the connection, and ends a Send or Receive that is waiting.
func (c *Conn) Close() error { return c.conn.Close() }
