package ops

import (
	"errors"
	"fmt"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/classic"
	"github.com/opscast/opscast/ops/internal/record"
)

// maxHead is the longest head that any delivery makes: three strings and their lengths.
const maxHead = 3*classic.MaxText + 16

var errMalformedRecord = errors.New("malformed record")

// A sampleDecoder turns queued records into values of T.
type sampleDecoder[T Data] struct {
	topic       *topic
	dec         *codec.Decoder
	polymorphic bool

	// What the current head says.
	head       string
	publisher  string
	typeString string
	refusal    error // why no sample with this head can be delivered
	foreign    bool  // the refusal is for its class or encoding
	reuse      bool  // dec may decode into a T that the caller has
	heads      map[string]string
}

func newSampleDecoder[T Data](p *Participant, t *topic, validate bool) (*sampleDecoder[T], error) {
	class, err := classOf[T](t)
	if err != nil {
		return nil, err
	}
	return &sampleDecoder[T]{
		topic: t, polymorphic: isInterface[T](), refusal: errMalformedRecord, heads: map[string]string{},
		dec: codec.NewDecoder(codec.DecoderOptions{Format: t.format(), Type: class, Packages: p.opts.Types, Validate: validate}),
	}, nil
}

// setHead gives the head of the bodies that follow.
func (d *sampleDecoder[T]) setHead(head []byte) {
	if len(head) > maxHead {
		head = nil // which is malformed, and costs nothing to remember
	}
	if string(head) == d.head {
		return
	}
	// Publishers that take turns would otherwise cost a string each time.
	if d.head = d.heads[string(head)]; d.head == "" {
		if len(d.heads) >= maxHeads {
			clear(d.heads)
		}
		d.head = string(head)
		d.heads[d.head] = d.head
	}
	h, ok := record.ParseHead(d.head)
	header := codec.Header{TypeString: h.TypeString, Stamp: h.Stamp}
	d.publisher, d.typeString, d.foreign = h.Publisher, h.TypeString, ok
	switch {
	case !ok:
		d.refusal = errMalformedRecord
	case h.Packed != d.topic.packed():
		d.refusal = fmt.Errorf("the topic's encoding is %s here, and another at the publisher", d.topic.Encoding)
	default:
		if d.refusal = d.topic.checkHeader(&header); d.refusal == nil {
			d.foreign, d.refusal = false, d.dec.SetHeader(header)
		}
	}
	d.reuse = d.refusal == nil && !d.polymorphic
}

// decodeNew sets *data to a new value.
func (d *sampleDecoder[T]) decodeNew(body []byte, data *T) error {
	if d.refusal != nil {
		return d.refusal
	}
	var obj codec.Object
	var err error
	if d.polymorphic {
		obj, err = d.dec.Decode(body)
	} else {
		obj, err = d.dec.DecodeNew(body)
	}
	if err != nil {
		return err
	}
	var ok bool
	if *data, ok = obj.(T); !ok {
		return fmt.Errorf("%w: none of its classes is known here; see ops.Options.Types", codec.ErrUnknownClass)
	}
	return nil
}

// reason sorts an error of decoding.
func (d *sampleDecoder[T]) reason(err error) Reason {
	switch {
	case d.foreign:
		return DropWrongType
	case errors.Is(err, codec.ErrMismatch):
		return DropTypeMismatch
	case errors.Is(err, codec.ErrUnknownClass):
		return DropUnknownClass
	case errors.Is(err, codec.ErrInvalid):
		return DropInvalid
	}
	return DropMalformed
}

// explain adds the sample's type and sender to an error of decoding.
func (d *sampleDecoder[T]) explain(err error) error {
	return fmt.Errorf("type %.200q from publisher %.255q: %w", d.typeString, d.publisher, err)
}

// A vetter says why a sample could not be delivered, if it could not.
type vetter func(head, body []byte) (Reason, error)

// vetter returns one that takes d over. Unless values are to be validated, a
// sample that decodes vouches for later ones with its head.
func (d *sampleDecoder[T]) vetter(validate bool) vetter {
	sound := map[string]bool{}
	return func(head, body []byte) (Reason, error) {
		if sound[string(head)] {
			return "", nil
		}
		d.setHead(head)
		var data T
		if err := d.decodeNew(body, &data); err != nil {
			return d.reason(err), d.explain(err)
		}
		if len(sound) >= maxHeads {
			clear(sound)
		}
		sound[d.head] = !validate
		return "", nil
	}
}
