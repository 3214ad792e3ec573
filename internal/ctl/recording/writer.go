package recording

import (
	"errors"
	"io"
	"math"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/mcap"
	"github.com/opscast/opscast/ops/dynamic"
)

// sourcedChannels is how many channels may differ by their source alone.
// Publishers that come and go for days must not use up all that a file has.
const sourcedChannels = math.MaxUint16 / 2

var errNoIDL = errors.New("--json needs the types: give --idl")

// A writer puts samples in a recording.
type writer struct {
	*mcap.Writer
	schema   *idl.Schema
	idlID    uint16
	channels map[origin]uint16
	last     *origin
	lastID   uint16

	// These are for JSON channels, and decoder is nil without them.
	decoder      *dynamic.Decoder
	jsonChannels map[string]uint16
	text         []byte
	undecoded    tally
}

// A tally counts failures, and keeps the first.
type tally struct {
	n     int64
	first error
}

func (t *tally) add(err error) {
	if t.n++; t.n == 1 {
		t.first = err
	}
}

// newWriter starts a recording. Its schema may be nil unless withJSON is set.
func newWriter(out io.Writer, domain string, schema *idl.Schema, withJSON bool) (*writer, error) {
	file, err := mcap.NewWriter(out, profile, "opsctl")
	if err != nil {
		return nil, err
	}
	w := &writer{Writer: file, schema: schema, channels: map[origin]uint16{}, jsonChannels: map[string]uint16{}}
	if withJSON {
		w.decoder = dynamic.NewDecoder(schema)
	}
	err = w.WriteMetadata(mcap.Metadata{Name: aboutRecord, Values: map[string]string{keyVersion: formatVersion, keyDomain: domain}})
	if err != nil || schema == nil {
		return w, err
	}
	sources, err := packIDL(schema.Sources)
	if err != nil {
		return nil, err
	}
	if w.idlID, err = w.AddSchema(mcap.Schema{Name: "IDL", Encoding: idlEncoding, Data: sources}); err != nil {
		return nil, err
	}
	return w, w.Flush()
}

// add writes a sample, whose origin must never change afterwards.
func (w *writer) add(s *sample) error {
	if s.origin != w.last {
		id, err := w.channel(*s.origin)
		if err != nil {
			return err
		}
		w.last, w.lastID = s.origin, id
	}
	err := w.Write(mcap.Message{Channel: w.lastID, Sequence: s.idLow, Time: s.time, Data: s.data})
	if err != nil || w.decoder == nil {
		return err
	}
	return w.addJSON(s)
}

func (w *writer) channel(o origin) (id uint16, err error) {
	if w.channels[o] == 0 && len(w.channels) >= sourcedChannels {
		o.source = ""
	}
	if id = w.channels[o]; id == 0 {
		if id, err = w.AddChannel(o.channel(w.idlID)); err == nil {
			w.channels[o] = id
		}
	}
	return id, err
}

func (w *writer) addJSON(s *sample) error {
	raw := s.raw()
	value, err := w.decoder.Decode(&raw)
	if err == nil {
		if w.text = value.AppendJSON(w.text[:0]); len(w.text) > mcap.MaxMessageSize {
			err = errors.New("its JSON is too large")
		}
	}
	if err != nil {
		w.undecoded.add(topicError(s.topic, err))
		return nil
	}
	if w.jsonChannels[s.topic] == 0 {
		// Viewers want one schema for a topic, so it is that of the first sample.
		schema, err := w.AddSchema(mcap.Schema{Name: value.Class(), Encoding: "jsonschema", Data: jsonSchema(value.Type())})
		if err != nil {
			return err
		}
		if w.jsonChannels[s.topic], err = w.AddChannel(mcap.Channel{SchemaID: schema, Topic: s.topic + jsonSuffix, Encoding: "json"}); err != nil {
			return err
		}
	}
	return w.Write(mcap.Message{Channel: w.jsonChannels[s.topic], Sequence: s.idLow, Time: s.time, Data: w.text})
}

// addLost notes samples that should have been in the recording.
func (w *writer) addLost(losses []loss) error {
	for len(losses) > 0 {
		values := map[string]string{}
		for ; len(losses) > 0 && values[losses[0].topic] == ""; losses = losses[1:] {
			values[losses[0].topic] = losses[0].String()
		}
		if err := w.WriteMetadata(mcap.Metadata{Name: lostRecord, Values: values}); err != nil {
			return err
		}
	}
	return nil
}
