// Package origin is where a swarm's data starts: files found by content hash in a
// catalogue, and live channels in rings on disk.
package origin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/store"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

// Options are the settings of an [Origin].
type Options struct {
	// Dir holds the catalogue and the rings.
	Dir string
	// Paths are the files and folders to serve. They replace the catalogue; with
	// none, the files that are in it are served.
	Paths []string
	// Allow lists the live channels that may be fed from other machines.
	Allow []content.ID
}

// An Origin serves files and live channels.
type Origin struct {
	host      *exchange.Host
	opts      Options
	member    *tracker.Member
	catalogue catalogue
	files     []Entry
	open      exchange.Table

	mu   sync.Mutex
	live map[content.ID]*liveChannel
}

// New opens an origin's data, and brings its catalogue up to date.
func New(ctx context.Context, host *exchange.Host, contact tracker.Contact, opts Options) (o *Origin, err error) {
	o = &Origin{host: host, opts: opts, live: map[content.ID]*liveChannel{}}
	o.open.Start = o.startFile
	if o.member, err = tracker.NewMember(contact, host, o.holdings, host.Log); err != nil {
		return nil, err
	}
	if o.catalogue, err = openCatalogue(ctx, opts.Dir); err != nil {
		return nil, err
	}
	if err = o.loadFiles(ctx); err == nil {
		err = o.loadRings()
	}
	if err != nil {
		return nil, errors.Join(err, o.close())
	}
	return o, nil
}

func (o *Origin) loadFiles(ctx context.Context) error {
	data, err := os.Stat(o.opts.Dir)
	if err != nil {
		return err
	}
	paths, err := expand(o.opts.Paths, data)
	if len(o.opts.Paths) == 0 {
		paths, err = o.remembered(ctx)
	}
	if err == nil {
		// A new build may well have the size and the time of the old one.
		err = o.catalogue.set(ctx, paths, len(o.opts.Paths) == 0)
	}
	if err == nil {
		o.files, err = o.catalogue.entries(ctx, "ORDER BY path")
	}
	return err
}

// remembered returns the files of the catalogue that are still there.
func (o *Origin) remembered(ctx context.Context) (paths []string, err error) {
	entries, err := o.catalogue.entries(ctx, "")
	for _, e := range entries {
		if info, err := os.Stat(e.Path); err == nil && info.Mode().IsRegular() {
			paths = append(paths, e.Path)
		} else {
			o.host.Log.Warn("a file has gone, and leaves the catalogue", "file", e.Path)
		}
	}
	return paths, err
}

// Files returns the files that are served.
func (o *Origin) Files() []Entry { return o.files }

// Run serves until ctx ends, and then closes the origin's data.
func (o *Origin) Run(ctx context.Context) error {
	var reporting sync.WaitGroup
	reporting.Go(func() { o.member.Run(ctx) })
	o.host.Serve(ctx, exchange.Service{Open: o.channel, Feed: o.feed})
	reporting.Wait()
	o.open.Wait()
	return o.close()
}

func (o *Origin) close() error {
	err := o.catalogue.db.Close()
	for _, l := range o.live {
		err = errors.Join(err, l.ring.Sync(), l.ring.Close())
	}
	return err
}

func (o *Origin) holdings() tracker.Holdings {
	o.mu.Lock()
	defer o.mu.Unlock()
	holdings := tracker.Holdings{}
	for _, e := range o.files {
		holdings[e.ID] = interval.Range(0, content.FileBlocks(e.Size))
	}
	for id, l := range o.live {
		holdings[id] = l.ring.Held()
	}
	return holdings
}

func (o *Origin) channel(id content.ID) (*exchange.Channel, func(), error) {
	if !id.Live {
		return o.open.Open(id)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if l := o.live[id]; l != nil {
		return l.channel, func() {}, nil
	}
	return nil, nil, exchange.ErrUnknown
}

func (o *Origin) startFile(id content.ID) (*exchange.Channel, func(context.Context), error) {
	entries, err := o.catalogue.entries(context.Background(), "WHERE hash = ? AND modified != -1", id.Bytes[:])
	if err != nil {
		return nil, nil, err
	}
	for _, e := range entries {
		file, err := os.Open(e.Path)
		if err != nil {
			o.host.Log.Warn("cannot serve a file", "error", err)
			continue
		}
		keep := func(ctx context.Context) {
			<-ctx.Done()
			file.Close()
		}
		return o.host.Offer(id, &fileSource{e, file, o.catalogue}), keep, nil
	}
	return nil, nil, exchange.ErrUnknown
}

// A fileSource reads a file of the catalogue, and verifies what it reads.
type fileSource struct {
	Entry
	file      *os.File
	catalogue catalogue
}

func (f *fileSource) Held() interval.Set { return interval.Range(0, f.End()) }

func (f *fileSource) End() int64 { return content.FileBlocks(f.Size) }

func (f *fileSource) Get(index int64, b *swarmmsg.Block) (err error) {
	offset := index * content.FileBlockSize
	b.Index, b.Data = index, store.Resize(b.Data, int(min(f.Size-offset, content.FileBlockSize)))
	if b.Proof, err = f.catalogue.proof(f.ID, index); err != nil {
		return err
	}
	if _, err = f.file.ReadAt(b.Data, offset); err == nil {
		if _, err = f.ID.Verify(b); err == nil {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("%s is no longer the file that was hashed: %w", f.Path, err), f.catalogue.distrust(f.Path))
}
