package transport

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func capture(t testing.TB, name string) []byte {
	t.Helper()
	b, err := os.ReadFile(filepath.Join("..", "testdata", "captures", name+".bin"))
	check(t, err)
	return b
}

func TestCapturedFrames(t *testing.T) {
	for name, want := range map[string]struct {
		before         string
		data, controls int
	}{
		"tcp_v1":        {"", 2, 0},
		"tcp_segments":  {"", 2, 0},
		"tcp_v2_server": {heartbeatFrame, 2, 3},
		"tcp_v2_client": {probeFrame, 0, 5},
	} {
		b := batch{data: capture(t, name)}
		rest, controls, err := b.splitFrames(anyPort)
		if err != nil || len(rest) > 0 || len(b.packets) != want.data || controls != want.controls {
			t.Fatalf("%s: %d data frames, %d others, %d bytes left, error %v", name, len(b.packets), controls, len(rest), err)
		}
		again := []byte(want.before)
		for _, p := range b.packets {
			again = appendFrame(again, p.Data)
		}
		for i := 1; i < controls; i++ {
			again = append(again, heartbeatFrame...)
		}
		if !bytes.Equal(again, b.data) {
			t.Errorf("%s: our frames differ from the capture", name)
		}
	}
}

// FuzzFrames checks that where a stream is cut makes no difference, and that
// only what it holds is delivered.
func FuzzFrames(f *testing.F) {
	for _, name := range []string{"tcp_v1", "tcp_v2_server", "tcp_v2_client"} {
		f.Add(capture(f, name), uint16(30))
	}
	f.Add([]byte(dataTag+"\xff\xff\xff\xff"), uint16(3))
	f.Fuzz(func(t *testing.T, stream []byte, cut uint16) {
		whole := batch{data: stream}
		rest, controls, err := whole.splitFrames(anyPort)
		if err == nil && len(rest) >= headerSize+maxFrameData {
			t.Fatalf("waits for more with %d bytes in hand", len(rest))
		}
		pieces := batch{data: stream[:min(int(cut), len(stream))]}
		kept, first, _ := pieces.splitFrames(anyPort)
		pieces.data = stream[len(pieces.data)-len(kept):]
		_, second, errInPieces := pieces.splitFrames(anyPort)
		if len(pieces.packets) != len(whole.packets) || first+second != controls || (err == nil) != (errInPieces == nil) {
			t.Fatal("the cut changed the result")
		}
		for i, p := range whole.packets {
			if checkFrames([]Packet{p}) != nil || !bytes.Equal(p.Data, pieces.packets[i].Data) || !bytes.Contains(stream, appendFrame(nil, p.Data)) {
				t.Fatalf("packet %d is not a frame of the stream", i)
			}
		}
	})
}
