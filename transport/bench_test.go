package transport

import (
	"fmt"
	"sync"
	"testing"
)

// benchmarkKinds runs f on every transport. Each call of open gives a
// publisher and its one subscriber.
func benchmarkKinds(b *testing.B, f func(b *testing.B, open func() (pub, sub Conn))) {
	for _, k := range kinds() {
		b.Run(k.name, func(b *testing.B) {
			n := newNetwork(b, k.portable)
			b.ReportAllocs()
			f(b, func() (pub, sub Conn) {
				r := k.open(n)
				check(b, r.subs[1].Close())
				if k.name == "udp" || k.name == "udp-portable" {
					r.pub.SetPeers(to(r.subs[0].Info().Local))
				}
				awaitPeers(b, r.pub, 1)
				return r.pub, r.subs[0]
			})
		})
	}
}

// serve calls f with each batch that sub receives, until the benchmark ends.
func serve(b *testing.B, sub Conn, f func([]Packet)) {
	var reader sync.WaitGroup
	reader.Go(func() {
		for packets, err := sub.Receive(true); err == nil; packets, err = sub.Receive(true) {
			f(packets)
		}
	})
	b.Cleanup(func() {
		discard(sub)
		reader.Wait()
	})
}

// BenchmarkRoundTrip sends 190 bytes there and back, with both ends waiting.
func BenchmarkRoundTrip(b *testing.B) {
	benchmarkKinds(b, func(b *testing.B, open func() (pub, sub Conn)) {
		ping, pinged := open()
		pong, ponged := open()
		packets := []Packet{numbered(1, 190)}
		serve(b, pinged, func([]Packet) { _ = pong.Send(packets) })
		for b.Loop() {
			_ = ping.Send(packets)
			if _, err := ponged.Receive(true); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkDelivery sends 256 KB at a time, and lets only two such batches be
// under way, so that every datagram counted has arrived.
func BenchmarkDelivery(b *testing.B) {
	const batchSize, room = 256_000, 2 << 20
	if newNetwork(b, false).ReceiveBufferLimit(loopback.ReceiveBuffer) < room {
		b.Skip("the system's limit on receive buffers is too low")
	}
	for _, size := range []int{250, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			benchmarkKinds(b, func(b *testing.B, open func() (pub, sub Conn)) {
				pub, sub := open()
				underWay, arrived := make(chan struct{}, 2), 0
				serve(b, sub, func(packets []Packet) {
					for _, p := range packets {
						for arrived += len(p.Data); arrived >= batchSize; arrived -= batchSize {
							<-underWay
						}
					}
				})
				packets := []Packet{numbered(batchSize/size, size)}
				b.SetBytes(batchSize)
				for b.Loop() {
					underWay <- struct{}{}
					check(b, pub.Send(packets))
				}
				b.ReportMetric(float64(b.N*batchSize/size)/b.Elapsed().Seconds(), "datagrams/s")
			})
		})
	}
}
