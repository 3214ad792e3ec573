package daemon

import (
	"os"
	"reflect"
	"testing"

	"github.com/opscast/opscast/internal/ctl/ctltest"
	"github.com/opscast/opscast/services/mqtt/internal/api"
	"github.com/opscast/opscast/services/mqtt/internal/bridge"
	"github.com/opscast/opscast/services/mqtt/internal/dial"
	"github.com/opscast/opscast/services/mqtt/internal/rules"
	"github.com/opscast/opscast/services/mqtt/internal/store"
)

// sample is what the store's sample of version 1 holds. It sets every field, so that none can be renamed unnoticed.
func sample() settings {
	return settings{"opsmqtt-SAMPLE", api.Additions{
		Rules: []rules.Config{{Name: "r", SQL: `SELECT topic FROM "a/#"`, Republish: "b", Retain: true, Database: "d", Table: "t"}},
		Bridges: []bridge.Config{{
			Name: "b", Server: dial.Server{URL: "mqtts://broker.example", CA: "/ca", Cert: "/cert", Key: "/key", ALPN: "mqtt"},
			Protocol: "5", ClientID: "c", User: "u", Password: "p",
			Out: bridge.Routes{{Topic: "a/#", Strip: "a/", Prefix: "b/"}}, In: bridge.Routes{{Topic: "c"}},
		}},
	}}
}

func TestTheSettingsOfVersion1Load(t *testing.T) {
	dir := t.TempDir()
	ctltest.Must(t, os.CopyFS(dir, os.DirFS("../store/testdata/v1")))
	s, err := store.Open(t.Context(), dir)
	ctltest.Must(t, err)
	defer s.Close()
	if got, err := loadSettings(t.Context(), s); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Fatalf("%+v, %v", got, err)
	}
}
