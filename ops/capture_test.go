package ops_test

// In these tests plain sockets play stock OPS, with bytes that its C++ library sent.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/internal/builtin"
)

// captureEachDatagram runs a test on each multicast or udp capture of a user's topic.
func captureEachDatagram(t *testing.T, test func(t *testing.T, c capture, d *config.Domain, topic *config.Topic)) {
	files, err := filepath.Glob(filepath.Join(captureDir, "*.json"))
	captureMust(t, err)
	if len(files) < 40 {
		t.Fatalf("found only %d captures", len(files))
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		if c := captureLoad(t, name); c.Transport != config.TCP && strings.HasPrefix(c.Messages[0].Data["$type"].(string), "kit.") {
			t.Run(name, func(t *testing.T) {
				d := captureDomain(t, c)
				test(t, c, d, captureTopic(t, d, c))
			})
		}
	}
}

// captureRepublish checks that publishing data gives the datagrams of c.
func captureRepublish[T ops.Data](t *testing.T, p *ops.Participant, topic *config.Topic, c capture, data T) {
	t.Helper()
	m, wire := c.Messages[0], captureListener(t, topic.Address, topic.Port)
	pub := capturePublisher[T](t, p, topic.Name, m.PublisherName)
	for range m.PublicationID { // use up the earlier ids
		captureMust(t, pub.Write(t.Context(), data))
		wire.read()
	}
	captureMust(t, pub.Write(t.Context(), data))
	wire.expect(c.bytes...)
}

// captureReceive returns the data of c as a subscriber of T gets it.
func captureReceive[T ops.Data](t *testing.T, p *ops.Participant, topic *config.Topic, c capture) T {
	t.Helper()
	sub := captureSubscriber[T](t, p, topic.Name, "")
	defer sub.Close()
	captureSender(t, topic.Address, topic.Port).send(c.bytes...)
	s, err := sub.Next(opstest.Context(t))
	captureMust(t, err)
	return s.Data
}

func TestCapturesAreReceived(t *testing.T) {
	captureEachDatagram(t, func(t *testing.T, c capture, d *config.Domain, topic *config.Topic) {
		sub := captureSubscriber[codec.Object](t, captureJoin(t, d), topic.Name, "")
		captureSender(t, topic.Address, topic.Port).send(c.bytes...)
		captureExpect(t, sub, c.Messages[0])
	})
}

func TestCapturesArePublished(t *testing.T) {
	captureEachDatagram(t, func(t *testing.T, c capture, d *config.Domain, topic *config.Topic) {
		p, m := captureJoin(t, d), c.Messages[0]
		if !c.oddTypeString {
			captureRepublish(t, p, topic, c, captureObject(t, m.Data))
			return
		}
		// Only a relay gives these very bytes, but the values must come through.
		sub := captureSubscriber[codec.Object](t, p, topic.Name, "")
		pub := capturePublisher[codec.Object](t, p, topic.Name, m.PublisherName)
		captureMust(t, pub.Write(t.Context(), captureObject(t, m.Data)))
		captureExpect(t, sub, m)
	})
}

func TestCapturesPassARawRelay(t *testing.T) {
	captureEachDatagram(t, func(t *testing.T, c capture, d *config.Domain, topic *config.Topic) {
		p := captureJoin(t, d)
		captureRepublish(t, p, topic, c, captureReceive[*codec.Raw](t, p, topic, c))
	})
}

func TestCapturesPassARelayOfTheBaseClass(t *testing.T) {
	t.Run("relay_sliced", func(t *testing.T) { captureRelay[*kit.Shape](t, "relay_sliced", "kit.Shape") })
	t.Run("relay_tagged", func(t *testing.T) { captureRelay[*kit.Sensor](t, "relay_tagged", "kit.Sensor") })
}

func captureRelay[T ops.Data](t *testing.T, name, base string) {
	c := captureLoad(t, name)
	d := captureDomain(t, c)
	topic := captureTopic(t, d, c)
	topic.DataType = base
	p := captureJoin(t, d)
	captureRepublish(t, p, topic, c, captureReceive[T](t, p, topic, c))
}

func TestCaptureAtTheSizeLimit(t *testing.T) {
	c := captureLoad(t, "size_limit")
	d := captureDomain(t, c)
	topic := captureTopic(t, d, c)
	topic.SampleMaxSize = 200
	p := captureJoin(t, d)
	blob := captureReceive[*kit.Blob](t, p, topic, c)
	captureRepublish(t, p, topic, c, blob)

	blob.Body = append(blob.Body, 0)
	if err := capturePublisher[*kit.Blob](t, p, topic.Name, "").Write(t.Context(), blob); !errors.Is(err, ops.ErrTooLarge) {
		t.Errorf("one byte more gave %v", err)
	}
}

