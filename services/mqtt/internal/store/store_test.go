package store

import (
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// sample is what testdata/v1 holds. It sets every field that is used, so that none can be renamed unnoticed.
func sample() *engine.State {
	s, when, who := engine.NewState(), time.Unix(1_800_000_000, 5), engine.Client{ID: "c", User: "u"}
	m := &engine.Message{Topic: "a/b", Payload: []byte{0, 0xFF}, QoS: 2, Retain: true, From: who, Time: when, Expires: when.Add(time.Hour),
		Props: packet.Properties{{ID: packet.CorrelationData, Text: "\xff"}, {ID: packet.UserProperty, Name: "n", Text: "v"}}, Path: []string{"rule/r"}}
	s.Sessions[1] = &engine.SessionState{Client: who, Expiry: 60, Left: when, Will: &packet.Packet{Topic: "will", Payload: []byte("x"), QoS: 1,
		Retain: true, Props: packet.Properties{{ID: packet.WillDelay, Number: 5}}}}
	s.Sessions[4] = &engine.SessionState{Client: engine.Client{ID: "bridge/b"}, Inbox: true}
	s.Subscriptions[engine.Key[string]{Session: 1, Name: "a/#"}] = &engine.SubscriptionState{Options: 2 | packet.NoLocal, ID: 7}
	s.Receipts[engine.Key[uint16]{Session: 1, Name: 9}] = &struct{}{}
	s.Messages[2], s.Retained["a/b"] = m, m
	s.Deliveries[3] = &engine.DeliveryState{Session: 1, Message: 2, QoS: 2, Retain: true, Released: true, PacketID: 4, SubscriptionIDs: []uint32{7}}
	return s
}

func open(t *testing.T, dir string) *Store {
	s, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func expect(t *testing.T, s *Store, changes, want *engine.State) {
	t.Helper()
	if err := s.Commit(t.Context(), changes); err != nil {
		t.Fatal(err)
	}
	if got, err := s.Load(t.Context()); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%+v, %v", got, err)
	}
}

func erase[K comparable, V any](rows map[K]*V) {
	for key := range rows {
		rows[key] = nil
	}
}

func TestRowsComeAndGo(t *testing.T) {
	s, gone := open(t, t.TempDir()), sample()
	expect(t, s, sample(), sample())
	erase(gone.Sessions)
	erase(gone.Subscriptions)
	erase(gone.Receipts)
	erase(gone.Messages)
	erase(gone.Deliveries)
	erase(gone.Retained)
	expect(t, s, gone, engine.NewState())
}

func TestVersion1Opens(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	expect(t, open(t, dir), engine.NewState(), sample())
}
