package recording

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/opscast/opscast/internal/ctl/ctltest"
)

// checkWithReference has @mcap/core read a recording that has JSON channels, both
// as a stream and through its index.
func checkWithReference(t *testing.T, path string, sent []heard) {
	const tools = "../../../.ci/js"
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("needs node")
	}
	if _, err := os.Stat(tools + "/node_modules/@mcap/core"); err != nil {
		t.Skip("needs npm ci in .ci/js")
	}
	cmd := exec.CommandContext(t.Context(), "node", tools+"/read-mcap.js", path)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	ctltest.Must(t, err)
	type message struct {
		Topic, Encoding, SchemaEncoding string
		Data                            []byte
	}
	var read struct {
		Streamed, Indexed []message
		Counted           int
	}
	ctltest.Must(t, json.Unmarshal(out, &read))
	if read.Counted != 2*len(sent) {
		t.Errorf("the statistics count %d messages", read.Counted)
	}
	for _, messages := range [][]message{read.Streamed, read.Indexed} {
		topics := map[string][]string{}
		for _, m := range messages {
			topics[m.Topic] = append(topics[m.Topic], string(m.Data))
			if m.Encoding == "json" && (m.SchemaEncoding != "jsonschema" || !json.Valid(m.Data)) {
				t.Fatalf("bad JSON message %+v", m)
			}
		}
		for _, topic := range []string{"Scalars", "Shapes", "Blobs"} {
			want := ofTopic(sent, topic)
			if !slices.EqualFunc(topics[topic], want, func(data string, h heard) bool { return data == h.data }) || len(topics[topic+jsonSuffix]) != len(want) {
				t.Errorf("topic %s differs", topic)
			}
		}
	}
}
