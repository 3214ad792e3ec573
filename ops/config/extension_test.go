package config_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opscast/opscast/ops/config"
)

const (
	key       = "<keyFile>team.key</keyFile>"
	history   = "<historyDepth>2</historyDepth>"
	msgpack   = "<encoding>msgpack</encoding>"
	classic   = "<delivery>classic</delivery>"
	stream    = "<delivery>stream</delivery>"
	reliable  = "<delivery>reliable</delivery>"
	ack       = "<useAck>true</useAck>"
	tcp       = "<transport>tcp</transport><address>127.0.0.1</address>"
	inprocess = "<transport>inprocess</transport>"
)

func TestExtensionsAreInheritedAndImplied(t *testing.T) {
	const rate = "<maxRate>5000000000</maxRate>"
	for _, c := range []struct{ domain, topic, want string }{
		{"", port, "ops classic 0 0 0s . false"},
		{rate, port, "ops classic 5000000000 0 0s . false"},
		{msgpack, port, "msgpack classic 0 0 0s . true"},
		{"", port + key, "ops stream 0 0 0s team.key true"},
		{key, port + history + "<lifespan>1500</lifespan>", "ops reliable 0 2 1.5s team.key true"},
		{reliable, port + key, "ops reliable 0 0 0s team.key true"},
		{history + rate, port + "<historyDepth>0</historyDepth><maxRate>0</maxRate>", "ops classic 0 0 0s . false"},
		{msgpack + stream + onChannel(port+reliable), "", "msgpack reliable 0 0 0s . true"},
		{onChannel(port + reliable + msgpack), stream, "msgpack stream 0 0 0s . true"},
		{key + onChannel(port+"<keyFile>other.key</keyFile>"), "", "ops stream 0 0 0s other.key true"},
		{key + onChannel(port), "", "ops stream 0 0 0s team.key true"},
		{key + history, inprocess, "ops reliable 0 2 0s team.key true"},
	} {
		f := parse(t, one(c.domain, c.topic))
		warns(t, f)
		x := f.Domains[0].Topics[0]
		got := fmt.Sprintln(x.Encoding, x.Delivery, x.MaxRate, x.HistoryDepth, x.Lifespan, filepath.Base(x.KeyFile), x.Extended())
		if got != c.want+"\n" {
			t.Errorf("%s / %s: got %s want %s", c.domain, c.topic, got, c.want)
		}
	}
}

func TestCombinationsThatCannotWork(t *testing.T) {
	for _, c := range []struct{ domain, topic, want string }{
		{key, classic, "<keyFile>: classic delivery cannot be encrypted"},
		{classic, history, "<historyDepth>*not classic"},
		{"", history + stream, "<historyDepth>*not stream"},
		{reliable, ack, "<useAck>*classic delivery only"},
		{key, ack, "<useAck>*classic delivery only"},
		{msgpack, ack, "<useAck>*encoding ops only"},
		{"", ack + "<sampleMaxSize>59987</sampleMaxSize>", "<useAck>*one segment"},
		{stream, tcp, "<delivery>*use multicast or udp"},
		{key, tcp, "<keyFile>*use multicast or udp"},
		{key, tcp + classic, "<keyFile>*use multicast or udp"},
		{"", tcp + history, "<historyDepth>*use multicast or udp"},
	} {
		refuses(t, one(c.domain, port+c.topic), `topic "T": `+c.want)
	}
}

func TestAKeyIsNeverDropped(t *testing.T) {
	for text, want := range map[string]string{
		one(key, port+"<keyFile/>"):                                         "empty",
		one("", port+"<key_file>k</key_file>"):                              "did you mean <keyFile>?",
		one("", port+"<security>"+key+"</security>"):                        "would not be used",
		one("", port+key+key):                                               "would not be used",
		file(key, domain("D", "", topic("T", port))):                        "would not be used",
		file(domain("D", "", key, topic("T", port))):                        "would not be used",
		strings.Replace(one("", port), `"Topic"`, `"Topic" keyFile="k"`, 1): "not an attribute",
	} {
		refuses(t, text, want)
	}

	twoChannels := strings.NewReplacer(
		"</channels>", `<element type="Channel"><name>Open</name><port>7001</port></element></channels>`,
		"</transports>", `<element type="Transport"><channelID>Open</channelID><topics><element>T</element></topics></element></transports>`,
	).Replace(onChannel(port + key))
	f := parse(t, one(twoChannels, ""))
	warns(t, f, "listed more than once")
	if got := f.Domains[0].Topics[0]; got.Port != 7001 || got.KeyFile == "" || got.Delivery != config.Stream {
		t.Errorf("got %+v", got)
	}
}

func TestAKeyIsFoundBesideItsFile(t *testing.T) {
	dir := t.TempDir()
	path, elsewhere := filepath.Join(dir, "f.xml"), filepath.Join(t.TempDir(), "two  spaces.key")
	text := file(domain("D", key, topic("T", port), topic("U", port+"<keyFile> "+elsewhere+" </keyFile>")))
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if topics := f.Domains[0].Topics; topics[0].KeyFile != filepath.Join(dir, "team.key") || topics[1].KeyFile != elsewhere {
		t.Error(topics[0].KeyFile, topics[1].KeyFile)
	}
}

func TestExtensionsKeepOffStockPorts(t *testing.T) {
	for _, extension := range []string{msgpack, stream, reliable, key, history} {
		extended := domain("D", "", topic("T", port+extension+"<address>239.9.9.9</address>"))
		refuses(t, file(extended, domain("E", "", topic("U", port))), `f.xml:4: domain "D", topic "T": <port>: 7000*domain "E", topic "U"`)
		refuses(t, file(extended, domain("E", "<metaDataMcPort>7000</metaDataMcPort>")), `the metadata of domain "E"`)
		refuses(t, file(extended, domain("E", "<debugMcPort>7000</debugMcPort>")), `the debug topic of domain "E"`)
		refuses(t, one(extension, "<port>9494</port>"), `the metadata of domain "D"`)
		parse(t, file(extended, domain("E", "", topic("U", port+reliable), topic("V", port+tcp), topic("W", port+inprocess))))
	}
	refuses(t, file(domain("D", "", topic("T", port+tcp+msgpack), topic("U", port+tcp))), `also the port of domain "D", topic "U"`)
	const dynamic = "<transport>udp</transport>"
	parse(t, file(domain("D", "", topic("T", dynamic+reliable), topic("U", dynamic))))
}

func TestExtensionsInJSON(t *testing.T) {
	got, err := json.Marshal(parse(t, one(msgpack, port+history+"<lifespan>20</lifespan><maxRate>9</maxRate>")).Domains[0])
	if err != nil {
		t.Fatal(err)
	}
	holds(t, []string{string(got)}, `"heartbeatTimeout":3000,"encoding":"msgpack","topics"*`+
		`"registerTimeMs":1000,"encoding":"msgpack","delivery":"reliable","maxRate":9,"historyDepth":2,"lifespan":20}`)
}
