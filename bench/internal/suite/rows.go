// Package suite says what the benchmark measures, keeps the results, and judges them against the
// project's targets. It runs nothing.
package suite

import (
	"fmt"
	"slices"
	"strings"
)

// The programs that are built from this module. Any other is a peer's driver.
const (
	Ours  = "opscast"
	Bare  = "bare"
	Codec = "codec" // the Go benchmarks in bench/codec
)

// Kind is how a row is measured.
type Kind int

// The kinds of row.
const (
	Throughput Kind = iota // pub and sub
	RoundTrip              // ping and pong
	Coding                 // one process, no network
)

// Network is the path between a row's two processes. The zero value is loopback.
type Network struct {
	Veth      bool // two namespaces joined at MTU 1500
	NoOffload bool // the veth pair does not carry a segmented send whole
	LossPct   int  // of the UDP packets that enter either side
}

// Entrant is one program with its settings.
type Entrant struct {
	Name    string
	Program string
	Env     []string
	// Benchmark selects the Go benchmark, for Codec.
	Benchmark string
}

// IsOurs reports whether the entrant is Opscast, in whatever setting.
func (e Entrant) IsOurs() bool { return strings.HasPrefix(e.Name, Ours) }

// Row is one job that several entrants do under the same conditions.
type Row struct {
	Name     string
	Title    string
	Chart    string // rows with the same value share a chart
	Kind     Kind
	Network  Network
	Size     int
	Entrants []Entrant // Opscast on the row's plain settings comes first
	Targets  []Target
}

const kib = 1024

// Rows returns the whole benchmark.
func Rows() []Row {
	return slices.Concat(
		[]Row{classic(64, 30, 20), classic(kib, 20, 10), unicast("udp", "UDP=1"), unicast("tcp", "TCP=1"), stream(64), stream(kib)},
		reliableOnLoopback(),
		[]Row{
			veth(64, Network{}, 5), veth(64, Network{NoOffload: true}, 2),
			veth(kib, Network{}, 10), veth(kib, Network{NoOffload: true}, 2),
			veth(kib, Network{LossPct: 1}, 5), veth(kib, Network{LossPct: 1, NoOffload: true}, 2),
			large(32 * kib), large(kib * kib),
		},
		roundTrips(),
		[]Row{
			coding("encode", "encode", "BenchmarkEncode"),
			coding("decode", "decode into a new value", "BenchmarkDecodeNew"),
			coding("decode-into", "decode into a reused value", "BenchmarkDecodeInto"),
		},
	)
}

func entrant(program string, env ...string) Entrant {
	return Entrant{Name: program, Program: program, Env: env}
}

// variant returns the entrant under another name, with further settings.
func (e Entrant) variant(suffix string, env ...string) Entrant {
	return Entrant{Name: e.Name + "-" + suffix, Program: e.Program, Env: slices.Concat(e.Env, env)}
}

func onDefaults(programs ...string) (entrants []Entrant) {
	for _, p := range programs {
		entrants = append(entrants, entrant(p))
	}
	return entrants
}

func reliable() Entrant { return entrant(Ours, "DELIVERY=reliable") }
func packed() Entrant   { return entrant(Bare, "PACK=1") }

// times is a target for the plain Opscast entrant: a multiple of the best of peers.
func times(n float64, peers ...string) Target { return Target{Who: Ours, Times: n, Of: peers} }

// timesOrLimit is as times, but asks for no more than the kernel allows.
func timesOrLimit(n float64, peer string) Target {
	return Target{Who: Ours, Times: n, Of: []string{peer}, Capped: true}
}

func ahead(m Metric, peers ...string) Target {
	return Target{Who: Ours, Metric: m, Times: 1, Of: peers, Strictly: true}
}

// sized starts a throughput row whose name and title end in the sample size.
func sized(name, title, chart string, size int) Row {
	short, long := fmt.Sprint(size), fmt.Sprint(size, " B")
	switch {
	case size >= kib*kib:
		short, long = fmt.Sprint(size/kib/kib, "m"), fmt.Sprint(size/kib/kib, " MiB")
	case size >= kib:
		short, long = fmt.Sprint(size/kib, "k"), fmt.Sprint(size/kib, " KiB")
	}
	return Row{Name: name + "-" + short, Title: title + ", " + long, Chart: chart, Size: size}
}

func classic(size int, timesOPS, timesUDP float64) Row {
	r := sized("classic", "Classic multicast, loopback", "best-effort", size)
	r.Entrants = onDefaults(Ours, "ops", "lcm", "udp", Bare)
	r.Targets = []Target{timesOrLimit(timesOPS, "ops"), times(timesUDP, "udp")}
	return r
}

func unicast(transport, opsSwitch string) Row {
	r := sized(transport, "Classic "+transport+", loopback", "best-effort", 64)
	r.Entrants = []Entrant{entrant(Ours, "TRANSPORT="+transport), entrant("ops", opsSwitch)}
	r.Targets = []Target{times(5, "ops")}
	return r
}

