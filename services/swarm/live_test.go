package swarm

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

func TestAStreamFromFFmpegReachesEightNodesAndAPlayer(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("ffprobe"); err != nil {
		t.Skip("needs ffmpeg")
	}
	s := newScene(t)
	s.ready("tracker")
	origin := s.ready("serve", "--listen", "0")
	source := s.ready("source", "key", "--origin", origin.addr())
	var nodes []*process
	for range 7 {
		nodes = append(nodes, s.ready("get", source.id(), "--seed"))
	}
	var made output
	ffmpeg := exec.CommandContext(t.Context(), "ffmpeg", strings.Fields("-v error -re -f lavfi -i testsrc=size=320x240:rate=25 -c:v mpeg2video -g 5 -f mpegts -")...)
	ffmpeg.Stdout = io.MultiWriter(&made, source.stdin)
	quit, err := ffmpeg.StdinPipe()
	must(t, err)
	must(t, ffmpeg.Start())
	s.eventually("the stream", func() bool { return len(nodes[0].stdout.String()) > 100_000 })

	late := s.ready("get", source.id(), "-o", "-", "--http", "0")
	args := strings.Fields("-v error -analyzeduration 500000 -read_intervals %+#10 -count_frames -show_entries stream=codec_name,width,nb_read_frames -of csv")
	probed, err := exec.CommandContext(opstest.Context(t), "ffprobe", append(args, late.says(`at (http\S+)`))...).Output()
	if t.Logf("ffprobe: %s", probed); err != nil || !bytes.Contains(probed, []byte("mpeg2video,320")) {
		t.Errorf("ffprobe: %v", err)
	}
	_, err = io.WriteString(quit, "q")
	must(t, errors.Join(err, ffmpeg.Wait(), source.stdin.Close(), source.wait()))
	for i, n := range append(nodes, late) {
		n.says("complete in")
		if must(t, n.stop()); n.stdout.String() != made.String() {
			t.Errorf("node %d got %d bytes that are not the %d made", i, len(n.stdout.String()), len(made.String()))
		}
	}
	t.Logf("the origin sent %.2f copies", origin.sent()/float64(len(made.String())))
}

func (p *process) feed(text string) {
	_, err := io.WriteString(p.stdin, text)
	must(p.t, err)
}

func (p *process) prints(want string) {
	p.t.Helper()
	p.eventually(want, func() bool { return p.stdout.String() == want })
}

func TestALiveChannelOutlivesItsOriginAndItsSource(t *testing.T) {
	t.Parallel()
	s, address := newScene(t), opstest.Address(opstest.Port(t))
	s.ready("tracker")
	origin := s.ready("serve", "--listen", address)
	source := s.ready("source", "key", "--origin", address)
	get, recorder := s.ready("get", source.id()), s.ready("get", source.id(), "-o", "recording")
	source.feed("one ")
	get.prints("one ")

	origin.kill()
	source.feed("two ")
	s.ready("serve", "--listen", address)
	source.feed("three ")
	get.prints("one two three ")

	source.kill()
	source = s.ready("source", "key", "--origin", address)
	source.feed("again")
	must(t, errors.Join(source.stdin.Close(), source.wait()))
	get.prints("one two three again")
	get.fails("opsswarm: the stream has a gap")
	recorder.fails("the stream has a gap")

	must(t, s.start("get", source.id(), "-o", "second", "--since", "1h").wait())
	s.has("second", []byte("again"))
}

func TestAnInterruptedRecordingIsKeptAndIsAFailure(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.ready("tracker")
	source := s.ready("source", "key", "--origin", s.ready("serve", "--listen", "0").addr())
	recorder := s.ready("get", source.id(), "-o", "talk")
	source.feed("so far")
	part := "talk." + strings.TrimPrefix(source.id(), "live:")[:12] + ".part"
	s.eventually("the recording", func() bool {
		recorded, _ := os.ReadFile(s.path(part))
		return string(recorded) == "so far"
	})
	_ = recorder.stop()
	recorder.fails("stopped before the file was complete")
	s.has(part, []byte("so far"))
}

func TestWhatAnOriginAnswers(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	address := s.ready("serve", "--listen", "0").addr()
	source := s.ready("source", "key", "--origin", address)
	s.start("source", "key", "--origin", address).fails("another source is feeding")
	source.feed("all")
	must(t, errors.Join(source.stdin.Close(), source.wait()))

	dial := func() *exchange.Conn {
		conn, err := exchange.Dial(opstest.Context(t), address)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	answer := func(conn *exchange.Conn, sent error) (u swarmmsg.Update) {
		_, err := conn.Receive(&u)
		must(t, errors.Join(sent, err))
		return u
	}
	for _, channel := range []string{"../catalogue.db", strings.Repeat("0", 64), content.NewKey().ID().String()} {
		conn := dial()
		if u := answer(conn, conn.Send(&swarmmsg.Hello{Channel: channel, Port: 1})); u.State != swarmmsg.UpdateStateUnknown {
			t.Errorf("%s: %+v", channel, u)
		}
	}
	conn := dial()
	u := answer(conn, conn.Send(&swarmmsg.Hello{Channel: source.id(), Port: 1}))
	for u.State == swarmmsg.UpdateStateOpen {
		u = answer(conn, nil)
	}
	if u.State != swarmmsg.UpdateStateEnded || len(u.Add) != 2 || u.Add[1] != u.End {
		t.Errorf("a channel that has ended: %+v", u)
	}

	stranger := content.NewKey()
	register := func(channel string) (*exchange.Conn, swarmmsg.Update) {
		conn := dial()
		return conn, answer(conn, conn.Send(&swarmmsg.SourceRegister{Channel: channel, Signature: [64]byte(stranger.Claim(conn.Greeting.Nonce[:]))}))
	}
	if _, u := register(source.id()); !strings.Contains(u.Reason, "only the owner") {
		t.Errorf("a source with another key: %+v", u)
	}
	conn, _ = register(stranger.ID().String())
	if u := answer(conn, conn.Send(&swarmmsg.SourceBlock{})); !strings.Contains(u.Reason, "bad block") {
		t.Errorf("a block with no signature: %+v", u)
	}
}

func TestACacheDoesNotPassOffAnEarlierBroadcast(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.ready("tracker")
	cache, address := s.ready("cache"), s.ready("serve", "--listen", "0").addr()
	for _, text := range []string{"yesterday", "today"} {
		source := s.ready("source", "key", "--origin", address)
		source.feed(text)
		must(t, errors.Join(source.stdin.Close(), source.wait()))
		get := s.start("get", source.id(), "--since", "1h")
		if must(t, get.wait()); get.stdout.String() != text {
			t.Errorf("got %q, want %q", &get.stdout, text)
		}
	}
	if cache.sent() == 0 {
		t.Error("the cache had no part")
	}
}

func TestANewNodeIsNotGivenABroadcastThatIsOver(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.ready("tracker")
	stale := s.ready("serve", "--listen", "0", "--data", "stale")
	source := s.ready("source", "key", "--origin", stale.addr())
	source.feed("yesterday")
	must(t, errors.Join(source.stdin.Close(), source.wait()))
	get := s.ready("get", source.id())
	get.says("waiting for the next broadcast")

	source = s.ready("source", "key", "--origin", s.ready("serve", "--listen", "0").addr())
	source.feed("today")
	if must(t, errors.Join(source.stdin.Close(), source.wait(), get.wait())); get.stdout.String() != "today" {
		t.Errorf("got %q", &get.stdout)
	}
}
