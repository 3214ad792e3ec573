package link_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/examples/weather"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/link"
)

func Example() {
	a, b := net.Pipe()
	here, there := link.New(a, nil), link.New(b, nil)
	defer here.Close()
	go func() { _ = there.Send(&foopackage.FooData{Text: "hi"}) }()

	var data foopackage.FooData
	_, err := here.Receive(&data)
	fmt.Println(data.Text, err)
	// Output: hi <nil>
}

// tape is a connection that reads back what was written to it.
type tape struct {
	net.Conn
	bytes.Buffer
}

func (t *tape) Read(p []byte) (int, error)     { return t.Buffer.Read(p) }
func (t *tape) Write(p []byte) (int, error)    { return t.Buffer.Write(p) }
func (*tape) SetReadDeadline(time.Time) error  { return nil }
func (*tape) SetWriteDeadline(time.Time) error { return nil }

func frames(t testing.TB, messages ...codec.Object) []byte {
	var out tape
	conn := link.New(&out, nil)
	for _, message := range messages {
		if err := conn.Send(message); err != nil {
			t.Fatal(err)
		}
	}
	return out.Bytes()
}

func reading(data []byte) *link.Conn {
	return link.New(&tape{Buffer: *bytes.NewBuffer(data)}, &link.Options{MaxSize: 100})
}

func TestEachMessageFindsItsObject(t *testing.T) {
	conn := reading(frames(t, &weather.Question{Request: codec.Request{RequestID: "7"}}, &foopackage.FooData{Count: 3}))
	var data foopackage.FooData
	var request weather.Question
	for _, want := range []codec.Object{&request, &data} {
		if got, err := conn.Receive(&data, &request); got != want {
			t.Fatalf("got %T, %v; want %T", got, err, want)
		}
	}
	if _, err := conn.Receive(&data); request.RequestID != "7" || data.Count != 3 || !errors.Is(err, io.EOF) {
		t.Errorf("got %+v, %+v, and then %v", request, data, err)
	}
}

func TestBadInput(t *testing.T) {
	good, large := frames(t, &foopackage.FooData{}), &foopackage.FooData{Text: strings.Repeat("x", 100)}
	for name, c := range map[string]struct {
		data []byte
		want error
	}{
		"another protocol": {[]byte("GET / HTTP/1.1\r\n"), link.ErrProtocol},
		"another class":    {frames(t, &weather.Question{}), link.ErrProtocol},
		"too large":        {frames(t, large)[:12], link.ErrProtocol},
		"only a header":    {good[:12], io.ErrUnexpectedEOF},
		"cut short":        {good[:len(good)-1], io.ErrUnexpectedEOF},
	} {
		if _, err := reading(c.data).Receive(&foopackage.FooData{}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	if reading(nil).Send(large) == nil {
		t.Error("a message over the limit was sent")
	}
}

func TestASenderWaitsForItsReceiver(t *testing.T) {
	a, b := net.Pipe()
	defer b.Close()
	err := link.New(a, &link.Options{Timeout: time.Millisecond}).Send(&foopackage.FooData{})
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error(err)
	}
}

func FuzzReceive(f *testing.F) {
	f.Add(frames(f, &foopackage.FooData{Text: "seed"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := reading(data).Receive(&foopackage.FooData{}); (got == nil) == (err == nil) {
			t.Errorf("got %v and %v", got, err)
		}
	})
}
