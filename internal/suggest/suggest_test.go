package suggest_test

import (
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/suggest"
)

func TestNearest(t *testing.T) {
	known := strings.FieldsSeq("port sampleMaxSize topicB topicA")
	for name, want := range map[string]string{
		"PORT": "port", "prot": "port", "por": "port", "ports": "port", "pert": "port", "post2": "", "": "",
		"sampleMaxSze": "sampleMaxSize", "samplMaxSze": "sampleMaxSize", "smplMaxSze": "",
		"topicC": "topicA", "topicb": "topicB",
	} {
		if got := suggest.Nearest(name, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
}
