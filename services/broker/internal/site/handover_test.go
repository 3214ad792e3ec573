package site

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

func TestWhatNoKeeperHeardIsCountedAtBothSites(t *testing.T) {
	t.Parallel()
	a, b := newPlace(t, "a", nil), newPlace(t, "b", nil)
	stop, pub, local := a.run(), a.publisher(), a.subscriber()
	a.write(pub, "a", 0, 10)
	a.wantKept(10)
	stop()
	a.write(pub, "a", 10, 17)
	expect(t, local, 0, 17, "a")
	a.run()
	a.write(pub, "a", 17, 20)
	a.wantKept(13)
	b.since = time.Now().Add(-time.Hour)
	b.run(a)
	for _, p := range []*place{a, b} {
		p.awaitLog("no keeper ran for a time")
		p.awaitLog(`lost before they could be kept" topic=a/T samples=7`)
	}
}

// The first keeper is as one that wakes from a suspension: it hears all, and does not
// know that its lease is gone.
func TestAReplacedKeeperAddsNothing(t *testing.T) {
	t.Parallel()
	ctx, a := opstest.Context(t), newPlace(t, "a", nil)
	a.run()
	pub := a.publisher()
	a.write(pub, "a", 0, 5)
	a.wantKept(5)
	held, err := store.LoadNote[string](ctx, a.conn, store.Leases, "a/T")
	check(t, err)
	check(t, held.Overwrite(ctx, "rival"))
	topic, err := a.conn.Open(ctx, "a/T")
	check(t, err)
	check(t, topic.Append(ctx, "first", new(entry.Packer).Entry(entry.Summary{Keeper: "rival"})))
	a.write(pub, "a", 5, 6)
	a.awaitLog("another program has taken over")
	a.wantKept(5)
}

func TestMarksTellAnOverlapFromAPublisherThatStartedAgain(t *testing.T) {
	since := time.Now()
	for name, c := range map[string]struct {
		sample sample
		isNew  bool
		missed int64
	}{
		"heard by both keepers": {sample{ID: 5, Received: since.Add(-1)}, false, 0},
		"history":               {sample{ID: 5, Received: since.Add(1), History: true}, false, 0},
		"started again":         {sample{ID: 0, Received: since.Add(1)}, true, 0},
		"the next":              {sample{ID: 6, Received: since.Add(-1)}, true, 0},
		"after a gap":           {sample{ID: 9, Received: since.Add(-1)}, true, 3},
	} {
		m := marks{since: since}
		m.inherit([]entry.Mark{{Voice: 1, ID: 5}})
		if isNew, missed := m.admit(m.find(1), &c.sample); isNew != c.isNew || missed != c.missed {
			t.Errorf("%s: got %v, %d", name, isNew, missed)
		}
	}
}

func TestARestoredSiteRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, killed := range map[string]bool{"stopped": false, "killed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, a, b, restored := opstest.Context(t), newPlace(t, "a", nil), newPlace(t, "b", nil), newPlace(t, "b", nil)
			a.run()
			stop, pub, sub := b.run(a), a.publisher(), b.subscriber()
			a.write(pub, "a", 0, 3)
			expect(t, sub, 0, 3, "a")
			var backup bytes.Buffer
			_, err := b.conn.Backup(ctx, &backup)
			check(t, err)
			a.write(pub, "a", 3, 6)
			expect(t, sub, 3, 6, "a")
			if !killed { // else it goes on, and leaves no last receipt
				stop()
				a.write(pub, "a", 6, 7)
				a.wantKept(7)
			}
			_, err = restored.conn.Restore(ctx, bytes.NewReader(backup.Bytes()), int64(backup.Len()))
			check(t, err)
			sub = restored.subscriber()
			if restored.run(a); killed {
				restored.awaitLog("this site is from a backup")
				a.write(pub, "a", 6, 7)
			}
			expect(t, sub, 6, 7, "a")
		})
	}
}

func TestALinkCarriesMoreNamesThanItHasPublishers(t *testing.T) {
	t.Parallel()
	a, b := newPlace(t, "a", nil), newPlace(t, "b", func(t *config.Topic) { t.Delivery = config.Reliable })
	stop := a.run()
	a.write(a.publisher(), "a", 0, 1)
	a.wantKept(1)
	stop()
	samples, _ := a.kept()
	var pack entry.Packer
	const names = maxPublishers + 1
	for i := range names {
		origin := *samples[0].Origin
		origin.Publisher = fmt.Sprint("node ", i)
		pack.Add(origin, time.Now(), samples[0].Data)
	}
	ctx := opstest.Context(t) // too short for subscribers to find them one by one
	topic, err := a.conn.Open(ctx, "a/T")
	check(t, err)
	check(t, topic.Append(ctx, "many", pack.Entry(entry.Summary{})))
	sub, err := ops.NewSubscriber[*foopackage.FooData](b.program, "T", nil)
	check(t, err)
	b.since = time.Now().Add(-time.Hour)
	b.run(a)
	for heard := map[string]bool{}; len(heard) < names; {
		s, err := sub.Next(ctx)
		if check(t, err); strings.HasPrefix(s.Publisher, "node") {
			heard[s.Publisher] = true
		}
	}
}

func TestTheStandbyWithTheOldestQueueGoesFirst(t *testing.T) {
	t.Parallel()
	ctx, a := opstest.Context(t), newPlace(t, "a", nil)
	standby := func(listened time.Duration) *post {
		p := &post{site: &site{conn: a.conn, participant: a.program, Config: Config{ID: fmt.Sprint(listened), Keep: []*config.Topic{a.topic}}}, topic: a.topic, kept: "a/T"}
		check(t, p.listen())
		p.listened = p.listened.Add(-listened)
		p.offer()
		t.Cleanup(p.deafen)
		return p
	}
	check(t, a.conn.PrepareNotes(ctx, 0))
	newer, older := standby(0), standby(time.Minute)
	eventually(t, "an answer", func() bool { return newer.outranked(ctx) })
	if held, err := older.take(ctx, &vigil{}, true); err != nil || held == nil {
		t.Errorf("got %v, %v", held, err)
	}
}

func TestAKeeperThatStartsDuringAReplayKeepsNoneOfIt(t *testing.T) {
	t.Parallel()
	a := newPlace(t, "a", nil)
	stop, pub := a.run(), a.publisher()
	a.write(pub, "a", 0, 1)
	time.Sleep(announcePeriod / 2)
	a.write(pub, "a", 1, 2)
	a.wantKept(2)
	stop()
	sub, ended := a.subscriber(), make(chan error)
	go func() { ended <- a.replay(Replay{Speed: 1}) }()
	expect(t, sub, 0, 1, "a")
	stop = a.run()
	check(t, <-ended)
	a.write(pub, "a", 2, 3)
	expect(t, sub, 1, 3, "a")
	a.wantKept(3)
	stop()
	a.wantKept(3)
}
