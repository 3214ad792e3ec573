package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/transport"
)

const captureDir = "../../testdata/captures"

// A capture is what stock OPS sent, and the values that it was given.
type capture struct {
	Transport  string
	OptNonVirt bool
	Files      []string
	Messages   []json.RawMessage

	wire    [][]byte
	topic   string
	address netip.AddrPort
	config  string
}

func loadCapture(t *testing.T, path string) *capture {
	text, err := os.ReadFile(path)
	must(t, err)
	c := new(capture)
	must(t, json.Unmarshal(text, c))
	for _, name := range c.Files {
		data, err := os.ReadFile(filepath.Join(captureDir, name))
		must(t, err)
		c.wire = append(c.wire, data)
	}
	return c
}

// configure makes a domain that has the capture's topic.
func (c *capture) configure(t *testing.T) {
	var first struct{ TopicName string }
	must(t, json.Unmarshal(c.Messages[0], &first))
	group, port := randomGroup(), opstest.Port(t)
	host, name, dataType := group, first.TopicName, c.baseClass()
	if c.Transport != "multicast" {
		host = "127.0.0.1"
	}
	c.topic, c.address = name, netip.AddrPortFrom(netip.MustParseAddr(host), uint16(port))
	settings, extra := "metaDataMcPort=0", "sampleMaxSize=200000"
	switch {
	case name == "ops.bit.ParticipantInfoTopic":
		settings, name = fmt.Sprint("metaDataMcPort=", port), "Other"
	case name == "ops.DebugTopic":
		settings, name = fmt.Sprint("metaDataMcPort=0 debugMcPort=", port), "Other"
	case strings.HasSuffix(name, "#ack"):
		name, extra = strings.TrimSuffix(name, "#ack"), "useAck=true"
	}
	c.config = configFlag(t,
		fmt.Sprintf("domainAddress=%s localInterface=127.0.0.1 optNonVirt=%t %s", group, c.OptNonVirt, settings),
		fmt.Sprintf("name=%s dataType=%s transport=%s address=%s port=%d %s", name, dataType, c.Transport, host, port, extra))
}

func TestCaptures(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(captureDir, "*.json"))
	if must(t, err); len(paths) == 0 {
		t.Fatal("there are no captures")
	}
	for _, path := range paths {
		c := loadCapture(t, path)
		if len(c.Messages) == 0 {
			continue // what a tcp client sends
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			c.configure(t)
			printed := c.echo(t)
			for i, line := range printed {
				if difference := differ(decode(t, line), decode(t, c.Messages[i])); difference != "" {
					t.Errorf("message %d%s\n%.500s", i, difference, line)
				}
			}
			c.publish(t, printed)
			c.publish(t, c.Messages)
		})
	}
}

// echo puts the capture on the wire, and returns what echo prints of it.
func (c *capture) echo(t *testing.T) (lines []json.RawMessage) {
	cmd := opsctl(t, "echo", c.topic, c.config, kitIDL, "--json", "--timeout=60s")
	out, err := cmd.StdoutPipe()
	must(t, err)
	wait := start(t, cmd)
	c.replay(t)
	for dec := json.NewDecoder(out); len(lines) < len(c.Messages); {
		var line json.RawMessage
		if err := dec.Decode(&line); err != nil {
			t.Fatal(wait())
		}
		if !bytes.Contains(line, []byte(`"id":"opsctl echo"`)) { // its own metadata
			lines = append(lines, line)
		}
	}
	must(t, cmd.Process.Kill())
	_, _ = wait()
	return lines
}

func (c *capture) replay(t *testing.T) {
	if c.Transport == "tcp" {
		listener, err := net.Listen("tcp4", c.address.String())
		must(t, err)
		conn, err := listener.Accept()
		must(t, cmp.Or(err, listener.Close()))
		t.Cleanup(func() { _ = conn.Close() })
		_, err = conn.Write(c.wire[0])
		must(t, err)
		return
	}
	network := transport.NewNetwork(transport.NetworkOptions{})
	defer network.Close()
	conn, err := network.OpenUDP(netip.AddrPort{}, []netip.AddrPort{c.address}, transport.Options{LocalInterface: "127.0.0.1"})
	must(t, err)
	for _, datagram := range c.wire {
		must(t, conn.Send([]transport.Packet{{Data: datagram}}))
	}
}

