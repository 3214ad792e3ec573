package site

import (
	"context"
	"slices"

	"github.com/opscast/opscast/services/broker/internal/store"
)

const maxMarks = 1024

// A mark is the last sample that was kept of one publisher, whose name is hashed
// because its topic may be encrypted.
type mark struct {
	Voice string `json:"publisher"`
	ID    int64  `json:"id"`
}

// marks stop a topic's history from being kept again each time that a keeper
// subscribes. They are nil for a topic with no history.
type marks struct {
	note *store.Note[[]mark]
	list []mark // the latest to speak is last
	last voice
}

func loadMarks(ctx context.Context, conn *store.Conn, kept string, needed bool) (*marks, error) {
	if !needed {
		return nil, nil
	}
	note, err := store.LoadNote[[]mark](ctx, conn, store.Token(kept), "marks")
	return &marks{note: note, list: note.Value}, err
}

// admit reports whether a sample is new, and notes it.
func (m *marks) admit(v voice, s *sample) bool {
	if m == nil {
		return true
	}
	if v != m.last || len(m.list) == 0 {
		current := mark{Voice: store.Token(v.Source.String() + " " + v.Publisher), ID: -1}
		if i := slices.IndexFunc(m.list, func(old mark) bool { return old.Voice == current.Voice }); i >= 0 {
			current = m.list[i]
			m.list = slices.Delete(m.list, i, i+1)
		}
		m.list, m.last = append(m.list[max(0, len(m.list)+1-maxMarks):], current), v
	}
	current := &m.list[len(m.list)-1]
	if s.History && s.ID <= current.ID {
		return false
	}
	current.ID = s.ID
	return true
}

func (m *marks) save(ctx context.Context) error {
	if m == nil {
		return nil
	}
	return m.note.Save(ctx, m.list)
}
