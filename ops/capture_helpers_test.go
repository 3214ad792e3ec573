package ops_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/ipv4"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/kit/kit/extra"
	"github.com/opscast/opscast/internal/kit/kit/geo"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/internal/builtin"
)

const captureDir = "../testdata/captures"

// A capture is bytes that OPS C++ sent, with the values that it was given.
type capture struct {
	Domain     string
	Transport  config.Transport
	OptNonVirt bool
	Files      []string
	Messages   []captureMessage

	bytes [][]byte // of each file
	// oddTypeString says that no encoder would write one of its type strings.
	oddTypeString bool
}

type captureMessage struct {
	PublicationID            int64
	PublisherName, TopicName string
	Data                     map[string]any
}

func captureMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func captureLoad(t *testing.T, name string) capture {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(captureDir, name+".json"))
	captureMust(t, err)
	c := capture{oddTypeString: bytes.Contains(text, []byte("$typeString"))}
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	captureMust(t, dec.Decode(&c))
	for _, file := range c.Files {
		b, err := os.ReadFile(filepath.Join(captureDir, file))
		captureMust(t, err)
		c.bytes = append(c.bytes, b)
	}
	return c
}

// captureBytes returns those of a capture that has one file.
func captureBytes(t *testing.T, name string) []byte {
	t.Helper()
	return captureLoad(t, name).bytes[0]
}

// captureSwap replaces a value that differs from run to run, such as a port.
func captureSwap(t *testing.T, b, old, fresh []byte) []byte {
	t.Helper()
	if n := bytes.Count(b, old); n != 1 {
		t.Fatalf("%q occurs %d times in %q", old, n, b)
	}
	return bytes.Replace(b, old, fresh, 1)
}

func captureString(s string) []byte { return codec.AppendString(nil, s) }

func captureInt(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }

// captureUnstamped empties the topLevelKey of a message, which follows its topic.
func captureUnstamped(t *testing.T, message []byte, topic string) []byte {
	t.Helper()
	before, after, ok := bytes.Cut(message, captureString(topic))
	if !ok {
		t.Fatalf("%q is not on %s", message, topic)
	}
	return slices.Concat(before, captureString(topic), captureString(""), after[4+binary.LittleEndian.Uint32(after):])
}

func captureSame(t *testing.T, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes, want %d:\n%.600q\n%.600q", len(got), len(want), got, want)
	}
}

// captureUntil waits for something that has no event.
func captureUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for ctx := opstest.Context(t); !done(); time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// captureDomain returns a domain like that of c, without metadata.
func captureDomain(t *testing.T, c capture) *config.Domain {
	d := opstest.Domain(t)
	d.ID, d.OptNonVirt, d.MetadataPort = c.Domain, c.OptNonVirt, 0
	return d
}

// captureTopic adds the topic of the first message of c.
func captureTopic(t *testing.T, d *config.Domain, c capture) *config.Topic {
	m := c.Messages[0]
	class := m.Data["$type"].(string)
	if class == "kit.Circle" || class == "kit.Ring" {
		class = "kit.Shape"
	}
	topic := d.AddTopic(m.TopicName, class, opstest.Port(t))
	if topic.Transport = c.Transport; c.Transport != config.Multicast {
		topic.Address = opstest.Loopback
	}
	if strings.HasPrefix(topic.Name, "Blob") {
		topic.SampleMaxSize = 200_000
	}
	return topic
}

func captureJoin(t *testing.T, d *config.Domain) *ops.Participant {
	return opstest.Join(t, d, &ops.Options{Types: []*codec.Package{kit.Types, extra.Types}})
}

func capturePublisher[T ops.Data](t *testing.T, p *ops.Participant, topic, name string) *ops.Publisher[T] {
	t.Helper()
	pub, err := ops.NewPublisher[T](p, topic, &ops.PublisherOptions{Name: name, NoStamps: true})
	captureMust(t, err)
	return pub
}

