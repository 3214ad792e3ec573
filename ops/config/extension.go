package config

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"
)

const (
	transportWords = "multicast udp tcp inprocess"
	encodingWords  = "ops msgpack"
	deliveryWords  = "classic stream reliable"
)

// extensions holds the extension elements of one topic, channel or domain. Those that it leaves out are empty or nil.
type extensions struct {
	encoding     Encoding
	delivery     Delivery
	keyFile      string
	maxRate      *int64
	historyDepth *int
	lifespan     *time.Duration
}

func (s *section) extensions() extensions {
	x := extensions{keyFile: s.keyFile()}
	word(s, "encoding", encodingWords, &x.encoding)
	word(s, "delivery", deliveryWords, &x.delivery)
	if n, ok := s.integer("maxRate", 64); ok {
		x.maxRate = &n
	}
	if n, ok := s.integer("historyDepth", 32); ok {
		x.historyDepth = new(int(n))
	}
	if n, ok := s.integer("lifespan", millisBits); ok {
		x.lifespan = new(time.Duration(n) * time.Millisecond)
	}
	return x
}

// applyTo sets what is stated. Nothing can take a key away.
func (x extensions) applyTo(t *Topic) {
	t.Encoding = cmp.Or(x.encoding, t.Encoding)
	t.Delivery = cmp.Or(x.delivery, t.Delivery)
	t.KeyFile = cmp.Or(x.keyFile, t.KeyFile)
	t.MaxRate = *cmp.Or(x.maxRate, &t.MaxRate)
	t.HistoryDepth = *cmp.Or(x.historyDepth, &t.HistoryDepth)
	t.Lifespan = *cmp.Or(x.lifespan, &t.Lifespan)
}

// keyFile returns an absolute path, so that a later change of directory cannot make it mean another file.
func (s *section) keyFile() string {
	el := s.children["keyFile"]
	if el == nil {
		return ""
	}
	s.keysRead[el] = true
	path := strings.TrimSpace(content(el))
	if path == "" {
		s.errorf(s.at(el), "empty; name the file that holds the key")
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(s.file), path)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		s.errorf(s.at(el), "%v", err)
	}
	return path
}

// checkKeysUsed refuses a key that stands where it is not read, since its author believes that something is encrypted.
func (r *reader) checkKeysUsed() {
	for _, el := range r.doc.elements {
		if strings.EqualFold(el.Tag, "keyFile") && !r.keysRead[el] {
			r.errorf(place{file: r.file, line: r.doc.lines[el], element: el.Tag},
				"this key would not be used; write it once, directly in a topic, a channel or a domain")
		}
	}
}
