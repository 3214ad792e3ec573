package config_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/opscast/opscast/ops/config"
)

// file puts the first domain on line 2, and so its settings on line 3 and its first topic on line 4.
func file(domains ...string) string {
	return `<root><ops_config type="DefaultOPSConfigImpl"><domains>` + "\n" + strings.Join(domains, "") + "</domains></ops_config></root>\n"
}

func domain(id, settings string, topics ...string) string {
	return `<element type="Domain"><domainID>` + id + "</domainID><domainAddress>239.1.2.3</domainAddress>\n" +
		settings + "\n<topics>" + strings.Join(topics, "") + "</topics></element>\n"
}

func topic(name, settings string) string {
	return `<element type="Topic"><name>` + name + "</name><dataType>p.A</dataType>" + settings + "</element>\n"
}

// onChannel returns domain settings that put topic T on a channel C.
func onChannel(settings string) string {
	return `<channels><element type="Channel"><name>C</name>` + settings + `</element></channels>` +
		`<transports><element type="Transport"><channelID>C</channelID><topics><element>T</element></topics></element></transports>`
}

// one returns a file with topic T in domain D.
func one(domainSettings, topicSettings string) string {
	return file(domain("D", domainSettings, topic("T", topicSettings)))
}

const port = "<port>7000</port>"