func captureSubscriber[T ops.Data](t *testing.T, p *ops.Participant, topic, name string) *ops.Subscriber[T] {
	t.Helper()
	sub, err := ops.NewSubscriber[T](p, topic, &ops.SubscriberOptions{Name: name})
	captureMust(t, err)
	return sub
}

// captureExpect reads a sample, which must be what m describes.
func captureExpect[T ops.Data](t *testing.T, sub *ops.Subscriber[T], m captureMessage) {
	t.Helper()
	s, err := sub.Next(opstest.Context(t))
	captureMust(t, err)
	if s.ID != m.PublicationID || s.Publisher != m.PublisherName || s.Lost != 0 {
		t.Errorf("got id %d from %q with %d lost, want id %d from %q", s.ID, s.Publisher, s.Lost, m.PublicationID, m.PublisherName)
	}
	// Encoding compares NaNs and versions too, and takes nil for empty.
	encode := func(obj codec.Object) []byte {
		body, _, err := codec.NewEncoder(codec.EncoderOptions{}).Append([]byte(obj.OPSType().Name), obj)
		captureMust(t, err)
		return body
	}
	captureSame(t, encode(s.Data), encode(captureObject(t, m.Data)))
}

// A captureWire is the plain sockets of the stock program that a test plays.
type captureWire struct {
	t       *testing.T
	to      netip.AddrPort
	out, in *net.UDPConn
}

// captureSender returns a wire that only sends.
func captureSender(t *testing.T, address string, port int) *captureWire {
	t.Helper()
	out, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(opstest.Loopback)})
	captureMust(t, err)
	t.Cleanup(func() { out.Close() })
	captureMust(t, ipv4.NewPacketConn(out).SetMulticastInterface(captureLoopback(t)))
	captureMust(t, out.SetWriteBuffer(1<<17))
	return &captureWire{t: t, out: out, to: netip.AddrPortFrom(netip.MustParseAddr(address), uint16(port))}
}

// captureListener returns a wire that also hears what others send to the address.
func captureListener(t *testing.T, address string, port int) *captureWire {
	t.Helper()
	w := captureSender(t, address, port)
	var err error
	if addr := net.UDPAddrFromAddrPort(w.to); addr.IP.IsMulticast() {
		w.in, err = net.ListenMulticastUDP("udp4", captureLoopback(t), addr)
	} else {
		w.in, err = net.ListenUDP("udp4", addr)
	}
	captureMust(t, err)
	t.Cleanup(func() { w.in.Close() })
	captureMust(t, w.in.SetDeadline(time.Now().Add(opstest.Patience)))
	return w
}

func captureLoopback(t *testing.T) *net.Interface {
	all, err := net.Interfaces()
	captureMust(t, err)
	return &all[slices.IndexFunc(all, func(i net.Interface) bool { return i.Flags&net.FlagLoopback != 0 })]
}

func (w *captureWire) source() netip.AddrPort { return w.out.LocalAddr().(*net.UDPAddr).AddrPort() }

func (w *captureWire) send(datagrams ...[]byte) {
	w.t.Helper()
	for _, b := range datagrams {
		_, err := w.out.WriteToUDPAddrPort(b, w.to)
		captureMust(w.t, err)
	}
}

func (w *captureWire) read() []byte {
	w.t.Helper()
	for b := make([]byte, 1<<16); ; {
		n, from, err := w.in.ReadFromUDPAddrPort(b)
		captureMust(w.t, err)
		if from.Port() != w.source().Port() {
			return b[:n]
		}
	}
}

func (w *captureWire) expect(datagrams ...[]byte) {
	w.t.Helper()
	for _, want := range datagrams {
		captureSame(w.t, w.read(), want)
	}
}

var (
	captureSchema = sync.OnceValues(func() (*idl.Schema, error) {
		return idl.Load("../internal/kit/idl", "internal/builtin/idl")
	})
	captureClasses = []codec.Object{
		new(kit.Bag), new(kit.Blob), new(kit.Choices), new(kit.Circle), new(kit.ColorObject), new(kit.Drawing),
		new(kit.Empty), new(kit.Fixed), new(kit.Lists), new(kit.Presets), new(kit.Probe), new(kit.Ring),
		new(kit.Scalars), new(kit.Sensor), new(kit.SensorLog), new(kit.Shape), new(kit.SumReply), new(kit.SumRequest),
		new(kit.Words), new(geo.Point), new(extra.Marker), new(builtin.ParticipantInfoData),
	}
)

