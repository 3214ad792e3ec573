// Package magnet reads magnet links, and splits their names into words.
package magnet

import (
	"encoding/base32"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxName is the longest name, in characters.
const MaxName = 500

// A Hash is the info hash of a torrent.
type Hash [20]byte

// ParseHash reads a hash in hex or base32, in either case.
func ParseHash(text string) (h Hash, err error) {
	var raw []byte
	switch len(text) {
	case 40:
		raw, err = hex.DecodeString(text)
	case 32:
		raw, err = base32.StdEncoding.DecodeString(strings.ToUpper(text))
	default:
		return h, fmt.Errorf("an info hash has 40 hex or 32 base32 characters, and this one has %d", utf8.RuneCountInString(text))
	}
	if err != nil || len(raw) != len(h) {
		return h, errors.New("the info hash is neither 40 of 0-9 and A-F, nor 32 of A-Z and 2-7")
	}
	return Hash(raw), nil
}

// String returns the hash in lower-case hex.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// A Link is what is kept of a magnet link. Its trackers may hold private keys, and are not.
type Link struct {
	Hash Hash
	Name string
}

// String returns the link in its usual form.
func (l Link) String() string {
	text := "magnet:?xt=urn:btih:" + l.Hash.String()
	if l.Name != "" {
		text += "&dn=" + strings.ReplaceAll(url.QueryEscape(l.Name), "+", "%20")
	}
	return text
}

// Parse reads a magnet link or a bare info hash. Its errors are meant for whoever typed it.
func Parse(text string) (Link, error) {
	text = strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	query, ok := cutPrefixFold(text, "magnet:?")
	if !ok {
		hash, err := ParseHash(text)
		if err != nil {
			return Link{}, errors.New("this is not a magnet link: one looks like magnet:?xt=urn:btih:HASH")
		}
		return Link{Hash: hash}, nil
	}
	if strings.Contains(strings.ToLower(query), "magnet:?") {
		return Link{}, errors.New("there are several magnet links here: submit one at a time")
	}
	var topics []string
	var name string
	// Not url.ParseQuery, which refuses the bare % and ; that real links have in their names.
	for field := range strings.SplitSeq(strings.ReplaceAll(query, "&amp;", "&"), "&") {
		key, value, _ := strings.Cut(field, "=")
		value = unescape(value)
		switch key, _, _ = strings.Cut(strings.ToLower(key), "."); key {
		case "xt":
			topics = append(topics, value)
		case "dn":
			name = tidy(value)
		}
	}
	if n := utf8.RuneCountInString(name); n > MaxName {
		return Link{}, fmt.Errorf("the name has %d characters, and the limit is %d", n, MaxName)
	}
	hash, err := onlyHash(topics)
	return Link{hash, name}, err
}

var escapes = regexp.MustCompile(`\+|%[[:xdigit:]]{2}`)

// unescape decodes a value as browsers do: a % that starts no escape stands for itself.
func unescape(value string) string {
	return escapes.ReplaceAllStringFunc(value, func(escape string) string {
		plain, _ := url.QueryUnescape(escape) // it is well formed
		return plain
	})
}

func onlyHash(topics []string) (hash Hash, err error) {
	found := false
	for _, topic := range topics {
		if text, ok := cutPrefixFold(topic, "urn:btih:"); ok {
			next, err := ParseHash(strings.TrimSpace(text))
			if err != nil {
				return hash, err
			}
			if found && next != hash {
				return hash, errors.New("the link names several torrents: submit one at a time")
			}
			hash, found = next, true
		}
	}
	if !found {
		return hash, errors.New("the link has no BitTorrent v1 info hash (xt=urn:btih:)")
	}
	return hash, nil
}

func cutPrefixFold(text, prefix string) (string, bool) {
	if len(text) < len(prefix) || !strings.EqualFold(text[:len(prefix)], prefix) {
		return text, false
	}
	return text[len(prefix):], true
}

// tidy makes a name one line of UTF-8, with nothing that reorders the text around it.
func tidy(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(name, "\uFFFD"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	}), " ")
}
