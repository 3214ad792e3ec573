package config_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/opscast/opscast/ops/config"
)

// FuzzParse requires printable messages, and that whatever loads also passes Check and keeps its domain's key.
func FuzzParse(f *testing.F) {
	f.Add([]byte(one(key+onChannel(port+reliable+"<linktype>udp</linktype><address>rig</address>"), history+msgpack)))
	f.Add([]byte(one("<localInterface>10.0.0.0/8</localInterface><optNonVirt>1</optNonVirt>", "<Port><!-- c -->1</Port>"+ack+tcp)))
	f.Add([]byte(`<?xml version="1.0" encoding="latin1"?>` + file(domain("D", "", topic("\xe5", port)), domain("E", "", topic("T", "")))))
	f.Fuzz(func(t *testing.T, data []byte) {
		printable := func(message string) {
			if strings.ContainsFunc(message, unicode.IsControl) {
				t.Errorf("bad message %q", message)
			}
		}
		loaded, err := config.Parse("f.xml", data)
		if err != nil {
			printable(strings.ReplaceAll(err.Error(), "\n", " "))
			return
		}
		for _, w := range loaded.Warnings {
			printable(w.String())
		}
		for _, d := range loaded.Domains {
			if err := d.Check(); err != nil {
				t.Errorf("loaded, but: %v", err)
			}
			if _, err := json.Marshal(d); err != nil {
				t.Error(err)
			}
			for _, x := range d.Topics {
				if d.KeyFile != "" && (x.KeyFile == "" || x.Delivery == config.Classic) {
					t.Errorf("in clear text: %+v", x)
				}
			}
		}
	})
}