func stream(size int) Row {
	r := sized("stream", "Stream, loopback", "best-effort", size)
	ours := entrant(Ours, "DELIVERY=stream")
	r.Entrants = []Entrant{ours, ours.variant("msgpack", "ENCODING=msgpack"), entrant("cyclone", "RELIABLE=0"), packed()}
	return r
}

func reliableOnLoopback() []Row {
	batch := reliable().variant("batch", "BATCH=1")
	row := func(size int, targets ...Target) Row {
		r := sized("reliable", "Reliable, loopback", "reliable", size)
		r.Entrants = slices.Concat([]Entrant{reliable(), batch}, onDefaults("aeron", "cyclone", "zmq", "zenoh", "nats"), []Entrant{packed()})
		r.Targets = targets
		return r
	}
	batched := timesOrLimit(2, "aeron")
	batched.Who = batch.Name
	return []Row{row(64, timesOrLimit(1, "aeron"), batched), row(kib, timesOrLimit(2, "aeron"))}
}

func veth(size int, n Network, timesAeron float64) Row {
	r := sized("veth", "Reliable, veth", "veth", size)
	aeron := entrant("aeron", "AERON_MTU_LENGTH=1472", "BURST=16")
	cyclone := entrant("cyclone", "MAXMSG=1472", "FRAG=1344")
	if n.LossPct > 0 {
		r.Name += "-loss"
		r.Title += fmt.Sprintf(", %d%% loss", n.LossPct)
		// These all but switch off the peers' suppression of repair requests, which suits one receiver.
		aeron.Env = append(aeron.Env, "AERON_NAK_MULTICAST_MAX_BACKOFF=10us",
			"AERON_RETRANSMIT_UNICAST_LINGER=100us", "AERON_RCV_STATUS_MESSAGE_TIMEOUT=1ms")
		cyclone.Env = append(cyclone.Env, "NACKDELAY=0ms", "REORDER=8192", "ADAPTIVE=false")
	}
	if n.NoOffload {
		r.Name += "-nooffload"
		r.Title += ", offload off"
	}
	n.Veth = true
	r.Network = n
	r.Entrants = []Entrant{reliable(), aeron, cyclone, packed()}
	r.Targets = []Target{timesOrLimit(timesAeron, "aeron")}
	if size == kib {
		encrypted := reliable().variant("encrypted", "KEY=1")
		r.Entrants = slices.Insert(r.Entrants, 1, encrypted)
		r.Targets = append(r.Targets, times(2, "aeron", "cyclone"), Target{Who: encrypted.Name, Times: 0.5, Of: []string{Ours}})
	}
	return r
}

func large(size int) Row {
	r := sized("large", "Large samples, loopback", "large", size)
	peers := append(onDefaults("ops", "aeron", "cyclone", "lcm", "zmq", "zenoh", "nats"), entrant("ops").variant("tcp", "TCP=1"))
	if size < 64*kib { // it sends a sample as one datagram
		peers = append(peers, entrant("udp"))
	}
	everyPeer := ahead(Rate)
	for _, p := range peers {
		everyPeer.Of = append(everyPeer.Of, p.Name)
	}
	ours := entrant(Ours)
	r.Entrants = slices.Concat([]Entrant{ours, ours.variant("reliable", "DELIVERY=reliable")}, peers, onDefaults(Bare))
	r.Targets = []Target{times(limitShare, Bare), everyPeer}
	return r
}

func roundTrips() []Row {
	// Aeron never blocks, and only some of the others can busy-poll.
	blocking := sized("rtt", "Round trip, blocking", "round-trip", 64)
	blocking.Entrants = onDefaults(Ours, "ops", "cyclone", "lcm", "zmq", "zenoh", "nats", "udp", Bare)
	blocking.Entrants = slices.Insert(blocking.Entrants, 1, entrant(Ours).variant("reliable", "DELIVERY=reliable"))
	blocking.Targets = []Target{
		{Who: Ours, Metric: P50, Times: 2, Of: []string{"ops"}},
		{Who: Ours, Metric: P99, Times: 1, Of: []string{"ops"}},
		ahead(P50, "udp"),
	}
	spinning := sized("spin", "Round trip, busy polling", "round-trip", 64)
	for _, program := range []string{Ours, "aeron", "ops", "udp", Bare} {
		spinning.Entrants = append(spinning.Entrants, entrant(program, "SPIN=1"))
	}
	spinning.Targets = []Target{ahead(P50, "aeron")}
	blocking.Kind, spinning.Kind = RoundTrip, RoundTrip
	return []Row{blocking, spinning}
}

func coding(name, title, benchmark string) Row {
	r := Row{Name: name, Title: "Nested message, " + title, Chart: "codec", Kind: Coding}
	for _, e := range [][2]string{
		{Ours, "ops"}, {Ours + "-msgpack", "msgpack"}, {"protobuf", "protobuf"}, {"msgpack-reflect", "msgpack-reflection"},
	} {
		r.Entrants = append(r.Entrants, Entrant{Name: e[0], Program: Codec, Benchmark: "^" + benchmark + "$/^" + e[1] + "$"})
	}
	r.Targets = []Target{times(2, "protobuf"), {Who: Ours + "-msgpack", Times: 2, Of: []string{"msgpack-reflect"}}}
	return r
}
