// Package rules selects from messages with SQL, and republishes the rows or inserts them in a database.
package rules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
	"github.com/opscast/opscast/services/mqtt/internal/rules/query"
	"github.com/opscast/opscast/services/mqtt/internal/text"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

// batchSize is how many messages share a transaction.
const batchSize = 500

// Config is the settings of a Rule. It has either Republish, or Database and Table.
type Config struct {
	Name      string `toml:"name" json:"name"`
	SQL       string `toml:"sql" json:"sql"`
	Republish string `toml:"republish" json:"republish,omitempty"`
	Retain    bool   `toml:"retain" json:"retain,omitempty"`
	Database  string `toml:"database" json:"database,omitempty"`
	Table     string `toml:"table" json:"table,omitempty"`
}

// A Rule acts on the messages that its query selects.
type Rule struct {
	config   Config
	database Database
	query    *query.Query
	broker.Task
}

// New checks a rule. The database is the one that it names, or the zero Database.
// After an error the rule still has its Queue.
func New(config Config, database Database) (*Rule, error) {
	q, err := query.Parse(config.SQL)
	if err != nil {
		return &Rule{query: &query.Query{}}, fmt.Errorf("sql: %w", err)
	}
	sample := topic.Expand(config.Republish, "u", "c", "t")
	switch {
	case (config.Republish == "") == (config.Database == ""), (config.Database == "") != (config.Table == ""):
		err = errors.New("it needs either republish, or database and table")
	case config.Database != database.Name:
		err = fmt.Errorf("no [[database]] is named %q", config.Database)
	case config.Database != "" && !isIdentifier(config.Table):
		err = fmt.Errorf("table %q: use letters, digits and _", config.Table)
	case text.Padded(config.Republish):
		err = fmt.Errorf("republish %q: it starts or ends with a space", config.Republish)
	case config.Republish != "" && (topic.CheckName(sample) != nil || strings.Contains(sample, "${")):
		err = fmt.Errorf("republish %q: it must be a topic with no wildcards, and may hold ${topic}, ${clientid} and ${username}", config.Republish)
	}
	return &Rule{config: config, database: database, query: q}, err
}

// Queue describes the rule's inbox.
func (r *Rule) Queue() engine.InboxOptions {
	return engine.InboxOptions{Filters: r.query.Filters, Store: true}
}

// Run acts on messages until ctx ends. They wait while a database cannot be reached.
func (r *Rule) Run(ctx context.Context, task broker.Task) {
	if r.Task = task; r.config.Republish != "" {
		r.Down.Store(false)
		_ = r.Inbox.Drain(ctx, batchSize, r.republish) // it ends with ctx or with the disk, which the broker reports
		return
	}
	var backoff broker.Backoff
	for again := true; again; again = backoff.Wait(ctx) {
		if err := r.fill(ctx, func() { backoff = broker.Backoff{} }); ctx.Err() == nil {
			r.Down.Store(true)
			r.Warn("cannot write to the database, and will try again", "error", err)
		}
	}
}

// selects also passes over what was queued before a reload changed the rule's filters.
func (r *Rule) selects(m *engine.Message) (query.Row, bool) {
	if !slices.ContainsFunc(r.query.Filters, func(filter string) bool { return topic.Covers(filter, m.Topic) }) {
		return nil, false
	}
	row, err := r.query.Select(m)
	if err != nil {
		r.GiveUp(m, err)
	}
	return row, row != nil
}

func (r *Rule) republish(batch []*engine.Message) (int, error) {
	var out []*engine.Message
	for _, m := range batch {
		if row, ok := r.selects(m); ok {
			out = append(out, &engine.Message{
				Topic: topic.Expand(r.config.Republish, m.From.User, m.From.ID, m.Topic), Payload: r.query.JSON(row),
				QoS: m.QoS, Retain: r.config.Retain, Expires: m.Expires, From: m.From, Path: m.Through(r.Name),
				Props: packet.Properties{{ID: packet.ContentType, Text: "application/json"}},
			})
		}
	}
	if err := r.Broker.Relay(out...); err != nil {
		return 0, err
	}
	r.Handled.Add(uint64(len(out)))
	return len(batch), nil
}

// fill opens the table and inserts rows until that fails. It calls progressed after each transaction.
func (r *Rule) fill(ctx context.Context, progressed func()) error {
	t, err := r.database.openTable(ctx, r.config.Table, r.query.Columns)
	if err != nil {
		return err
	}
	defer t.db.Close()
	r.Down.Store(false)
	return r.Inbox.Drain(ctx, batchSize, func(batch []*engine.Message) (int, error) {
		var rows []query.Row
		var sources []*engine.Message
		for _, m := range batch {
			if row, ok := r.selects(m); ok {
				rows, sources = append(rows, row), append(sources, m)
			}
		}
		refused, err := t.insert(ctx, rows)
		if err != nil {
			return 0, err
		}
		for i, why := range refused {
			r.GiveUp(sources[i], why)
		}
		r.Handled.Add(uint64(len(rows) - len(refused)))
		progressed()
		return len(batch), nil
	})
}