// captureFrame reads one tcp frame, header included.
func captureFrame(t *testing.T, r io.Reader) []byte {
	t.Helper()
	header := make([]byte, 22)
	_, err := io.ReadFull(r, header)
	captureMust(t, err)
	body := make([]byte, binary.LittleEndian.Uint32(header[18:]))
	_, err = io.ReadFull(r, body)
	captureMust(t, err)
	return append(header, body...)
}

// captureFrames sorts the frames of a tcp capture into data and the rest.
func captureFrames(t *testing.T, name string) (data, control [][]byte) {
	for r := bytes.NewReader(captureBytes(t, name)); r.Len() > 0; {
		if frame := captureFrame(t, r); bytes.HasPrefix(frame, []byte("opsprobe")) {
			control = append(control, frame)
		} else {
			data = append(data, frame)
		}
	}
	return data, control
}

// captureTCP joins a domain with the topic of c, and quick heartbeats.
func captureTCP(t *testing.T, c capture) (p *ops.Participant, topic, address string) {
	d := captureDomain(t, c)
	d.HeartbeatPeriod, d.HeartbeatTimeout = 10*time.Millisecond, opstest.Patience
	settings := captureTopic(t, d, c)
	return captureJoin(t, d), settings.Name, opstest.Address(settings.Port)
}

// captureTalk sends bytes on a connection that lasts as long as the test.
func captureTalk(t *testing.T, conn net.Conn, b []byte) {
	t.Helper()
	t.Cleanup(func() { conn.Close() })
	captureMust(t, conn.SetDeadline(time.Now().Add(opstest.Patience)))
	_, err := conn.Write(b)
	captureMust(t, err)
}

func TestCapturesReachATCPSubscriber(t *testing.T) {
	for _, name := range []string{"tcp_v1", "tcp_v2_server", "tcp_segments"} {
		t.Run(name, func(t *testing.T) {
			c := captureLoad(t, name)
			p, topic, address := captureTCP(t, c)
			server, err := net.Listen("tcp4", address)
			captureMust(t, err)
			defer server.Close()
			sub := captureSubscriber[codec.Object](t, p, topic, "")
			conn, err := server.Accept()
			captureMust(t, err)
			captureTalk(t, conn, c.bytes[0])
			for _, m := range c.Messages {
				captureExpect(t, sub, m)
			}

			_, answers := captureFrames(t, "tcp_v2_client")
			if name != "tcp_v2_server" {
				answers = answers[:1] // the probe, and no heartbeats
			}
			for _, want := range answers {
				captureSame(t, captureFrame(t, conn), want)
			}
		})
	}
}

func TestCapturesComeFromATCPPublisher(t *testing.T) {
	for v1, v2 := range map[string]string{"tcp_v1": "tcp_v2_server", "tcp_segments": "tcp_segments"} {
		t.Run(v1, func(t *testing.T) {
			c := captureLoad(t, v1)
			p, topic, address := captureTCP(t, c)
			pub := capturePublisher[codec.Object](t, p, topic, c.Messages[0].PublisherName)
			dial := func(greeting []byte) net.Conn {
				conn, err := net.Dial("tcp4", address)
				captureMust(t, err)
				captureTalk(t, conn, greeting)
				return conn
			}
			silent, probing := dial(nil), dial(captureBytes(t, "tcp_v2_client"))
			captureMust(t, pub.WaitForSubscribers(opstest.Context(t), 2))

			// These also show that the silent client has had time to get some.
			_, heartbeats := captureFrames(t, "tcp_v2_server")
			for _, want := range heartbeats {
				captureSame(t, captureFrame(t, probing), want)
			}
			for _, m := range c.Messages {
				captureMust(t, pub.Write(t.Context(), captureObject(t, m.Data)))
			}
			for data, _ := captureFrames(t, v2); len(data) > 0; {
				if frame := captureFrame(t, probing); !bytes.Equal(frame, heartbeats[0]) {
					captureSame(t, frame, data[0])
					data = data[1:]
				}
			}
			got := make([]byte, len(c.bytes[0]))
			_, err := io.ReadFull(silent, got)
			captureMust(t, err)
			captureSame(t, got, c.bytes[0])
		})
	}
}