func parse(t *testing.T, text string) *config.File {
	t.Helper()
	f, err := config.Parse("f.xml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// holds requires one message for each wanted text. A star in that stands for anything.
func holds(t *testing.T, messages []string, want ...string) {
	t.Helper()
	ok := len(messages) == len(want)
	for i := 0; ok && i < len(want); i++ {
		rest := messages[i]
		for part := range strings.SplitSeq(want[i], "*") {
			if ok {
				_, rest, ok = strings.Cut(rest, part)
			}
		}
	}
	if !ok {
		t.Errorf("want %q, got:\n%s", want, strings.Join(messages, "\n"))
	}
}

func fails(t *testing.T, err error, want ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error; want %q", want)
		return
	}
	holds(t, strings.Split(err.Error(), "\n"), want...)
}

func refuses(t *testing.T, text string, want ...string) {
	t.Helper()
	_, err := config.Parse("f.xml", []byte(text))
	fails(t, err, want...)
}

func warns(t *testing.T, f *config.File, want ...string) {
	t.Helper()
	var got []string
	for _, w := range f.Warnings {
		got = append(got, w.String())
	}
	holds(t, got, want...)
}

func TestFilesAsPeopleSaveAndTypeThem(t *testing.T) {
	clean := one("<optNonVirt>true</optNonVirt><!-- å -->", port+"<transport>multicast</transport>")
	with := func(old, typed string) string { return strings.Replace(clean, old, typed, 1) }
	declared := func(name string) string { return `<?xml version="1.0" encoding="` + name + `"?>` + clean }
	latin1, _ := charmap.ISO8859_1.NewEncoder().String(declared("ISO-8859-1"))
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(declared("UTF-16"))
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(declared("UTF-8"))
	want := parse(t, clean).Domains
	for name, c := range map[string]struct{ text, warning string }{
		"CRLF":                 {text: strings.ReplaceAll(clean, "\n", "\r\n")},
		"byte order mark":      {text: "\uFEFF" + declared("UTF-8")},
		"ISO-8859-1":           {text: latin1},
		"UTF-16":               {text: little},
		"UTF-16 saved over":    {text: big},
		"UTF-8 saved over":     {text: declared("utf-16")},
		"spaces round number":  {text: with(">7000<", ">\n 7000\n<")},
		"comment after value":  {text: with(">T<", ">T<!-- x --><")},
		"CDATA":                {text: with(">T<", "><![CDATA[T]]><")},
		"empty element":        {text: with(port, port+"<address> </address>")},
		"old domain type":      {text: with(`"Domain"`, `"MulticastDomain"`)},
		"TRUE":                 {text: with(">true<", ">TRUE<")},
		"extension in caps":    {text: with(port, port+"<Encoding> OPS </Encoding>")},
		"spaces round name":    {with(">T<", ">\n  T\n<"), `f.xml:4: domain "D", topic "T": <name>: stock OPS does not take " T " for "T"`},
		"comment before value": {with(">7000<", "><!-- x -->7000<"), "<port>: stock OPS ignores a value that follows a comment"},
		"comment in value":     {with(">7000<", ">70<!-- x -->00<"), `"70" for "7000"`},
		"Port":                 {with(port, "<Port>7000</Port>"), "stock OPS ignores this element; write <port>"},
		"Port, then port":      {with(port, "<Port>1</Port>"+port), "<Port>: repeated"},
		"type=topic":           {with(`"Topic"`, `"topic"`), `type="Topic"`},
		"no type":              {with(` type="Topic"`, ""), `type="Topic"`},
		"Multicast":            {with(">multicast<", ">Multicast<"), `"Multicast" for "multicast"`},
		"boolean 1":            {with(">true<", ">1<"), `"1" for "true"`},
		"repeated element":     {with(port, port+"\n<port>1</port>"), "f.xml:5:*repeated*line 4"},
		"unlike any element":   {with(port, port+"<owner>x</owner>"), "<owner>: unknown element"},
		"wrong level":          {with(port, port+"<timeToLive>9</timeToLive>"), "belongs in a channel or a domain"},
		"attribute":            {with(`"Topic"`, `"Topic" port="1"`), "attribute port is ignored"},
		"attribute of a value": {with("<port>", `<port unit="k">`), "<port>: the attribute unit is ignored"},
		"loose text":           {with(port, port+"7001"), `"7001" stands outside`},
		"topic twice":          {with("</topics>", topic("T", port)+"</topics>"), "repeats the one on line 4"},
	} {
		t.Run(name, func(t *testing.T) {
			f := parse(t, c.text)
			if !reflect.DeepEqual(f.Domains, want) {
				t.Errorf("got %+v with %+v", f.Domains[0], f.Domains[0].Topics[0])
			}
			if c.warning == "" {
				warns(t, f)
			} else {
				warns(t, f, c.warning)
			}
		})
	}
}

func TestNamesInAnotherEncoding(t *testing.T) {
	f := parse(t, `<?xml version="1.0" encoding="ISO-8859-1"?>`+file(domain("D", "", topic("H\xf6jd", port))))
	if _, err := f.Domains[0].Topic("Höjd"); err != nil {
		t.Error(err)
	}
	warns(t, f, "save the file as UTF-8")
	refuses(t, file(domain("D", "", topic("H\xf6jd", port))), "f.xml:4:*save the file as UTF-8")
}

func TestFaultyTopics(t *testing.T) {
	for settings, want := range map[string]string{
		"<prot>7000</prot>":                                     "<prot>: unknown element; did you mean <port>?",
		"<sampleMaxSze>9</sampleMaxSze>":                        "<sampleMaxSze>*did you mean <sampleMaxSize>?",
		"<port>7OOO</port>":                                     `<port>: expected a whole number*"7OOO"`,
		"<address>" + strings.Repeat("a", 256) + "</address>":   "<address>: over the limit of 255 bytes",
		"<address>239.1.2.3:7000</address>":                     "<address>*a port goes in an element of its own",
		"<address>239.001.002.003</address>":                    "<address>*leading zeros",
		"<key>plant.key</key>":                                  "<key>*did you mean <keyFile>?",
		"<Reliable>true</Reliable>":                             "<Reliable>*did you mean <delivery>?",
		`<delivery value="reliable"/>`:                          "<delivery>: takes no attribute value",
		`<lifespan unit="s">5</lifespan>`:                       "<lifespan>: takes no attribute unit",
		"<port>0x10</port>":                                     "<port>: expected a whole number",
		"<port>72536</port>":                                    "<port>: 72536 is outside the range 0 to 65535",
		"<port>99999999999</port>":                              "<port>*out of range",
		"<port><value>1</value></port>":                         "<port>: expected a value",
		"<sampleMaxSize>2MB</sampleMaxSize>":                    "<sampleMaxSize>*number of bytes",
		"<sampleMaxSize>0</sampleMaxSize>":                      "<sampleMaxSize>*outside",
		"<sampleMaxSize>268435457</sampleMaxSize>":              "<sampleMaxSize>*1 to 268435456",
		"<useAck>maybe</useAck>":                                "<useAck>*true or false",
		"<transport>mutlicast</transport>":                      "<transport>*did you mean multicast?",
		"<delivery>fast</delivery>":                             "<delivery>*classic, stream, reliable",
		"<address>10.0.0.1</address>":                           "<address>*not a multicast address",
		"<transport>udp</transport><address>0.0.0.0</address>":  "<address>*not a unicast",
		"<transport>tcp</transport><address>10.0.0.l</address>": "<address>*not a unicast",
		"<lifespan>5s</lifespan>":                               "<lifespan>*milliseconds",
		"<lifespan>-1</lifespan>":                               "<lifespan>*negative",
		"<maxRate>-1</maxRate>":                                 "<maxRate>*negative",
		"<historyDepth>-1</historyDepth>":                       "<historyDepth>*outside",
	} {
		t.Run(settings, func(t *testing.T) { refuses(t, one("", settings), `f.xml:4: domain "D", topic "T": `+want) })
	}
}

func TestFaultyFiles(t *testing.T) {
	clean := one("", port)
	with := func(old, typed string) string { return strings.Replace(clean, old, typed, 1) }
	two := []string{topic("T", port), topic("U", port)}
	for want, text := range map[string]string{
		`f.xml:2: domain "D": <domainAddress>: "10.1.2.3" is not a multicast`: with("239.", "10."),
		`f.xml:2: domain "D": <domainAddress>: missing`:                       with("239.1.2.3", ""),
		"<domainID>: missing":                                            with(">D<", "><"),
		"<name>: missing":                                                with(">T<", "><"),
		`"T\u200b" holds an invisible`:                                   with(">T<", ">T\u200b<"),
		`type="Channel" does not belong`:                                 with(`"Topic"`, `"Channel"`),
		"is written as an <element>":                                     with("<topics>", "<topics><topic/>"),
		"f.xml:4: not well-formed*<port> closed by":                      with("</port>", "</prt>"),
		"f.xml:1: <root>: missing":                                       "",
		"<topics>: takes no attribute keyFile":                           with("<topics>", `<topics keyFile="k">`),
		"<keyFle>: unknown element; did you mean <keyFile>?":             with("<topics>", "<topics><keyFle>k</keyFle>"),
		"at least one":                                                   file(),
		"limit of 64 deep":                                               strings.Repeat("<a>", 100),
		"limit of 16 MiB":                                                strings.Repeat(" ", 16<<20+1),
		`f.xml:3: domain "D": <timeToLive>: 300`:                         file(domain("D", "<timeToLive>300</timeToLive>", two...)),
		`f.xml:3: domain "D": <localInterface>`:                          file(domain("D", "<localInterface>10.0.0.0/33</localInterface>", two...)),
		`f.xml:3: domain "D", channel "C": <port>`:                       one(onChannel("<port>70000</port>"), ""),
		`f.xml:5: domain "D", topic "T": <name>: already used on line 4`: file(domain("D", "", topic("T", port), topic("T", "<port>1</port>"))),
		"<domainID>: already used on line 2":                             file(domain("D", "", two...), domain("D", "")),
		`no channel "c"; did you mean C?`:                                strings.Replace(one(onChannel(port), ""), "<channelID>C", "<channelID>c", 1),
		`no topic "T"`:                                                   file(domain("D", onChannel(port), topic("Other", port))),
	} {
		t.Run(want, func(t *testing.T) { refuses(t, text, want) })
	}
}

func TestEveryFaultIsReportedInLineOrder(t *testing.T) {
	refuses(t, file(domain("D", "", topic("A", "<port>72536</port>"), topic("B", "<prot>1</prot>"), topic("C", "<port>72536</port>"))),
		`f.xml:4:*"A"`, `f.xml:5:*"B"`, `f.xml:6:*"C"`)
}

func TestAnUnusableTopicSpoilsNoOther(t *testing.T) {
	for settings, why := range map[string]string{
		"": "no <port>",
		"<transport>udp</transport><address>10.0.0.1</address>": "no <port>",
		"<transport>tcp</transport>" + port:                     "not its publisher's <address>",
		"<transport>udp</transport>":                            "<metaDataMcPort> 0",
	} {
		f := parse(t, file(domain("D", "<metaDataMcPort>0</metaDataMcPort>", topic("Bad", settings), topic("Good", port))))
		warns(t, f, `topic "Bad": cannot be used*`+why)
		_, err := f.Domains[0].Topic("Bad")
		fails(t, err, `topic "Bad" cannot be used*`+why)
		if _, err := f.Domains[0].Topic("Good"); err != nil {
			t.Error(err)
		}
	}
}

func TestTopicsThatDomainsCannotTellApart(t *testing.T) {
	warns(t, parse(t, file(domain("D", "", topic("T", port)), domain("E", "", topic("T", port)))), `domain "E", topic "T"*domain "D"*each other's samples`)
	warns(t, parse(t, file(domain("D", "", topic("T", port)), domain("E", "", topic("T", port+"<address>239.9.9.9</address>")))))
}

func TestATimeoutWithinTheHeartbeatPeriod(t *testing.T) {
	warns(t, parse(t, one("<heartbeatPeriod>5000</heartbeatPeriod>", port)), "<heartbeatTimeout>: 3000 is not above")
	warns(t, parse(t, one("<heartbeatPeriod>0</heartbeatPeriod>", port)))
}

func TestAChannelBeatsItsTopic(t *testing.T) {
	f := parse(t, one(
		"<timeToLive>4</timeToLive><inSocketBufferSize>5</inSocketBufferSize>"+onChannel(port+"<timeToLive>-1</timeToLive>"),
		"<address>239.9.9.9</address><inSocketBufferSize>6</inSocketBufferSize><sampleMaxSize>7</sampleMaxSize>"))
	got := f.Domains[0].Topics[0]
	if s := fmt.Sprintln(got.Channel, got.Address, got.Port, got.TimeToLive, got.InSocketBufferSize, got.SampleMaxSize); s != "C 239.1.2.3 7000 4 5 7\n" {
		t.Error(s)
	}
	warns(t, f, "<address>: ignored", "<inSocketBufferSize>: ignored")
}

func TestLookUp(t *testing.T) {
	f := parse(t, file(domain("Lab", "", topic("Speed", port), topic("Height", port)), domain("Field", "")))
	_, err := f.Domain("")
	fails(t, err, "f.xml has 2 domains; choose one of Lab, Field")
	_, err = f.Domain("Shop")
	fails(t, err, `no domain "Shop"; it has Lab, Field`)
	d, err := f.Domain("Lab")
	if err != nil {
		t.Fatal(err)
	}
	_, err = d.Topic("Sped")
	fails(t, err, `domain "Lab" has no topic "Sped"; did you mean Speed?`)
	_, err = d.Topic("Mass")
	fails(t, err, "it has Speed, Height")
}

func manyTopics(n int) []byte {
	topics := make([]string, n)
	for i := range topics {
		topics[i] = topic(fmt.Sprint("T", i), port)
	}
	return []byte(file(domain("D", "", topics...)))
}

func TestTenThousandTopics(t *testing.T) {
	d := parse(t, string(manyTopics(10_000))).Domains[0]
	if err := d.Check(); err != nil || len(d.Topics) != 10_000 {
		t.Error(len(d.Topics), err)
	}
}

func BenchmarkParse(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(n, "topics"), func(b *testing.B) {
			data := manyTopics(n)
			for b.Loop() {
				if _, err := config.Parse("f.xml", data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
