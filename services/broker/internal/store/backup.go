package store

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A backup is a zip file: an index, and JetStream's snapshot of each topic, which
// keeps the numbers and times of entries.
const (
	backupVersion = 1
	indexName     = "opsbroker-backup.json"
	maxIndex      = 256 << 20
	chunkSize     = 128 << 10
)

type index struct {
	Version int                        `json:"version"`
	Topics  []snapshot                 `json:"topics"`
	Notes   map[string]json.RawMessage `json:"notes"`
}

type snapshot struct {
	Config jetstream.StreamConfig `json:"config"`
	State  json.RawMessage        `json:"state"`
}

// Backup writes every topic and note to w, and returns the number of topics.
func (c *Conn) Backup(ctx context.Context, w io.Writer) (int, error) {
	x := index{Version: backupVersion, Notes: map[string]json.RawMessage{}}
	// Notes go first, so that no position is ahead of its topic.
	err := c.eachNote(ctx, notesRoot+">", func(m stored) error {
		if !strings.HasPrefix(m.Subject, notesRoot+Leases+".") {
			x.Notes[m.Subject] = m.Data
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	topics, err := c.Topics(ctx)
	if err != nil {
		return 0, err
	}
	archive := zip.NewWriter(w)
	for _, t := range topics {
		file, err := archive.CreateHeader(&zip.FileHeader{Name: t.config.Name, Modified: time.Now()}) // compressed already
		if err != nil {
			return 0, err
		}
		s, err := t.snapshot(ctx, file)
		if err != nil {
			return 0, t.Wrap(err)
		}
		x.Topics = append(x.Topics, s)
	}
	file, err := archive.Create(indexName)
	if err != nil {
		return 0, err
	}
	return len(topics), cmp.Or(json.NewEncoder(file).Encode(x), archive.Close())
}

func (t *Topic) snapshot(ctx context.Context, w io.Writer) (s snapshot, err error) {
	inbox, err := t.c.nc.SubscribeSync(t.c.nc.NewInbox())
	if err != nil {
		return s, err
	}
	defer func() { _ = inbox.Unsubscribe() }()
	reconnects := t.c.nc.Stats().Reconnects
	// Asked only once: a second snapshot would mix with the first.
	request := fmt.Appendf(nil, `{"deliver_subject":%q,"no_consumers":true,"chunk_size":%d}`, inbox.Subject, chunkSize)
	if s, err = askOnce[snapshot](ctx, t.c, jetstream.DefaultAPIPrefix+"STREAM.SNAPSHOT."+t.config.Name, request); err != nil {
		return s, err
	}
	for {
		m, err := nextWithin(ctx, inbox, patience)
		switch {
		case err != nil:
			return s, fmt.Errorf("the snapshot broke off: %w", err)
		case t.c.nc.Stats().Reconnects != reconnects:
			return s, errors.New("the connection broke during the snapshot")
		case len(m.Data) == 0:
			if status := m.Header.Get("Status"); status != "" && status != "204" {
				return s, fmt.Errorf("the snapshot broke off: %s %s", status, m.Header.Get("Description"))
			}
			return s, nil
		}
		if _, err := w.Write(m.Data); err != nil {
			return s, err
		}
		if m.Reply != "" {
			if err := m.Respond(nil); err != nil {
				return s, err
			}
		}
	}
}

func askOnce[Reply any](ctx context.Context, c *Conn, subject string, request []byte) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return ask[Reply](ctx, c, &nats.Msg{Subject: subject, Data: request})
}

// Restore adds the topics and notes of a backup, with as many replicas as new
// topics get here. It replaces no topic, and after a failure removes what it added.
func (c *Conn) Restore(ctx context.Context, r io.ReaderAt, size int64) (n int, err error) {
	archive, x, err := openBackup(r, size)
	if err != nil {
		return 0, err
	}
	for _, s := range x.Topics {
		name := s.Config.Metadata[nameKey]
		if _, err := c.Open(ctx, name); !errors.Is(err, ErrUnknownTopic) {
			return 0, cmp.Or(err, topicError(name, ErrExists))
		}
	}
	if err := c.PrepareNotes(ctx, 0); err != nil {
		return 0, err
	}
	var added []*Topic
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
			defer cancel()
			for _, t := range added {
				err = errors.Join(err, t.Wrap(t.Delete(ctx)))
			}
		}
	}()
	for _, s := range x.Topics {
		t, err := c.restoreTopic(ctx, archive, s)
		if err != nil {
			return 0, topicError(s.Config.Metadata[nameKey], err)
		}
		added = append(added, t)
	}
	for subject, value := range x.Notes {
		note := Note[json.RawMessage]{c: c, subject: subject, writer: indexName}
		if err := note.Save(ctx, value); err != nil && !errors.Is(err, ErrConflict) { // a running keeper's stays
			return 0, err
		}
	}
	return len(added), nil
}