// captureObject builds the object that the JSON of a capture describes.
func captureObject(t *testing.T, members map[string]any) codec.Object {
	i := slices.IndexFunc(captureClasses, func(o codec.Object) bool { return o.OPSType().Name == members["$type"] })
	if i < 0 {
		t.Fatalf("no class %v", members["$type"])
	}
	v := reflect.New(reflect.TypeOf(captureClasses[i]).Elem())
	captureFill(t, v.Elem(), members)
	return v.Interface().(codec.Object)
}

func captureFill(t *testing.T, v reflect.Value, members map[string]any) {
	schema, err := captureSchema()
	captureMust(t, err)
	obj := v.Addr().Interface().(codec.Object)
	obj.OPSBase().Key = members["$key"].(string)
	class := schema.Class(obj.OPSType().Name)
	if class == nil { // a file-level enum
		captureSet(t, v.Field(1), members)
		return
	}
	for ; class.Base != nil; class, v = class.Base, v.Field(0) {
		for i, f := range class.Fields {
			if value, ok := members[f.Name]; ok {
				captureSet(t, v.Field(i+1), value)
			}
		}
	}
	versions, tagged := members["$versions"].(map[string]any)
	if !tagged && codec.Tagged(obj) {
		captureMust(t, codec.Untag(obj))
	}
	for name, version := range versions {
		captureMust(t, codec.SetVersion(obj, name, uint8(captureNumber(t, version))))
	}
}

func captureNumber(t *testing.T, value any) int64 {
	n, err := value.(json.Number).Int64()
	captureMust(t, err)
	return n
}

func captureSet(t *testing.T, v reflect.Value, value any) {
	members, _ := value.(map[string]any)
	switch v.Kind() {
	case reflect.Struct:
		captureFill(t, v, members)
	case reflect.Interface:
		v.Set(reflect.ValueOf(captureObject(t, members)))
	case reflect.Slice, reflect.Array:
		captureSetArray(t, v, value)
	case reflect.Bool:
		v.SetBool(value.(bool))
	case reflect.Uint8:
		v.SetUint(uint64(captureNumber(t, value)))
	case reflect.String:
		if members != nil {
			b, err := hex.DecodeString(members["$hex"].(string))
			captureMust(t, err)
			value = string(b)
		}
		v.SetString(value.(string))
	case reflect.Float32, reflect.Float64:
		f, err := strconv.ParseFloat(fmt.Sprint(value), v.Type().Bits())
		captureMust(t, err)
		if math.IsNaN(f) {
			f = math.Float64frombits(0x7FF8 << 48) // that of C++
		}
		v.SetFloat(f)
	default:
		if _, ok := value.(json.Number); ok {
			v.SetInt(captureNumber(t, value))
			return
		}
		if members != nil {
			value = members["value"]
		}
		for ; fmt.Sprint(v) != value; v.SetInt(v.Int() + 1) {
			if v.Int() > math.MaxInt8 {
				t.Fatalf("%s has no member %v", v.Type(), value)
			}
		}
	}
}

func captureSetArray(t *testing.T, v reflect.Value, value any) {
	list, ok := value.([]any)
	if !ok {
		p := value.(map[string]any)["$pattern"].(map[string]any)
		b, mul, add := make([]byte, captureNumber(t, p["length"])), captureNumber(t, p["mul"]), captureNumber(t, p["add"])
		for i := range b {
			b[i] = byte((int64(i)*mul + add) % 251)
		}
		v.SetBytes(b)
		return
	}
	if v.Kind() == reflect.Slice && len(list) > 0 {
		v.Set(reflect.MakeSlice(v.Type(), len(list), len(list)))
	}
	for i, element := range list {
		captureSet(t, v.Index(i), element)
	}
}
