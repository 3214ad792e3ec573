package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opscast/opscast/ops/internal/stream"
)

// A roll is what the publisher of a reliable topic must know of its subscribers,
// to tell whether those that matter have its samples.
type roll struct {
	expected []string
	members  map[string]int // of each expected name
	absent   string         // an expected name with no member
	// The last check was of the samples from since up to until, and met says that it passed.
	since, until uint64
	met          bool
	dropped      uint64 // the members that a confirm has reported
}

func (r *roll) expect(names []string) {
	r.expected, r.members, r.met = slices.Clone(names), map[string]int{}, true
	r.count("", 0)
}

// count notes that a member has joined, or with -1 that it has gone.
func (r *roll) count(name string, change int) {
	if slices.Contains(r.expected, name) {
		r.members[name] += change
	}
	r.absent = ""
	if i := slices.IndexFunc(r.expected, func(name string) bool { return r.members[name] == 0 }); i >= 0 {
		r.absent = r.expected[i]
	}
}

// check fails unless each expected subscriber has confirmed all that is new. With
// nothing new it asks about the same samples again, so that a retry is no way to pass.
func (r *roll) check(written uint64, confirmed []stream.Confirmation) error {
	if written > r.until {
		r.since, r.until, r.met = r.until, written, false
	}
	if r.met {
		return nil
	}
	for _, name := range r.expected {
		if !slices.ContainsFunc(confirmed, func(c stream.Confirmation) bool { return c.Name == name && c.From <= r.since }) {
			return fmt.Errorf("%w by subscriber %q", ErrUnconfirmed, name)
		}
	}
	r.met = written == r.until // otherwise a later call has overtaken this one
	return nil
}

func (o *streamOut) confirm(ctx context.Context) (have int, err error) {
	w, r := o.w, &o.roll
	if !w.topic.reliable() {
		return 0, errNoConfirmations
	}
	written := o.sender.Stats().Samples
	o.sender.RequestAcks()
	err = w.until(ctx, func() bool { return o.sender.Settled(written) })
	confirmed := o.sender.Confirmations(written)
	for _, c := range confirmed {
		if !c.Passive || w.opts.CountPassive || slices.Contains(r.expected, c.Name) {
			have++
		}
	}
	if err != nil {
		return have, err
	}
	dropped := o.sender.Stats().MembersDropped
	if err = r.check(written, confirmed); err == nil && dropped > r.dropped {
		err = fmt.Errorf("%w: %d dropped as dead, stalled or lagging", ErrUnconfirmed, dropped-r.dropped)
	}
	if r.dropped = dropped; err == nil && have == 0 && written > 0 {
		err = errNobody
	}
	return have, err
}

func (o *streamOut) finish(ctx context.Context) error {
	w := o.w
	written := o.sender.Stats().Samples
	o.sender.Close(w.p.now(), closeLimit)
	err := w.until(ctx, o.sender.Done)
	if o.sender.Settled(written) && !o.unsent() && errors.Is(err, context.Canceled) {
		err = nil
	}
	if !o.sender.Done() {
		o.sender.Close(w.p.now(), 0)
		_ = w.send(ctx, true) // the goodbye is a courtesy
	}
	if err != nil {
		return err
	}
	return o.roll.check(written, o.sender.Confirmations(written))
}
