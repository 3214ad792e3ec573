package broker

import (
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

func TestLargePacketsTakeTurnsAndOneThatStallsLosesIts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _, _ := start(t)
		b.budgets.packets, b.budgets.streams = semaphore.NewWeighted(150_000), semaphore.NewWeighted(0)
		stalled, waiting, small := join(t, b, 0), join(t, b, 10), join(t, b, 0)
		large := (&packet.Packet{Type: packet.Publish, Topic: "t", QoS: 1, ID: 1, Payload: make([]byte, 100_000)}).Append(nil, packet.V5)
		began := time.Now()
		_, _ = stalled.Write(large[:1000])
		go func() { _, _ = waiting.Write(append(large, large...)) }()

		send(t, small, packet.Packet{Type: packet.Publish, Topic: "t", QoS: 1, ID: 1, Payload: make([]byte, 2000)})
		if p, _ := next(small); p.Type != packet.Puback || time.Since(began) > 0 {
			t.Fatal("a small packet gets", p, "after", time.Since(began))
		}
		if p, _ := next(waiting); p.Type != packet.Puback || time.Since(began) != stallTimeout {
			t.Fatal("a large packet gets", p, "after", time.Since(began))
		}
		if p, _ := next(stalled); p.Type != packet.Disconnect {
			t.Fatal("the stalled one gets", p)
		}
		if synctest.Wait(); !b.budgets.packets.TryAcquire(150_000) {
			t.Fatal("part of the budget was not given back")
		}
	})
}
