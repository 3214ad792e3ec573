package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
)

func TestMain(m *testing.M) {
	// The race detector would make each of the many commands sleep a second as it ends.
	_ = os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	testscript.Main(m, map[string]func(){"opsctl": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Setup: setUp, RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"configure": configure, "serve": serve},
	})
}

// setUp gives each script a group and ports of its own.
func setUp(env *testscript.Env) error {
	root, err := filepath.Abs("../..")
	env.Setenv("ROOT", root)
	env.Setenv("KIT", "--idl="+filepath.Join(root, "internal", "kit", "idl"))
	env.Setenv("GROUP", randomGroup())
	for i := range 10 {
		env.Setenv("PORT"+strconv.Itoa(i), strconv.Itoa(opstest.Port(env.T().(testing.TB))))
	}
	return err
}

func randomGroup() string {
	return fmt.Sprintf("239.%d.%d.%d", 100+rand.N(100), 1+rand.N(250), 1+rand.N(250))
}

// configuration returns a file with the one domain D. Its settings, and each
// topic, are a list such as "name=T port=7000".
func configuration(settings string, topics ...string) []byte {
	elements := func(list string) (xml string) {
		for element := range strings.FieldsSeq(list) {
			name, value, _ := strings.Cut(element, "=")
			xml += fmt.Sprintf("<%s>%s</%[1]s>\n", name, value)
		}
		return xml
	}
	xml := `<root><ops_config type="DefaultOPSConfigImpl"><domains><element type="Domain">` + elements("domainID=D "+settings) + "<topics>"
	for _, topic := range topics {
		xml += `<element type="Topic">` + elements(topic) + "</element>"
	}
	return []byte(xml + "</topics></element></domains></ops_config></root>")
}

// configure writes the named file, with a topic for each line of another.
func configure(ts *testscript.TestScript, _ bool, args []string) {
	settings := os.Expand("domainAddress=$GROUP localInterface=127.0.0.1 metaDataMcPort=$PORT0", ts.Getenv)
	topics := strings.Split(strings.TrimSpace(os.Expand(ts.ReadFile(args[1]), ts.Getenv)), "\n")
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), configuration(settings, topics...), 0o600))
}

// serve adds numbers, with generated code, on the two named topics.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	p, err := ops.Join(ts.MkAbs("ops_config.xml"), "", &ops.Options{ID: "adder"})
	ts.Check(err)
	ts.Defer(func() { _ = p.Close() })
	server, err := ops.NewServer[*kit.SumRequest, *kit.SumReply](p, args[0], args[1], nil)
	ts.Check(err)
	go func() {
		_ = server.Serve(context.Background(), func(_ context.Context, s ops.Sample[*kit.SumRequest]) (*kit.SumReply, error) {
			reply := new(kit.SumReply)
			for _, term := range s.Data.Terms {
				reply.Sum += int64(term)
			}
			if len(s.Data.Terms) == 0 {
				return nil, errors.New("nothing to add")
			}
			return reply, nil
		})
	}()
}
