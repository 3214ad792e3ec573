package krpc

import (
	"slices"
	"strings"
	"testing"
)

const (
	id    = "2:id20:sender-sender-sender"
	reply = "d2:ip6:zzzzzz1:rd" + id + "5:nodes26:node-node-node-node-\x0a\x00\x00\x01\x1a\xe11:pi-7e5:token1:x" +
		"6:valuesl6:\x01\x02\x03\x04\x00\x5018:an-IPv6-peer-here.ee1:t2:aa1:v4:LT011:y1:re"
)

func TestAReplyIsRead(t *testing.T) {
	var m Message
	datagram := []byte(reply)
	if err := m.Parse(datagram); err != nil {
		t.Fatal(err)
	}
	if m.Kind != Reply || string(m.Transaction) != "aa" || string(m.Sender[:6]) != "sender" || len(m.Nodes) != 1 || len(m.Peers) != 1 ||
		m.Nodes[0].Addr.AddrPort().String() != "10.0.0.1:6881" || m.Peers[0].AddrPort().String() != "1.2.3.4:80" {
		t.Errorf("got %+v", m)
	}
	if n := testing.AllocsPerRun(10, func() { _ = m.Parse(datagram) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAQueryIsWritten(t *testing.T) {
	m := Message{Sender: ID([]byte("sender-sender-sender")), Target: ID([]byte("target-target-target")), Transaction: []byte("wxyz")}
	want := "d1:ad" + id + "9:info_hash20:target-target-targete1:q9:get_peers2:roi1e1:t4:wxyz1:y1:qe"
	if got := string(m.AppendQuery(nil)); got != want {
		t.Errorf("got %q", got)
	}
}

func TestJunkIsRefused(t *testing.T) {
	junk := []string{
		"le", "de", "d1:t1:a1:y1:re", "d1:rd2:id1:xe1:t1:a1:y1:re", "d1:rd" + id + "e1:y1:re", "d1:rd" + id + "5:nodes1:xe1:t1:a1:y1:re",
		"d1:t99999999999999999999:a", "d1:t-1:a", "d1:x" + strings.Repeat("l", 99) + strings.Repeat("e", 99) + reply[1:],
	}
	for n := range len(reply) {
		junk = append(junk, reply[:n])
	}
	for _, datagram := range junk {
		if new(Message).Parse([]byte(datagram)) == nil {
			t.Errorf("%q was accepted", datagram)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(reply))
	f.Add([]byte("d1:eli201e4:Oopse1:t2:aa1:y1:ee"))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		var m, again Message
		if m.Parse(datagram) != nil {
			return
		}
		if err := again.Parse(m.AppendReply(nil)); err != nil || again.Sender != m.Sender || !slices.Equal(again.Nodes, m.Nodes) || !slices.Equal(again.Peers, m.Peers) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
