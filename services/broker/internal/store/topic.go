package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// MaxName is the longest name of a topic or subscriber, in bytes.
	MaxName = 255

	// The root of all subjects holds the version of the layout.
	root    = "opscast.v1."
	nameKey = "opscast.name"
	idKey   = "opscast.id"
	kindKey = "opscast.kind"
	// limitedKey marks a topic that has, or once had, a limit of age or size.
	limitedKey = "opscast.limited"

	minAge  = time.Second
	minSize = 4 << 20 // several of the largest entries
)

// Kind says what a topic holds.
type Kind string

// The kinds of topic.
const (
	Messages Kind = "messages" // messages and files
	Samples  Kind = "samples"  // the samples of an OPS topic
)

// Settings say how much a topic keeps. Zero values keep everything.
type Settings struct {
	// MaxAge and MaxSize, in bytes, make the oldest messages give way.
	MaxAge  time.Duration
	MaxSize int64
	// Replicas is how many brokers hold the topic: by default 3 in a cluster.
	Replicas int
}

// Check refuses settings that cannot work.
func (s Settings) Check() error {
	switch {
	case s.MaxAge != 0 && s.MaxAge < minAge:
		return fmt.Errorf("the age limit must be at least %v", minAge)
	case s.MaxSize != 0 && s.MaxSize < minSize:
		return fmt.Errorf("the size limit must be at least %d MiB", minSize>>20)
	case s.Replicas < 0 || s.Replicas > 5:
		return errors.New("the number of replicas must be from 1 to 5")
	}
	return nil
}

func (s Settings) apply(config *jetstream.StreamConfig) {
	config.MaxAge, config.MaxBytes, config.Replicas = s.MaxAge, cmp.Or(s.MaxSize, -1), cmp.Or(s.Replicas, config.Replicas)
	config.Duplicates = min(repeatWindow, cmp.Or(s.MaxAge, repeatWindow)) // the server allows no more than MaxAge
	if s.MaxAge > 0 || s.MaxSize > 0 {
		config.Metadata = maps.Clone(config.Metadata)
		config.Metadata[limitedKey] = "yes"
	}
	config.Discard = jetstream.DiscardNew
	if s.MaxSize > 0 {
		config.Discard = jetstream.DiscardOld
	}
}

// Info describes a topic at one moment.
type Info struct {
	Name string
	Kind Kind
	Settings
	// Bytes is its size in one broker's store.
	Bytes uint64
	// First and Last are the numbers of its oldest and newest entries.
	First, Last uint64
	// Updated is when the newest was stored.
	Updated time.Time
	// Leader names the broker that orders it, and Behind those whose copies are
	// out of date or out of reach.
	Leader string
	Behind []string
}

// A Topic is one topic, from its creation to its deletion. Its Info is from
// when it was opened.
type Topic struct {
	Info
	// ID tells it from every other, also one of the same name.
	ID        string
	c         *Conn
	config    jetstream.StreamConfig
	exclusive bool
}

// CheckName refuses a name that could not be shown or typed again.
func CheckName(what, name string) error {
	switch {
	case name == "" || len(name) > MaxName:
		return fmt.Errorf("a %s's name must have 1 to %d bytes, not %d", what, MaxName, len(name))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%s %q: a name must be UTF-8 with no control characters", what, name)
	case name != strings.TrimSpace(name):
		return fmt.Errorf("%s %q: a name may not start or end with a space", what, name)
	}
	return nil
}

// Token turns any text into one word that means nothing to NATS or a file system.
func Token(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func streamName(topic string) string { return "opscast_" + Token(topic) }

func topicError(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("topic %q: %w", name, err)
}

// Wrap names the topic in an error, if there is one.
func (t *Topic) Wrap(err error) error { return topicError(t.Name, err) }

func (t *Topic) subject(rest string) string { return root + "topic." + t.ID + "." + rest }
func (t *Topic) wakeSubject() string        { return root + "wake." + t.ID }

// Create makes a topic. If there is one of that name, the error wraps ErrExists.
func (c *Conn) Create(ctx context.Context, name string, kind Kind, s Settings) (*Topic, error) {
	if err := cmp.Or(CheckName("topic", name), topicError(name, s.Check())); err != nil {
		return nil, err
	}
	if err := c.PrepareNotes(ctx, s.Replicas); err != nil {
		return nil, topicError(name, err)
	}
	t := &Topic{ID: rand.Text()}
	config := jetstream.StreamConfig{
		Name: streamName(name), Subjects: []string{t.subject(">")}, Replicas: c.replicas, AllowDirect: true,
		RePublish: &jetstream.RePublish{Source: t.subject(logs), Destination: t.wakeSubject(), HeadersOnly: true},
		Metadata:  map[string]string{nameKey: name, idKey: t.ID, kindKey: string(kind)},
	}
	s.apply(&config)
	if _, err := call[nothing](ctx, c, "STREAM.CREATE."+config.Name, config); err != nil {
		return nil, topicError(name, err)
	}
	return c.Open(ctx, name)
}

// Open finds a topic by name.
func (c *Conn) Open(ctx context.Context, name string) (*Topic, error) {
	if err := CheckName("topic", name); err != nil {
		return nil, err
	}
	t, err := c.openStream(ctx, streamName(name))
	return t, topicError(name, err)
}

// OpenKind is Open for a topic that must be of one kind.
func (c *Conn) OpenKind(ctx context.Context, name string, kind Kind) (*Topic, error) {
	t, err := c.Open(ctx, name)
	if err == nil && t.Kind != kind {
		return nil, t.Wrap(fmt.Errorf("it holds %s, not %s", t.Kind, kind))
	}
	return t, err
}

func (c *Conn) openStream(ctx context.Context, stream string) (t *Topic, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		t, err = c.describe(ctx, stream)
		return err
	})
	return t, err
}

