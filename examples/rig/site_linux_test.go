package rig_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/netns"
	"github.com/opscast/opscast/ops/keyfile"
)

// A site is the rig on four hosts of one switch, and a depot behind the last.
type site struct {
	t                           *testing.T
	dir                         string
	car, van, desk, gate, depot *netns.Namespace
	vehicles                    map[string]*process
	// Those at the desk and the depot.
	dashboard, latecomer, recorder, near, link, far *process
	// Those at the gate, from where the commands come.
	keeper, gateway, client *process
	all                     []*process
}

func (s *site) lan() []*netns.Namespace { return []*netns.Namespace{s.car, s.van, s.desk, s.gate} }

func lanAddress(host int) string { return fmt.Sprint("10.9.0.", host+1) }

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), car: netns.New(t), van: netns.New(t), desk: netns.New(t), gate: netns.New(t), depot: netns.New(t)}
	bridge := netns.NewBridge(t)
	for i, host := range s.lan() {
		bridge.Attach(host, "eth0", lanAddress(i)+"/24")
	}
	s.van.Offload("eth0", false) // its losses are single packets, and the car's whole batches
	netns.Veth(s.gate, "wan", "10.8.0.1/24", s.depot, "wan", "10.8.0.2/24")
	s.prepareFiles()
	s.startAll()
	return s
}

func (s *site) prepareFiles() {
	build := exec.Command("go", "build", "-o", s.dir, "./vehicle", "./dashboard", "./drive", "../../cmd/opsctl", "../../cmd/opsmqtt", "../../cmd/opsbroker")
	if out, err := build.CombinedOutput(); err != nil {
		s.t.Fatalf("%v\n%s", err, out)
	}
	text, err := os.ReadFile("ops_config.xml")
	must(s.t, err)
	local := strings.Replace(string(text), "<name>Commands</name>", "<name>Commands</name><keyFile>../rig.key</keyFile>", 1)
	for folder, config := range map[string]string{"lan": strings.Replace(local, "127.0.0.1", "10.9.0.0/24", 1), "depot": local} {
		must(s.t, os.Mkdir(filepath.Join(s.dir, folder), 0o700))
		must(s.t, os.WriteFile(filepath.Join(s.dir, folder, "ops_config.xml"), []byte(config), 0o600))
	}
	must(s.t, keyfile.Create(filepath.Join(s.dir, "rig.key"), keyfile.Generate()))
	must(s.t, os.WriteFile(filepath.Join(s.dir, "login"), []byte("rig:a long enough password"), 0o600))
	must(s.t, os.CopyFS(filepath.Join(s.dir, "idl"), os.DirFS("idl")))
}

func (s *site) startAll() {
	s.near, s.far = s.auditor(s.desk, "near"), s.auditor(s.depot, "far")
	s.recorder = s.server(s.desk, "recorder", "opsctl record run.mcap Wheels State --idl ../idl")
	s.keeper = s.server(s.gate, "keeper", "opsbroker serve --data north --listen 10.8.0.1:4280 --plain --credentials ../login --keep Wheels,State,Commands")
	s.link = s.server(s.depot, "link", "opsbroker serve --data south --plain --link 10.8.0.1:4280 --link-credentials ../login --fetch Wheels,State,Commands")
	s.gateway = s.server(s.gate, "gateway", "opsmqtt serve --idl ../idl --export Wheels --export Commands")
	s.client = s.server(s.gate, "client", "opsmqtt sub ops/Commands/# ops/Wheels/car.fl ops/Wheels/van.fl")
	s.vehicles = map[string]*process{"car": s.run(s.car, "car", "vehicle -name car"), "van": s.run(s.van, "van", "vehicle -name van")}
	s.dashboard, s.latecomer = s.run(s.desk, "dashboard", "dashboard"), s.run(s.desk, "latecomer", "dashboard")
	s.far.await("out", "state car 0", 0)
	s.far.await("out", "state van 0", 0)
}

func (s *site) newProcess(host *netns.Namespace, name, line string) *process {
	p := &process{t: s.t, name: name, host: host, dir: filepath.Join(s.dir, "lan"), args: strings.Fields(line)}
	if p.args[0] = filepath.Join(s.dir, p.args[0]); host == s.depot {
		p.dir = filepath.Join(s.dir, "depot")
	}
	return p
}

func (s *site) add(p *process) *process {
	p.start()
	s.all = append(s.all, p)
	return p
}

func (s *site) run(host *netns.Namespace, name, line string) *process {
	return s.add(s.newProcess(host, name, line))
}

func (s *site) server(host *netns.Namespace, name, line string) *process {
	p := s.run(host, name, line)
	p.await("err", "ready", 0)
	return p
}

func (s *site) auditor(host *netns.Namespace, name string) *process {
	self, err := os.Executable()
	must(s.t, err)
	p := s.newProcess(host, name, "auditor")
	p.args[0], p.env = self, []string{auditEnv + "=" + name}
	s.add(p).await("out", "ready", 0)
	return p
}
