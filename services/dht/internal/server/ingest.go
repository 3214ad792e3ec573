package server

import (
	"context"
	"time"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/dht/internal/krpc"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/pipeline"
	"github.com/opscast/opscast/services/dht/internal/store"
)

const (
	maxBatchCrawls = 8192
	maxBatchPeers  = 2 << 20
	// retryTime is the longest wait after a lookup that failed.
	retryTime = 30 * time.Second
)

// A batch is what one write to the store counts.
type batch struct {
	crawls []store.Crawl
	failed []magnet.Hash
	peers  int
}

func (b *batch) full() bool {
	return len(b.crawls)+len(b.failed) >= maxBatchCrawls || b.peers >= maxBatchPeers
}

// ingest writes whatever has queued since its last write, so batches grow with the
// load. If the store falls behind, the reliable topic slows the crawlers.
func (s *Server) ingest(ctx context.Context) error {
	for tick := time.Tick(period); ; {
		stopping := ctx.Err()
		var b batch
		for !b.full() {
			sample, ok := s.sightings.TryNext()
			if !ok {
				break
			}
			s.take(&b, sample)
		}
		s.write(ctx, &b)
		if stopping != nil {
			return stopping
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

// take adds a lookup to the batch. This is as far as an address gets.
func (s *Server) take(b *batch, sample ops.Sample[*pipeline.Sightings]) {
	found, now := sample.Data, time.Now()
	s.with(func(r roster) { r.finish(sample.Publisher, found.Hash) })
	if found.Nodes <= 0 {
		b.failed = append(b.failed, found.Hash)
		return
	}
	peers := make([]store.Peer, len(found.Peers)/krpc.AddrSize)
	for i := range peers {
		addr := krpc.ReadAddr(found.Peers[i*krpc.AddrSize:])
		peers[i] = store.Peer{Item: s.opts.Hasher.Item(uint64(addr)), Place: s.locate(addr.IP())}
	}
	b.crawls = append(b.crawls, store.Crawl{Hash: found.Hash, Time: now, Due: now.Add(s.opts.Interval), Peers: peers})
	b.peers += len(peers)
}

func (s *Server) write(ctx context.Context, b *batch) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	s.failed.Add(int64(len(b.failed)))
	s.check(ctx, s.Store.Schedule(ctx, time.Now().Add(min(retryTime, s.opts.Interval)), b.failed...))
	if err := s.Store.Record(ctx, b.crawls); err != nil {
		s.failed.Add(int64(len(b.crawls)))
		s.check(ctx, err)
		return
	}
	s.crawls.Add(int64(len(b.crawls)))
	s.seen.Add(int64(b.peers))
}
