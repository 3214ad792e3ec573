package config_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/opscast/opscast/ops/config"
)

// resolvesAsOPS compares a file with the settings that OPS's C++ library arrives at, and returns its warnings.
func resolvesAsOPS(t *testing.T, path string) []config.Warning {
	t.Helper()
	f, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	theirs, err := os.ReadFile(strings.TrimSuffix(path, ".xml") + ".resolved.json")
	if err != nil {
		t.Fatal(err)
	}
	ours, err := json.Marshal(f.Domains)
	if err != nil {
		t.Fatal(err)
	}
	var got, want []map[string]any
	if json.Unmarshal(ours, &got) != nil || json.Unmarshal(theirs, &want) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %s\nwant %s", ours, theirs)
	}
	return f.Warnings
}

func TestKitResolvesAsOPS(t *testing.T) {
	if warnings := resolvesAsOPS(t, "testdata/kit.xml"); len(warnings) > 0 {
		t.Errorf("warnings: %v", warnings)
	}
}

func TestUpstreamExamplesResolveAsOPS(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/ops4/configs/*.xml")
	if len(paths) == 0 {
		t.Skip("OPS's example files are not in ../shared/ops4/configs")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := 0
			if filepath.Base(path) == "PizzaProject.xml" {
				want = 2 // a repeated localInterface and a topic with no port, as OPS's own checker finds
			}
			if warnings := resolvesAsOPS(t, path); len(warnings) != want {
				t.Errorf("want %d warnings, got %v", want, warnings)
			}
		})
	}
}

func TestTheDemoFile(t *testing.T) {
	f, err := config.Load("../../ops_config.xml")
	if err != nil || len(f.Warnings) > 0 {
		t.Fatal(err, f)
	}
	want := config.NewDomain("FooDomain", "234.5.6.8")
	want.LocalInterface = "127.0.0.1"
	want.AddTopic("FooTopic1", "foopackage.FooData", 7000)
	want.AddTopic("FooTopic2", "foopackage.FooData", 7001).Address = "234.5.6.9"
	third := want.AddTopic("FooTopic3", "foopackage.FooData", 7001)
	third.Address, third.SampleMaxSize, third.InSocketBufferSize, third.OutSocketBufferSize = "234.5.6.9", 60000, 1e6, 1e6
	want.AddTopic("FooPacked", "foopackage.FooData", 7002).Encoding = config.EncodingMsgpack
	want.AddTopic("FooReliable", "foopackage.FooData", 7003).Delivery = config.Reliable
	want.AddTopic("SwarmRequests", "swarmmsg.TrackerRequest", 7010).Encoding = config.EncodingMsgpack
	want.AddTopic("SwarmReplies", "swarmmsg.TrackerReply", 7011).Encoding = config.EncodingMsgpack
	udp := want.AddTopic("SwarmRequestsUDP", "swarmmsg.TrackerRequest", 7012)
	udp.Transport, udp.Address, udp.Encoding = config.UDP, "127.0.0.1", config.EncodingMsgpack
	if err := want.Check(); err != nil {
		t.Error(err)
	}
	if got, err := f.Domain(""); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}
