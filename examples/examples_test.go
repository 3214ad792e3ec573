package examples_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/internal/demo"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

var outputs = map[string]string{
	"acks":       "18 °C: topic Acked: not confirmed: nobody has the last sample\nthe logger joined, and got 18 °C\n19 °C was confirmed by 1\n",
	"debug":      "injected: -40 °C\n",
	"discovery":  "peer joined\ndisplay (Go) subscribes to Readings\npeer left\n",
	"encryption": "for holders of the key: 21.5 °C\n",
	"evolution":  "14 °C, 80% humidity\n14 °C\n14 °C, 80% humidity, 12 knots\n",
	"hello":      "harbour: 21.5 °C\n",
	"policies": "refused: topic Readings: weather.Reading.celsius: invalid value: 451 is outside the range -90 .. 60\n" +
		"frost at the summit: -7 °C\ndeadline missed\nlatest at the harbour: 4 °C\nlatest at the summit: -7 °C\n",
	"relay":        "relaying 27 bytes of \"0 weather.WindReading weather.Reading \"\narrived: 12 knots\n",
	"reliable":     "18 °C, history: true\nconfirmed by 1 subscriber, which has 10000 samples to read\n",
	"requestreply": "harbour: fog, clearing by noon\nmoon: request rejected: \"no such station\"\n",
	"transports": "Readings: 21.5 °C\nFixedUDP: 21.5 °C\nAnyUDP: 21.5 °C\n" +
		"FixedTCP: 21.5 °C\nAnyTCP: 21.5 °C\nInProcess: 21.5 °C\n",
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// copyConfig copies a configuration file into dir, with ports of the test's own.
func copyConfig(t *testing.T, from, dir string) (path string) {
	text, err := os.ReadFile(from)
	must(t, err)
	if !bytes.Contains(text, []byte("<metaDataMcPort>")) {
		text = bytes.Replace(text, []byte("<topics>"), []byte("<metaDataMcPort>9494</metaDataMcPort><topics>"), 1)
	}
	ports := map[string]int{}
	text = regexp.MustCompile(`[pP]ort>\d+<`).ReplaceAllFunc(text, func(old []byte) []byte {
		tag, number, _ := strings.Cut(string(old), ">")
		if ports[number] == 0 {
			ports[number] = opstest.Port(t)
		}
		return []byte(tag + ">" + strconv.Itoa(ports[number]) + "<")
	})
	path = filepath.Join(dir, "ops_config.xml")
	must(t, os.MkdirAll(dir, 0o755))
	must(t, os.WriteFile(path, text, 0o644))
	return path
}

func TestPrograms(t *testing.T) {
	bin := t.TempDir()
	programs, err := filepath.Glob("*/main.go")
	must(t, err)
	for i, path := range programs {
		programs[i] = "./" + filepath.Dir(path)
	}
	if out, err := exec.Command("go", append([]string{"build", "-o", bin}, programs...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if len(programs) != len(outputs) {
		t.Errorf("there are %d programs, and %d outputs", len(programs), len(outputs))
	}
	for name, want := range outputs {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(opstest.Context(t), filepath.Join(bin, name))
			cmd.Dir, cmd.Stderr = t.TempDir(), t.Output()
			copyConfig(t, "ops_config.xml", filepath.Join(cmd.Dir, "examples"))
			if got, err := cmd.Output(); err != nil || string(got) != want {
				t.Errorf("got error %v and\n%swant\n%s", err, got, want)
			}
		})
	}
}

// python returns an interpreter that has the msgpack package.
func python(t *testing.T) string {
	for _, name := range []string{"python3", "/usr/bin/python3"} {
		if exec.Command(name, "-c", "import msgpack").Run() == nil {
			return name
		}
	}
	t.Skip("needs python3 with the msgpack package")
	return ""
}

func TestPythonReadsMessagePack(t *testing.T) {
	path := copyConfig(t, "../ops_config.xml", t.TempDir())
	file, err := config.Load(path)
	must(t, err)
	topic, err := file.Domains[0].Topic("FooPacked")
	must(t, err)

	ctx := opstest.Context(t)
	reader := exec.CommandContext(ctx, python(t), "python/read_packed.py", "--port", strconv.Itoa(topic.Port), "--count", "3")
	var out bytes.Buffer
	reader.Stdout = &out
	stderr, err := reader.StderrPipe()
	must(t, err)
	must(t, reader.Start())
	if line, err := bufio.NewReader(stderr).ReadString('\n'); strings.TrimSpace(line) != "ready" {
		t.Fatalf("the reader said %q (%v)", line, err)
	}

	opsdemo := demo.Command()
	opsdemo.SetArgs([]string{"pub", "--config", path, "--topic", topic.Name, "--count", "2", "--rate", "0"})
	must(t, opsdemo.ExecuteContext(ctx))

	// This one takes two segments, and so has a checksum.
	long := foopackage.FooData{Text: strings.Repeat("long ", 13_000), Count: 7}
	topic.SampleMaxSize = 100_000
	pub, err := ops.NewPublisher[*foopackage.FooData](opstest.Join(t, file.Domains[0], nil), topic.Name, nil)
	must(t, err)
	must(t, pub.Write(ctx, &long))
	must(t, reader.Wait())

	type data struct {
		Text  string
		Count int64
	}
	type sample struct {
		ID              int64
		Publisher, Type string
		Data            data
	}
	dec := json.NewDecoder(&out)
	for _, want := range []sample{
		{0, "opsdemo", "foopackage.FooData ", data{"hello", 1}},
		{1, "opsdemo", "foopackage.FooData ", data{"hello", 2}},
		{0, "", "foopackage.FooData ", data{long.Text, long.Count}},
	} {
		var got sample
		if must(t, dec.Decode(&got)); got != want {
			t.Errorf("got %.40v, want %.40v", got, want)
		}
	}
}
