package ops

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"strconv"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/internal/classic"
	"github.com/opscast/opscast/transport"
)

const (
	// maxName bounds the names of participants, publishers and subscribers.
	maxName       = 255
	maxTypeString = 3500
)

// A topic is the settings of one publisher or subscriber, with its address
// looked up.
type topic struct {
	config.Topic
	addr     netip.AddrPort // zero if dynamic or inprocess
	dynamic  bool           // its peers come from metadata
	answered bool           // replies come to the publisher's socket
	unlisted bool           // left out of metadata
	internal bool           // metadata, acknowledgements or debugging
}

// topic looks a topic up. An address, if given, replaces the file's.
func (p *Participant) topic(name, address string) (*topic, error) {
	settings := p.topics[name]
	if settings == nil {
		_, err := p.domain.Topic(name) // it suggests a name
		return nil, err
	}
	if address == "" {
		if err := p.domain.CheckTopic(settings); err != nil {
			return nil, err
		}
	}
	t := &topic{Topic: *settings, dynamic: settings.Dynamic() && address == ""}
	if err := t.resolve(address); err != nil {
		return nil, t.wrap(err)
	}
	return t, nil
}

func (t *topic) resolve(address string) (err error) {
	if len(t.Name) > classic.MaxText-len(ackSuffix) {
		return fmt.Errorf("the name is over %d bytes", classic.MaxText-len(ackSuffix))
	}
	if address != "" {
		if t.Transport != config.UDP && t.Transport != config.TCP {
			return fmt.Errorf("an address can be given only to a udp or tcp topic, and this one is %s", t.Transport)
		}
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			return err
		}
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || host == "" {
			return fmt.Errorf("address %q is not host:port", address)
		}
		t.Address, t.Port = host, int(number)
	}
	if !t.dynamic && t.Transport != config.InProcess {
		t.addr, err = transport.Resolve(t.Address, t.Port)
	}
	return err
}

// internalTopic returns a multicast topic of the protocol's own, on the domain's
// address.
func (p *Participant) internalTopic(name string, class *codec.Type, port int) (*topic, error) {
	d := &p.domain
	t := &topic{internal: true, Topic: config.Topic{
		Name: name, DataType: class.Name, Transport: config.Multicast, Address: d.Address, Port: port,
		LocalInterface: d.LocalInterface, TimeToLive: d.TimeToLive, SampleMaxSize: config.DefaultSampleMaxSize,
		Encoding: config.EncodingOPS, Delivery: config.Classic,
	}}
	return t, t.resolve("")
}

// wrap adds the topic's name to an error.
func (t *topic) wrap(err error) error {
	if err == nil || errors.Is(err, ErrClosed) {
		return err
	}
	return fmt.Errorf("topic %s: %w", t.Name, err)
}

func (t *topic) packed() bool { return t.Encoding == config.EncodingMsgpack }

func (t *topic) format() codec.Format {
	if t.packed() {
		return codec.MessagePack
	}
	return codec.OPS
}

// lossless reports whether the transport itself delivers everything.
func (t *topic) lossless() bool {
	return t.Transport == config.TCP || t.Transport == config.InProcess
}

// acked reports whether OPS acknowledgements are in use.
func (t *topic) acked() bool { return t.UseAck && !t.lossless() }

// streamed reports whether samples travel in our frames.
func (t *topic) streamed() bool {
	return t.Delivery == config.Stream || t.reliable()
}

// reliable reports whether a slow subscriber holds its publishers back.
func (t *topic) reliable() bool { return t.Delivery == config.Reliable }

// announcedTransport is the transport's name in metadata. Stock peers must not
// connect to a topic that they cannot read.
func (t *topic) announcedTransport() string {
	if t.Extended() && (t.Transport == config.UDP || t.Transport == config.TCP) {
		return string(t.Transport) + "+opscast"
	}
	return string(t.Transport)
}

// classOf returns the class of T, if samples of the topic can be of it.
func classOf[T Data](t *topic) (*codec.Type, error) {
	class, err := codec.TypeFor[T]()
	if err != nil {
		return nil, t.wrap(err)
	}
	// An interface may stand for a base of the topic's class, which only the
	// samples can show.
	if t.DataType == "" || class == codec.Root() || class.Is(t.DataType) || isInterface[T]() {
		return class, nil
	}
	return nil, t.wrap(fmt.Errorf("its dataType is %s, not %s", t.DataType, class.Name))
}

func isInterface[T Data]() bool { return reflect.TypeFor[T]().Kind() == reflect.Interface }

// checkHeader refuses a sample that does not belong on the topic.
func (t *topic) checkHeader(h *codec.Header) error {
	if len(h.TypeString) > maxTypeString {
		return fmt.Errorf("the sample's class names take over %d bytes", maxTypeString)
	}
	if t.DataType != "" && !h.Is(t.DataType) {
		return fmt.Errorf("the sample's classes are %.200q, and the topic's dataType is %s", h.TypeString, t.DataType)
	}
	return nil
}

// connected reports whether a publisher sends only to subscribers that it knows.
func (t *topic) connected() bool { return t.dynamic || t.Transport == config.TCP }
