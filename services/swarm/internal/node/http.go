package node

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
)

// Handler returns what gives the channel to media players, at the path /. A file can
// be read from any place while it is still being fetched; a live channel starts near
// its newest block.
func (n *Node) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		// A player may pause for any time. The server bounds how many there are.
		control := http.NewResponseController(w)
		_ = errors.Join(control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{}))
		// What a swarm carries must never be taken for a page.
		w.Header().Set("Content-Type", "application/octet-stream")
		if n.channel.ID.Live {
			n.playLive(w, r)
		} else {
			n.playFile(w, r)
		}
	})
	return mux
}

func (n *Node) playLive(w http.ResponseWriter, r *http.Request) {
	blocks := n.channel.NewReader(n.Stats().Next-edgeBlocks, false)
	defer blocks.Close()
	for control := http.NewResponseController(w); r.Method == http.MethodGet && control.Flush() == nil; {
		b, err := blocks.Next(r.Context())
		if errors.Is(err, io.EOF) {
			return
		} else if err == nil {
			_, err = w.Write(b.Data)
		}
		if err != nil {
			panic(http.ErrAbortHandler) // so that the player does not take this for the end
		}
	}
}

func (n *Node) playFile(w http.ResponseWriter, r *http.Request) {
	file := &fileReader{ctx: r.Context(), blocks: n.channel.NewReader(0, true)}
	defer file.blocks.Close()
	err := n.channel.Await(file.ctx, func(s exchange.Stats) bool { return s.End > 0 })
	if err == nil {
		err = file.load(n.Stats().End - 1)
	}
	if err != nil {
		http.Error(w, "the file is not available", http.StatusServiceUnavailable)
		return
	}
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(file, 0, file.offset+int64(len(file.data))))
}

// A fileReader waits for the blocks that it reads. It is for one goroutine.
type fileReader struct {
	ctx    context.Context
	blocks *exchange.Reader
	offset int64 // of data
	data   []byte
}

func (f *fileReader) load(index int64) error {
	f.blocks.MoveTo(index)
	b, err := f.blocks.Next(f.ctx)
	if err == nil {
		f.offset, f.data = index*content.FileBlockSize, b.Data
	}
	return err
}

func (f *fileReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if at < f.offset || at >= f.offset+int64(len(f.data)) {
			if err := f.load(at / content.FileBlockSize); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], f.data[at-f.offset:])
	}
	return n, nil
}
