package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

const (
	// Abandoned is how long a blob with no entry may go without a new part,
	// before it counts as left by a sender that died.
	Abandoned = 10 * time.Minute
	// cleanUpTime bounds the tidying after a failure or an interrupt.
	cleanUpTime = 3 * time.Second
)

// A Blob is content that is stored in parts. Its entry is written after the last
// of them, so readers see all of it or nothing.
type Blob struct {
	// Name and Mode are set for a file. They come from the sender, unchecked.
	Name   string      `json:"name,omitempty"`
	Mode   fs.FileMode `json:"mode,omitempty"`
	Size   int64       `json:"size"`
	SHA256 string      `json:"sha256"`
	// First is the number of its first part.
	First uint64 `json:"first"`

	t  *Topic
	id string
}

// AppendBlob is Append for the b.Size bytes of content.
func (t *Topic) AppendBlob(ctx context.Context, id string, b Blob, content io.Reader) error {
	b.t, b.id = t, rand.Text()
	if err := b.putParts(ctx, content); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
		defer cancel()
		_ = t.c.purge(ctx, t.config.Name, b.parts()) // else Sweep will
		return err
	}
	description, err := json.Marshal(b)
	if err == nil {
		_, err = t.put(ctx, "log."+b.id, id, description)
	}
	return err
}

func (b *Blob) parts() string { return b.t.subject("part." + b.id) }

func (b *Blob) putParts(ctx context.Context, content io.Reader) error {
	t := b.t
	// Refusing early spares the older messages that would have made room.
	if overhead := (b.Size/int64(t.c.maxEntry) + 2) * headerRoom; t.MaxSize > 0 && b.Size+overhead > t.MaxSize {
		return fmt.Errorf("%d bytes, and up to %d of headers, do not fit its size limit of %d", b.Size, overhead, t.MaxSize)
	}
	if t.MaxSize == 0 { // else it makes its own room
		if err := t.c.hasRoom(ctx, b.Size*int64(t.Replicas)); err != nil {
			return fmt.Errorf("no room for %d bytes: %w", b.Size, err)
		}
	}
	hash, buffer, count := sha256.New(), make([]byte, min(int64(t.c.maxEntry), b.Size)), uint64(0)
	for left := b.Size; left > 0; count++ {
		part := buffer[:min(int64(len(buffer)), left)]
		if _, err := io.ReadFull(content, part); err != nil {
			return fmt.Errorf("reading %s: %w", b.Name, err)
		}
		hash.Write(part)
		seq, err := t.put(ctx, "part."+b.id, fmt.Sprint(b.id, "-", count), part)
		if err != nil {
			return err
		}
		if left -= int64(len(part)); count == 0 {
			b.First = seq
		}
	}
	if _, err := io.ReadFull(content, make([]byte, 1)); err == nil {
		return fmt.Errorf("%s grew while it was being sent", b.Name)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	b.SHA256 = hex.EncodeToString(hash.Sum(nil))
	counts, err := t.c.count(ctx, t.config.Name, b.parts())
	if err == nil && counts[b.parts()] != count {
		return errors.New("its first parts were removed before the last had been sent")
	}
	return err
}

// Copy writes the content to w, and fails at the end if its hash is wrong. If
// retention has taken any of it, the error is ErrExpired.
func (b *Blob) Copy(ctx context.Context, w io.Writer) error {
	parts := scan{c: b.t.c, stream: b.t.config.Name, subjects: b.parts(), next: b.First}
	hash, size := sha256.New(), int64(0)
	for size < b.Size {
		m, err := parts.peek(ctx)
		if errors.Is(err, errNoEntry) || err == nil && size == 0 && m.Seq != b.First {
			break
		} else if err != nil {
			return err
		}
		parts.skip()
		hash.Write(m.Data)
		if _, err := w.Write(m.Data); err != nil {
			return err
		}
		size += int64(len(m.Data))
	}
	if size == b.Size && hex.EncodeToString(hash.Sum(nil)) == b.SHA256 {
		return nil
	}
	if now, err := b.t.Refresh(ctx); err != nil {
		return err
	} else if now.First > b.First {
		return ErrExpired
	}
	return errors.New("the content does not match its SHA-256")
}

// Sweep removes the parts that have no entry, and none newer than idle.
func (t *Topic) Sweep(ctx context.Context, idle time.Duration) error {
	stream := t.config.Name
	counts, err := t.c.count(ctx, stream, t.subject(">"))
	if err != nil {
		return err
	}
	for subject := range counts {
		id, isPart := strings.CutPrefix(subject, t.subject("part."))
		if !isPart || counts[t.subject("log."+id)] > 0 {
			continue
		}
		last, err := t.c.get(ctx, stream, query{Last: subject})
		if err == nil && time.Since(last.Time) >= idle {
			// The counts may be a follower's, so the leader has the last word.
			if _, err = t.c.get(ctx, stream, query{Last: t.subject("log." + id)}); errors.Is(err, errNoEntry) {
				err = t.c.purge(ctx, stream, subject)
			}
		}
		if err != nil && !errors.Is(err, errNoEntry) {
			return err
		}
	}
	return nil
}