func openBackup(r io.ReaderAt, size int64) (archive *zip.Reader, x index, err error) {
	var file io.ReadCloser
	var data []byte
	if archive, err = zip.NewReader(r, size); err == nil {
		file, err = archive.Open(indexName)
	}
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxIndex))
	}
	if err := cmp.Or(err, json.Unmarshal(data, &x)); err != nil {
		return nil, x, fmt.Errorf("it is not a whole backup: %w", err)
	}
	if x.Version != backupVersion {
		return nil, x, fmt.Errorf("the backup has version %d, and this program reads %d", x.Version, backupVersion)
	}
	for subject := range x.Notes {
		if !strings.HasPrefix(subject, notesRoot) {
			return nil, x, fmt.Errorf("the backup has a note on the foreign subject %q", subject)
		}
	}
	return archive, x, nil
}

func (c *Conn) restoreTopic(ctx context.Context, archive *zip.Reader, s snapshot) (*Topic, error) {
	// The checksum comes at the end, by when the broker may have taken the rest.
	if err := copyFile(io.Discard, archive, s.Config.Name); err != nil {
		return nil, fmt.Errorf("the backup is damaged: %w", err)
	}
	s.Config.Name, s.Config.Replicas = streamName(s.Config.Metadata[nameKey]), c.replicas
	request, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	type start struct {
		Subject string `json:"deliver_subject"`
	}
	to, err := askOnce[start](ctx, c, jetstream.DefaultAPIPrefix+"STREAM.RESTORE."+s.Config.Name, request)
	if err != nil {
		return nil, err
	}
	if err := copyFile(chunkWriter{ctx, c, to.Subject}, archive, s.Config.Name); err != nil {
		return nil, err
	}
	// An empty chunk ends it. The answer takes as long as the topic is large.
	if _, err := ask[nothing](ctx, c, &nats.Msg{Subject: to.Subject}); err != nil {
		return nil, err
	}
	return c.openStream(ctx, s.Config.Name)
}

func copyFile(w io.Writer, archive *zip.Reader, name string) error {
	file, err := archive.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyBuffer(w, file, make([]byte, chunkSize))
	return err
}

type chunkWriter struct {
	ctx     context.Context
	c       *Conn
	subject string
}

func (w chunkWriter) Write(chunk []byte) (int, error) {
	ctx, cancel := context.WithTimeout(w.ctx, patience)
	defer cancel()
	m, err := w.c.nc.RequestWithContext(ctx, w.subject, chunk)
	for errors.Is(err, nats.ErrNoResponders) { // our broker has yet to hear of the one that takes it
		time.Sleep(retryPause)
		m, err = w.c.nc.RequestWithContext(ctx, w.subject, chunk)
	}
	if err != nil {
		return 0, err
	}
	if len(m.Data) > 0 {
		_, err := decode[nothing](m.Data)
		return 0, cmp.Or(err, errors.New("the broker ended the restore early"))
	}
	return len(chunk), nil
}