// captureAcked joins a domain with the topic of the captured acknowledgements.
func captureAcked(t *testing.T, resendTime time.Duration) (*ops.Participant, *captureWire, capture) {
	c := captureLoad(t, "ack_2_data")
	d := captureDomain(t, c)
	topic := captureTopic(t, d, c)
	topic.UseAck, topic.ResendTime, topic.RegisterTime = true, resendTime, time.Minute
	return captureJoin(t, d), captureListener(t, topic.Address, topic.Port), c
}

// captureAck returns a captured acknowledgement, made to name another source.
func captureAck(t *testing.T, name string, source netip.AddrPort) []byte {
	encode := func(a netip.AddrPort) []byte {
		ip := a.Addr().As4()
		return binary.LittleEndian.AppendUint16([]byte{ip[3], ip[2], ip[1], ip[0]}, a.Port())
	}
	return captureSwap(t, captureBytes(t, name), encode(netip.MustParseAddrPort("127.0.0.1:57967")), encode(source))
}

func TestCapturedAcksComeFromASubscriber(t *testing.T) {
	p, wire, c := captureAcked(t, time.Second)
	sub := captureSubscriber[*kit.Shape](t, p, "AckedTopic", "worker")
	wire.expect(captureBytes(t, "ack_1_register"))
	wire.send(c.bytes...)
	captureExpect(t, sub, c.Messages[0])
	wire.expect(captureAck(t, "ack_3_ack", wire.source()))
	captureMust(t, sub.Close())
	// C++ leaves the last source in this message, where it means nothing.
	wire.expect(captureAck(t, "ack_4_unregister", netip.AddrPortFrom(netip.IPv4Unspecified(), 0)))
}

func TestCapturedAcksReachAPublisher(t *testing.T) {
	p, wire, c := captureAcked(t, 10*time.Millisecond)
	pub := capturePublisher[codec.Object](t, p, "AckedTopic", "boss")
	captureMust(t, pub.Write(t.Context(), captureObject(t, c.Messages[0].Data)))
	wire.expect(c.bytes...)

	wire.send(captureBytes(t, "ack_1_register"))
	wire.expect(c.bytes...) // a late joiner gets the last sample
	wire.send(captureAck(t, "ack_3_ack", pub.Addr()))
	confirmed := func(want int) func() bool {
		return func() bool {
			n, err := pub.Confirm(t.Context())
			return n == want && errors.Is(err, ops.ErrUnconfirmed) == (want == 0)
		}
	}
	captureUntil(t, "the sample is confirmed", confirmed(1))

	wire.send(captureBytes(t, "ack_4_unregister"))
	captureUntil(t, "nobody is waited for", func() bool {
		captureMust(t, pub.Write(t.Context(), &kit.Shape{}))
		return confirmed(0)()
	})
	if pub.Stats().Drops[ops.DropSubscriber] != 0 {
		t.Error("the subscriber was timed out, though it had unregistered")
	}
}

// captureCalls joins a domain with the topics of the captured request and reply.
func captureCalls(t *testing.T) (*ops.Participant, *captureWire) {
	request, reply := captureLoad(t, "request"), captureLoad(t, "reply")
	d := captureDomain(t, request)
	port := captureTopic(t, d, request).Port
	captureTopic(t, d, reply).Port = port
	return captureJoin(t, d), captureListener(t, d.Address, port)
}

func TestCapturedRequestIsServed(t *testing.T) {
	p, wire := captureCalls(t)
	server, err := ops.NewServer[*kit.SumRequest, *kit.SumReply](p, "SumRequestTopic", "SumReplyTopic", nil)
	captureMust(t, err)
	wire.send(captureBytes(t, "request"))
	var served sync.WaitGroup
	served.Go(func() { // until the test ends
		_ = server.Serve(t.Context(), func(_ context.Context, s ops.Sample[*kit.SumRequest]) (*kit.SumReply, error) {
			reply := &kit.SumReply{Reply: codec.Reply{Message: "ok"}}
			for _, term := range s.Data.Terms {
				reply.Sum += int64(term)
			}
			return reply, nil
		})
	})
	t.Cleanup(served.Wait)
	captureSame(t, captureUnstamped(t, wire.read(), "SumReplyTopic"), captureBytes(t, "reply"))
}

