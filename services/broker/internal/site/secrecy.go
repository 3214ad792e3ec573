package site

import (
	"errors"
	"fmt"

	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/services/broker/internal/entry"
)

// Secrecy says how the samples of encrypted topics come out of a store. They always
// go in encrypted, under the first key of their topic.
type Secrecy struct {
	// KeyFiles hold more keys to try: retired ones, or another site's.
	KeyFiles []string
	// ClearText lets samples pass between an encrypted topic and one that is not.
	ClearText bool
}

// keys reads the files each time, so that keys can change without a restart.
func (s Secrecy) keys(t *config.Topic) (keys []keyfile.Key, err error) {
	paths := s.KeyFiles
	if t.KeyFile != "" {
		paths = append([]string{t.KeyFile}, paths...)
	}
	for _, path := range paths {
		more, err := keyfile.Load(path)
		if err != nil {
			return nil, fmt.Errorf("topic %s: %w", t.Name, err)
		}
		keys = append(keys, more...)
	}
	return keys, nil
}

func (s Secrecy) seal(body []byte, from *config.Topic, kept string) ([]byte, error) {
	if from.KeyFile == "" {
		return body, nil
	}
	keys, err := s.keys(from)
	if err != nil {
		return nil, err
	}
	return entry.Seal(body, keys[0], kept)
}

// unpack returns the samples in an entry of the kept topic, if they may go on to.
func (s Secrecy) unpack(body []byte, kept string, to *config.Topic) (samples []entry.Sample, summary entry.Summary, err error) {
	sealed := entry.IsSealed(body)
	switch {
	case s.ClearText:
	case sealed && to.KeyFile == "":
		return nil, summary, errors.New("it is encrypted, but the topic has no keyFile here; --clear-text with --key publishes it all the same")
	case !sealed && to.KeyFile != "":
		return nil, summary, errors.New("it was not encrypted, so anyone may have written it, but the topic has a keyFile here; --clear-text publishes it all the same")
	}
	if sealed {
		keys, err := s.keys(to)
		if err != nil {
			return nil, summary, err
		}
		if body, err = entry.Open(body, keys, kept); err != nil {
			return nil, summary, err
		}
	}
	return entry.Samples(body)
}
