package ctl

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/dynamic"
)

const (
	flushSize = 64 << 10
	// maxComplaints bounds the distinct errors that are named on standard error.
	maxComplaints = 20
)

// A printer writes samples to standard output, for people or as JSON.
type printer struct {
	json, full bool
	fields     []string

	cmd        *cobra.Command
	dec        *dynamic.Decoder
	typed      []bool // by topic: its fields can be read
	out        []byte
	failed     int
	complaints map[string]bool
}

// A view is as much of a sample's data as could be made out.
type view struct {
	value dynamic.Value
	err   error
}

func (p *printer) prepare(cmd *cobra.Command, schema *idl.Schema, topics []*ctlenv.Watched) error {
	p.cmd, p.typed, p.complaints = cmd, make([]bool, len(topics)), map[string]bool{}
	p.dec = dynamic.NewDecoder(schema)
	untyped := false // some samples name their own fields
	for i, t := range topics {
		known := false
		if schema != nil {
			err := ctlenv.CheckType(schema, t.Topic)
			if known = err == nil; !known {
				ctlenv.Notef(cmd, "%v", err)
			}
		}
		packed := ctlenv.Format(t.Topic) == codec.MessagePack
		p.typed[i], untyped = known || packed, untyped || packed && !known
	}
	if schema == nil && !untyped && len(p.fields) > 0 {
		return errors.New("--field needs the types: give --idl")
	}
	if schema == nil && slices.Contains(p.typed, false) {
		ctlenv.Notef(cmd, "give --idl to see the fields")
	}
	for i := 0; i < len(p.fields) && !untyped; i++ {
		if err := checkPath(schema, topics, p.fields[i]); err != nil {
			return fmt.Errorf("--field %s: %w", p.fields[i], err)
		}
	}
	return nil
}

func (p *printer) print(t *ctlenv.Watched, batch []ctlenv.Sample) error {
	for i := range batch {
		s := &batch[i]
		if v := p.look(t, s.Data); p.json {
			p.out = p.appendJSON(p.out, t.Name, s, &v)
		} else {
			p.out = p.appendText(p.out, t.Name, s, &v)
		}
		if len(p.out) >= flushSize || i == len(batch)-1 {
			if _, err := p.cmd.OutOrStdout().Write(p.out); err != nil {
				return err
			}
			p.out = p.out[:0]
		}
	}
	return nil
}

func (p *printer) look(t *ctlenv.Watched, raw *codec.Raw) (v view) {
	if p.typed[t.Index] {
		v.value, v.err = p.dec.Inspect(raw)
	}
	if v.err == nil {
		return v
	}
	// People see the error in its place; a program that reads JSON may not look.
	if p.failed++; p.json && len(p.complaints) < maxComplaints && !p.complaints[v.err.Error()] {
		p.complaints[v.err.Error()] = true
		ctlenv.Notef(p.cmd, "topic %s: %v", t.Name, v.err)
	}
	return v
}

// appendJSON appends a line that has "data" only if pub could send all of it again.
func (p *printer) appendJSON(b []byte, topic string, s *ctlenv.Sample, v *view) []byte {
	b = strconv.AppendInt(append(b, `{"publicationID":`...), s.ID, 10)
	b = dynamic.AppendString(append(b, `,"publisherName":`...), s.Publisher)
	b = dynamic.AppendString(append(b, `,"topicName":`...), topic)
	switch {
	case v.value.Class() == "":
		b = dynamic.AppendString(append(b, `,"type":`...), ctlenv.ClassOf(s.Data.TypeString))
		b = dynamic.AppendString(append(b, `,"key":`...), s.Data.Key)
		b = strconv.AppendInt(append(b, `,"size":`...), int64(len(s.Data.Data)), 10)
		if v.err != nil {
			b = dynamic.AppendString(append(b, `,"error":`...), v.err.Error())
		}
	case len(p.fields) == 0:
		b = v.value.AppendJSON(append(b, `,"data":`...))
	default:
		b = dynamic.AppendString(append(b, `,"key":`...), s.Data.Key)
		separator := `,"fields":{`
		for _, path := range p.fields {
			field, _ := v.value.Get(path)
			b = field.AppendJSON(append(dynamic.AppendString(append(b, separator...), path), ':'))
			separator = ","
		}
		b = append(b, '}')
	}
	return append(b, "}\n"...)
}