func TestCapturedReplyEndsACall(t *testing.T) {
	p, wire := captureCalls(t)
	client, err := ops.NewClient[*kit.SumRequest, *kit.SumReply](p, "SumRequestTopic", "SumReplyTopic", &ops.ClientOptions{Key: "client"})
	captureMust(t, err)
	requests := captureSubscriber[*kit.SumRequest](t, p, "SumRequestTopic", "")
	ctx, done := opstest.Context(t), make(chan error, 1)
	var reply *kit.SumReply
	go func() {
		var err error
		reply, err = client.Call(ctx, &kit.SumRequest{Terms: []int32{40, -1, 3}})
		done <- err
	}()

	// Our ids count from a random number, where those of OPS count from 1.
	sent, err := requests.Next(ctx)
	captureMust(t, err)
	withID := func(name string) []byte {
		return captureSwap(t, captureBytes(t, name), captureString("client1"), captureString(sent.Data.RequestID))
	}
	captureSame(t, captureUnstamped(t, wire.read(), "SumRequestTopic"), withID("request"))
	wire.send(captureBytes(t, "reply"), withID("reply"))
	captureMust(t, <-done)
	if reply.Sum != 42 || reply.Message != "ok" || reply.RequestID != sent.Data.RequestID {
		t.Errorf("got %+v", reply)
	}
}

// captureMeta returns a domain with metadata, and the topics that its captures name.
func captureMeta(t *testing.T, c capture) *config.Domain {
	d := captureDomain(t, c)
	d.MetadataPort, d.OptNonVirt = opstest.Port(t), c.Domain == "KitLean"
	d.AddTopic("UdpTopic", "kit.Shape", 0).Transport = config.UDP
	d.AddTopic("TcpTopic", "kit.Shape", 0).Transport = config.TCP
	d.AddTopic("GroupTopic", "kit.Shape", opstest.Port(t))
	d.AddTopic("AckedTopic", "kit.Shape", opstest.Port(t)).UseAck = true
	d.AddTopic("DrawingTopic", "kit.Drawing", opstest.Port(t))
	return d
}

func captureEachMetadata(t *testing.T, test func(*testing.T, capture, *config.Domain, *builtin.ParticipantInfoData)) {
	for _, name := range []string{"metadata", "metadata_lean"} {
		t.Run(name, func(t *testing.T) {
			c := captureLoad(t, name)
			test(t, c, captureMeta(t, c), captureObject(t, c.Messages[0].Data).(*builtin.ParticipantInfoData))
		})
	}
}

const captureMetadataTopic = "ops.bit.ParticipantInfoTopic"

func TestCapturedMetadataMakesAPeer(t *testing.T) {
	endpoints := func(entries []builtin.TopicInfoData) (list []ops.Endpoint) {
		for _, e := range entries {
			if e.Name != captureMetadataTopic {
				list = append(list, ops.Endpoint{Topic: e.Name, DataType: e.Type, Transport: e.Transport, Address: e.Address, Port: int(e.Port)})
			}
		}
		return list
	}
	captureEachMetadata(t, func(t *testing.T, c capture, d *config.Domain, info *builtin.ParticipantInfoData) {
		p, wire := captureJoin(t, d), captureSender(t, d.Address, d.MetadataPort)
		wire.send(c.bytes...)
		captureUntil(t, "there is a peer", func() bool { return len(p.Peers()) > 0 })
		want := []ops.Peer{{
			Name: info.Name, ID: info.ID, Language: "C++", Addr: wire.source(),
			Publishes: endpoints(info.PublishTopics), Subscribes: endpoints(info.SubscribeTopics),
		}}
		if got := p.Peers(); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	})
}

func TestCapturedMetadataConnectsTopics(t *testing.T) {
	c := captureLoad(t, "metadata")
	d, udpPort, tcpPort := captureMeta(t, c), opstest.Port(t), opstest.Port(t)
	udp := captureListener(t, opstest.Loopback, udpPort)
	tcp, err := net.Listen("tcp4", opstest.Address(tcpPort))
	captureMust(t, err)
	defer tcp.Close()

	p := captureJoin(t, d)
	pub := capturePublisher[*kit.Shape](t, p, "UdpTopic", "")
	sub := captureSubscriber[*kit.Shape](t, p, "TcpTopic", "")
	announcement := captureSwap(t, c.bytes[0], captureInt(43845), captureInt(udpPort))
	captureSender(t, d.Address, d.MetadataPort).send(captureSwap(t, announcement, captureInt(37331), captureInt(tcpPort)))

	captureMust(t, pub.WaitForSubscribers(opstest.Context(t), 1))
	captureMust(t, pub.Write(t.Context(), &kit.Shape{Label: "direct"}))
	udp.expect(captureSwap(t, captureBytes(t, "udp_direct"), captureString("DirectTopic"), captureString("UdpTopic")))
	captureUntil(t, "tcp is connected", func() bool { return sub.Stats().Connections == 1 })
}

