package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/services/dht/internal/magnet"
)

// Put is the operator's Add. It also brings back a magnet that was removed, and renames
// one whose link has another name. It returns how many are new, and how many were renamed.
func (s *Store) Put(ctx context.Context, now time.Time, links ...magnet.Link) (added, renamed int, err error) {
	if added, err = s.Add(ctx, now, links...); err != nil {
		return 0, 0, err
	}
	err = s.edit(ctx, links, func(m *Magnet, name string) bool {
		switch {
		case m.Removed:
			m.Removed, m.Added = false, now
			added++
		case name != "" && name != m.Name:
			renamed++
		default:
			return false
		}
		m.Name = name
		return true
	})
	return added, renamed, err
}

// Remove drops all that is known of magnets, and returns how many there were.
func (s *Store) Remove(ctx context.Context, links ...magnet.Link) (removed int, err error) {
	err = s.edit(ctx, links, func(m *Magnet, _ string) bool {
		if m.Removed {
			return false
		}
		*m = Magnet{Hash: m.Hash, Removed: true}
		removed++
		return true
	})
	return removed, err
}

// edit calls change once for each magnet that is stored, with the last name that the links
// give it. Those that it changes are due at once.
func (s *Store) edit(ctx context.Context, links []magnet.Link, change func(m *Magnet, name string) bool) error {
	var rows []row
	names := map[magnet.Hash]string{}
	for _, link := range links {
		before, repeat := names[link.Hash]
		if names[link.Hash] = cmp.Or(link.Name, before); !repeat {
			rows = append(rows, row{hash: link.Hash, due: time.UnixMilli(0)})
		}
	}
	return s.backend.rewrite(ctx, rows, nil, func(string) error {
		for i := range rows {
			if err := rows[i].edit(func(m *Magnet) bool { return change(m, names[m.Hash]) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// edit leaves a row with a record only if there is something to write.
func (r *row) edit(change func(*Magnet) bool) (err error) {
	if r.record == nil {
		return nil
	}
	var m Magnet
	if err := cmp.Or(msgpack.Unmarshal(r.record, &m), r.sketch.Check()); err != nil {
		return fmt.Errorf("magnet %s: %w", r.hash, err)
	}
	if r.record = nil; !change(&m) {
		return nil
	}
	if r.removed = m.Removed; r.removed {
		r.sketch = nil
	}
	r.record, err = msgpack.Marshal(&m)
	return err
}
