package recording

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/mcap"
	"github.com/opscast/opscast/ops/codec"
)

// What a recording adds to MCAP. These are stored: docs/recording.md specifies them.
const (
	formatVersion = "1"
	profile       = "opscast"
	idlEncoding   = "opsidl+tar"
	jsonSuffix    = "/json"

	aboutRecord = "opscast"      // metadata: the version and the domain
	lostRecord  = "opscast.lost" // metadata: by topic, a loss that was found since the last such record

	keyVersion   = "opscast"
	keyDomain    = "domain"
	keyType      = "typeString"
	keyStamp     = "stamp"
	keyPublisher = "publisher"
	keySource    = "source"
	keyIDHigh    = "idHigh"
	keyEncrypted = "encrypted"
)

// A loss is some samples of a topic that would have arrived between two times.
type loss struct {
	topic         string
	n, start, end uint64
}

func (l loss) String() string { return fmt.Sprint(l.n, l.start, l.end) }

// An origin is all that the samples of one MCAP channel have in common.
type origin struct {
	topic, publisher, source string
	format                   codec.Format
	header                   codec.Header
	idHigh                   int32 // a message has room for only half of a sample's id
	encrypted                bool  // on the network
}

// A sample is one recorded message. Its data is good until the next is read.
type sample struct {
	*origin
	time  uint64
	idLow uint32
	data  []byte
}

func (s *sample) id() int64 { return int64(s.idHigh)<<32 | int64(s.idLow) }

func (s *sample) raw() codec.Raw { return codec.Raw{Format: s.format, Header: s.header, Data: s.data} }

func (o *origin) class() string { return ctlenv.ClassOf(o.header.TypeString) }

// escape makes valid UTF-8, as MCAP requires, of any bytes.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func (o *origin) channel(schema uint16) mcap.Channel {
	return mcap.Channel{SchemaID: schema, Topic: o.topic, Encoding: o.format.String(), Metadata: map[string]string{
		keyVersion: formatVersion, keyType: escape(o.header.TypeString), keyStamp: escape(o.header.Stamp),
		keyPublisher: escape(o.publisher), keySource: o.source,
		keyIDHigh: strconv.Itoa(int(o.idHigh)), keyEncrypted: strconv.FormatBool(o.encrypted),
	}}
}

// originOf returns nil for a channel that does not hold samples, such as one of JSON.
func originOf(c *mcap.Channel) (*origin, error) {
	switch version := c.Metadata[keyVersion]; version {
	case "":
		return nil, nil
	case formatVersion:
	default:
		return nil, fmt.Errorf("it is a recording of version %.20q, and this opsctl reads version %s", version, formatVersion)
	}
	var faults error
	text := func(key string) string {
		s, err := strconv.Unquote(`"` + c.Metadata[key] + `"`)
		faults = errors.Join(faults, err)
		return s
	}
	high, err := strconv.ParseInt(c.Metadata[keyIDHigh], 10, 32)
	o := &origin{
		topic: c.Topic, publisher: text(keyPublisher), source: c.Metadata[keySource],
		header: codec.Header{TypeString: text(keyType), Stamp: text(keyStamp)},
		idHigh: int32(high), encrypted: c.Metadata[keyEncrypted] != "false",
	}
	if c.Encoding == codec.MessagePack.String() {
		o.format = codec.MessagePack
	}
	if faults != nil || err != nil || c.Encoding != o.format.String() {
		return nil, fmt.Errorf("channel %d, of topic %.200q, is malformed", c.ID, c.Topic)
	}
	return o, nil
}

// packIDL archives sources under names that tell nothing of the folders above them.
func packIDL(sources []idl.Source) ([]byte, error) {
	var b bytes.Buffer
	archive, top := tar.NewWriter(&b), commonFolder(sources)
	for _, s := range sources {
		name := strings.TrimLeft(strings.TrimPrefix(filepath.ToSlash(s.Name), top), "./")
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(s.Text))}); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(archive, s.Text); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return b.Bytes(), err
}

func commonFolder(sources []idl.Source) (top string) {
	for i, s := range sources {
		name := filepath.ToSlash(s.Name)
		if i == 0 {
			top, _ = path.Split(name)
		}
		for !strings.HasPrefix(name, top) {
			top, _ = path.Split(strings.TrimSuffix(top, "/"))
		}
	}
	return top
}

func unpackIDL(data []byte) (*idl.Schema, error) {
	var sources []idl.Source
	for archive, left := tar.NewReader(bytes.NewReader(data)), int64(len(data)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return idl.Parse(sources...)
		} else if err != nil {
			return nil, err
		}
		if left -= header.Size; left < 0 {
			return nil, tar.ErrHeader // a sparse file could be of any size
		}
		text, err := io.ReadAll(archive)
		if err != nil {
			return nil, err
		}
		sources = append(sources, idl.Source{Name: header.Name, Text: string(text)})
	}
}