func TestCapturedMetadataIsAnnounced(t *testing.T) {
	captureEachMetadata(t, func(t *testing.T, _ capture, d *config.Domain, want *builtin.ParticipantInfoData) {
		wire, p := captureListener(t, d.Address, d.MetadataPort), opstest.Join(t, d, &ops.Options{ID: want.ID})
		captureBecome(t, p, d, want)
		got, count := new(builtin.ParticipantInfoData), len(want.PublishTopics)+len(want.SubscribeTopics)
		var body []byte
		for len(got.PublishTopics)+len(got.SubscribeTopics) < count {
			header := codec.Header{TypeString: "ops.ParticipantInfoData "}
			_, body, _ = bytes.Cut(wire.read(), captureString(header.TypeString))
			dec := codec.NewDecoder(codec.DecoderOptions{Type: got.OPSType()})
			captureMust(t, errors.Join(dec.SetHeader(header), dec.DecodeInto(body, got)))
		}

		// What is left to differ is who we are, our marks, and the order of entries.
		want.Name, want.LanguageImplementation = got.Name, "Go"
		for _, lists := range [][2][]builtin.TopicInfoData{{got.PublishTopics, want.PublishTopics}, {got.SubscribeTopics, want.SubscribeTopics}} {
			position := func(e builtin.TopicInfoData) int {
				return slices.IndexFunc(lists[0], func(ours builtin.TopicInfoData) bool { return ours.Name == e.Name })
			}
			slices.SortFunc(lists[1], func(a, b builtin.TopicInfoData) int { return position(a) - position(b) })
			for i := range min(len(lists[0]), len(lists[1])) {
				lists[1][i].Keys = lists[0][i].Keys
			}
		}
		wantBody, _, err := codec.NewEncoder(codec.EncoderOptions{}).Append(nil, want)
		captureMust(t, err)
		captureSame(t, body, wantBody)
	})
}

// captureBecome gives p the endpoints in info, and info the addresses of p.
func captureBecome(t *testing.T, p *ops.Participant, d *config.Domain, info *builtin.ParticipantInfoData) {
	locate := func(e *builtin.TopicInfoData) {
		e.Address, e.Port = d.Address, int32(d.MetadataPort)
		if topic, err := d.Topic(strings.TrimSuffix(e.Name, "#ack")); err == nil {
			e.Port = int32(topic.Port)
		}
	}
	for i := range info.SubscribeTopics {
		e := &info.SubscribeTopics[i]
		locate(e)
		if sub := captureSubscriber[*codec.Raw](t, p, e.Name, ""); e.Transport == "udp" {
			info.McUDPPort = int32(sub.Addr().Port())
		}
	}
	for i := range info.PublishTopics {
		e := &info.PublishTopics[i]
		if locate(e); !strings.HasPrefix(e.Type, "kit.") {
			continue // the participant makes these itself
		}
		if pub := capturePublisher[*codec.Raw](t, p, e.Name, ""); e.Transport == "tcp" {
			e.Address, e.Port = opstest.Loopback, int32(pub.Addr().Port())
		}
	}
}

func TestCapturedDebugRequestsAreAnswered(t *testing.T) {
	d := captureMeta(t, captureLoad(t, "debug_1_list"))
	d.DebugPort = opstest.Port(t)
	p, wire := opstest.Join(t, d, &ops.Options{DebugKey: "app1"}), captureListener(t, d.Address, d.DebugPort)
	capturePublisher[*kit.Shape](t, p, "GroupTopic", "")
	sub := captureSubscriber[kit.AnyShape](t, p, "GroupTopic", "")

	wire.send(captureBytes(t, "debug_1_list"))
	wire.expect(captureBytes(t, "debug_2_listed"))
	send := captureLoad(t, "debug_3_send")
	wire.send(send.bytes...)
	wire.expect(captureBytes(t, "debug_4_status"))
	captureExpect(t, sub, captureMessage{Data: send.Messages[0].Data["Objs"].([]any)[0].(map[string]any)})
}
