package packet

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
)

func unhex(t testing.TB, text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

var wellFormed = []struct {
	version Version
	hex     string
	want    Packet
}{
	{V311, "10 18 0004 4d515454 04 ee 003c 0001 63 0001 77 0001 21 0001 75 0000", Packet{Type: Connect, Login: &Login{
		Version: V311, ClientID: "c", User: "u", Password: []byte{}, CleanStart: true, KeepAlive: 60,
		Will: &Packet{Type: Publish, Topic: "w", Payload: []byte("!"), QoS: 1, Retain: true}}}},
	{V311, "20 02 00 05", Packet{Type: Connack, Reason: NotAuthorized}},
	{V5, "20 06 01 00 03 21 0005", Packet{Type: Connack, Present: true, Props: Properties{{ID: ReceiveMaximum, Number: 5}}}},
	{V5, "3d 11 0001 61 0007 0a 26 0001 6b 0001 76 0b 8001 78", Packet{Type: Publish, Topic: "a", ID: 7, QoS: 2, Dup: true, Retain: true,
		Payload: []byte("x"), Props: Properties{{ID: UserProperty, Name: "k", Text: "v"}, {ID: SubscriptionID, Number: 128}}}},
	{V311, "30 cb01 0001 61" + strings.Repeat("78", 200), Packet{Type: Publish, Topic: "a", Payload: []byte(strings.Repeat("x", 200))}},
	{V5, "62 04 0001 92 00", Packet{Type: Pubrel, ID: 1, Reason: UnknownID}},
	{V5, "82 07 0001 00 0001 23 2d", Packet{Type: Subscribe, ID: 1, Filters: []Filter{{"#", 1 | NoLocal | RetainAsPublished | RetainedNever}}}},
	{V311, "90 04 0001 02 80", Packet{Type: Suback, ID: 1, Reasons: []Reason{2, Unspecified}}},
	{V5, "e0 00", Packet{Type: Disconnect}},
}

func TestPacketsHaveTheSpecifiedBytes(t *testing.T) {
	for _, c := range wellFormed {
		wire := unhex(t, c.hex)
		var got Packet
		if err := got.Parse(wire, c.version); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s reads as %+v, %v", c.hex, got, err)
		}
		if got := c.want.Append(nil, c.version); string(got) != string(wire) {
			t.Errorf("%s is written as %x", c.hex, got)
		}
		for n := range wire {
			if frame, err := Split(wire[:n], MaxSize); frame != nil || err != nil {
				t.Errorf("%d bytes of %s split as %x, %v", n, c.hex, frame, err)
			}
		}
	}
}

func TestBadPacketsGetTheirReason(t *testing.T) {
	for text, want := range map[string]Reason{
		"00 00":                              Malformed,
		"c1 00":                              Malformed,
		"c0 01 00":                           Malformed,
		"30 ffffffff7f":                      Malformed,
		"30 ff7f":                            TooLarge,
		"36 06 0001 61 0001 00":              Malformed,
		"32 06 0001 61 0000 00":              ProtocolError,
		"30 04 0001 ff 00":                   Malformed,
		"30 04 0001 00 00":                   Malformed,
		"30 04 0009 61 00":                   Malformed,
		"30 08 0001 61 04 0101 0101":         ProtocolError,
		"30 07 0001 61 03 21 0001":           Malformed,
		"82 03 0001 00":                      ProtocolError,
		"82 07 0001 00 0001 61 c0":           Malformed,
		"10 0c 0004 4d515454 06 02 00000000": UnsupportedVersion,
		"10 0c 0004 4d515454 04 03 00000000": Malformed,
	} {
		frame, err := Split(unhex(t, text), 1000)
		if err == nil {
			err = new(Packet).Parse(frame, V5)
		}
		if err == nil || err.Reason != want {
			t.Errorf("%s gives %v, not %v", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range wellFormed {
		f.Add(unhex(f, c.hex), c.version == V5)
	}
	f.Fuzz(func(t *testing.T, stream []byte, five bool) {
		version := map[bool]Version{false: V311, true: V5}[five]
		var first, second Packet
		if frame, _ := Split(stream, MaxSize); frame == nil || first.Parse(frame, version) != nil {
			return
		}
		wire := first.Append(nil, version)
		if err := second.Parse(wire, version); err != nil || string(second.Append(nil, version)) != string(wire) {
			t.Fatalf("%+v is written as %x, which reads as %+v, %v", first, wire, second, err)
		}
	})
}