func (c *Conn) describe(ctx context.Context, stream string) (*Topic, error) {
	s, err := ask[jetstream.StreamInfo](ctx, c, &nats.Msg{Subject: jetstream.DefaultAPIPrefix + "STREAM.INFO." + stream})
	if err != nil {
		return nil, err
	}
	meta := s.Config.Metadata
	t := &Topic{c: c, ID: meta[idKey], config: s.Config, Info: Info{
		Name: meta[nameKey], Kind: Kind(meta[kindKey]), Bytes: s.State.Bytes,
		Settings: Settings{MaxAge: s.Config.MaxAge, MaxSize: max(0, s.Config.MaxBytes), Replicas: s.Config.Replicas},
		First:    s.State.FirstSeq, Last: s.State.LastSeq, Updated: s.State.LastTime,
	}}
	if s.Cluster != nil && t.Replicas > 1 {
		if t.Leader = s.Cluster.Leader; t.Leader == "" {
			return nil, errBusy // a follower answered, perhaps with an old state
		}
		for _, peer := range s.Cluster.Replicas {
			if !peer.Current || peer.Offline {
				t.Behind = append(t.Behind, peer.Name)
			}
		}
	}
	return t, nil
}

// Refresh returns the topic as it is now.
func (t *Topic) Refresh(ctx context.Context) (*Topic, error) {
	now, err := t.c.openStream(ctx, t.config.Name)
	if err == nil && now.ID != t.ID {
		return nil, ErrUnknownTopic
	}
	return now, err
}

// Update replaces the topic's limits, and its replicas if s gives them.
func (t *Topic) Update(ctx context.Context, s Settings) error {
	if err := s.Check(); err != nil {
		return err
	}
	config := t.config
	s.apply(&config)
	_, err := call[nothing](ctx, t.c, "STREAM.UPDATE."+config.Name, config)
	return err
}

// Delete removes the topic and its notes.
func (t *Topic) Delete(ctx context.Context) error {
	// A repeated request finds that the first has worked.
	if _, err := call[nothing](ctx, t.c, "STREAM.DELETE."+t.config.Name, nothing{}); err != nil && !errors.Is(err, ErrUnknownTopic) {
		return err
	}
	return t.c.purge(ctx, notesStream, notesRoot+t.ID+".*")
}

// Topics returns all topics, by name.
func (c *Conn) Topics(ctx context.Context) (topics []*Topic, err error) {
	type page struct {
		Total   int
		Streams []string
	}
	for offset := 0; ; {
		p, err := call[page](ctx, c, "STREAM.NAMES", filter{Names: root + "topic.>", Offset: offset})
		if err != nil {
			return nil, err
		}
		for _, stream := range p.Streams {
			if t, err := c.openStream(ctx, stream); err == nil && t.ID != "" {
				topics = append(topics, t)
			} else if err != nil && !errors.Is(err, ErrUnknownTopic) {
				return nil, err
			}
		}
		if offset += len(p.Streams); offset >= p.Total || len(p.Streams) == 0 {
			slices.SortFunc(topics, func(a, b *Topic) int { return strings.Compare(a.Name, b.Name) })
			return topics, nil
		}
	}
}

// count returns how many entries each subject that fits a pattern has.
func (c *Conn) count(ctx context.Context, stream, pattern string) (map[string]uint64, error) {
	type page struct {
		Total int
		State jetstream.StreamState
	}
	counts := map[string]uint64{}
	for offset := 0; ; {
		p, err := call[page](ctx, c, "STREAM.INFO."+stream, filter{Count: pattern, Offset: offset})
		for subject, n := range p.State.Subjects {
			counts[subject] = n
		}
		if offset += len(p.State.Subjects); err != nil || offset >= p.Total || len(p.State.Subjects) == 0 {
			return counts, err
		}
	}
}