// publish gives the lines to pub, and compares what it sends with the capture.
func (c *capture) publish(t *testing.T, lines []json.RawMessage) {
	next := c.listen(t)
	cmd := opsctl(t, "pub", c.topic, c.config, kitIDL)
	if c.Transport == "tcp" {
		cmd.Args = append(cmd.Args, "--wait=1")
	}
	var input bytes.Buffer
	for _, line := range lines {
		input.Write(line)
		input.WriteByte('\n')
	}
	cmd.Stdin = &input
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	for i, want := range c.objects() {
		if got := next(i == len(lines)-1); !bytes.Equal(got, want) {
			t.Errorf("message %d:\n got %.300q\nwant %.300q", i, got, want)
		}
	}
}

// listen returns a function that gives the type string and body of each sample in turn.
func (c *capture) listen(t *testing.T) (next func(last bool) []byte) {
	p, err := ops.Join(configFlag(t, "domainAddress=239.0.0.1 localInterface=127.0.0.1 metaDataMcPort=0",
		fmt.Sprintf("name=%s dataType=%s transport=%s address=%s port=%d sampleMaxSize=200000",
			c.topic, c.baseClass(), c.Transport, c.address.Addr(), c.address.Port()))[len("--config="):], "", nil)
	must(t, err)
	t.Cleanup(func() { _ = p.Close() })
	sub, err := ops.NewSubscriber[*codec.Raw](p, c.topic, nil)
	must(t, err)
	sub.SetFilter(func(raw *codec.Raw) bool { return !bytes.Contains(raw.Data, []byte("opsctl pub")) }) // its own metadata
	return func(last bool) []byte {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		s, err := sub.Next(ctx)
		if must(t, err); last {
			must(t, p.Close())
		}
		return append(codec.AppendString(nil, s.Data.TypeString), s.Data.Data...)
	}
}

func (c *capture) baseClass() string {
	typeString, _ := cutString(c.objects()[0])
	names := strings.Fields(string(typeString))
	return names[len(names)-1]
}

func cutString(b []byte) (text, rest []byte) {
	end := 4 + binary.LittleEndian.Uint32(b)
	return b[4:end], b[end:]
}

// objects returns the type string and body of each of the capture's messages.
func (c *capture) objects() (objects [][]byte) {
	const tcpHeader, segmentHeader = 22, 14
	segments := c.wire
	if c.Transport == "tcp" {
		segments = nil
		for stream := c.wire[0]; len(stream) > 0; {
			var segment []byte
			if segment, stream = cutString(stream[tcpHeader-4:]); len(segment) > segmentHeader {
				segments = append(segments, segment)
			}
		}
	}
	for _, segment := range segments {
		body := segment[segmentHeader:]
		if binary.LittleEndian.Uint32(segment[10:]) > 0 {
			objects[len(objects)-1] = append(objects[len(objects)-1], body...)
			continue
		}
		_, body = cutString(body) // the envelope's type string
		_, body = cutString(body) // its key
		body = body[10:]          // message type, priority and publication id
		for range 4 {             // publisher, topic, topLevelKey and address
			_, body = cutString(body)
		}
		objects = append(objects, bytes.Clone(body))
	}
	return objects
}

func decode(t *testing.T, text []byte) (value any) {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	must(t, dec.Decode(&value))
	return value
}

// differ returns the path of a difference between two JSON values, or "".
func differ(got, want any) string {
	switch want := want.(type) {
	case map[string]any:
		if pattern, ok := want["$pattern"].(map[string]any); ok {
			return differ(got, expand(pattern))
		}
		if got, ok := got.(map[string]any); ok && len(got) == len(want) {
			for name := range want {
				if d := differ(got[name], want[name]); d != "" {
					return "." + name + d
				}
			}
			return ""
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				if d := differ(got[i], want[i]); d != "" {
					return fmt.Sprintf("[%d]%s", i, d)
				}
			}
			return ""
		}
	case json.Number:
		if got, ok := got.(json.Number); ok && sameNumber(got, want) {
			return ""
		}
	default:
		if got == want {
			return ""
		}
	}
	return fmt.Sprintf(": got %.100v, want %.100v", got, want)
}

// sameNumber allows for a float that the capture gives with the digits of a double.
func sameNumber(got, want json.Number) bool {
	if !strings.ContainsAny(string(want), ".e") {
		return got == want
	}
	wanted, _ := want.Float64()
	double, _ := got.Float64()
	single, _ := strconv.ParseFloat(string(got), 32)
	return double == wanted || single == wanted
}

func expand(pattern map[string]any) (elements []any) {
	term := func(name string) int64 {
		n, _ := pattern[name].(json.Number).Int64()
		return n
	}
	for i := range term("length") {
		elements = append(elements, json.Number(fmt.Sprint((i*term("mul")+term("add"))%251)))
	}
	return elements
}
