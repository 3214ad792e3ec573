package command

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/services/broker"
)

// lastCommit is how long an interrupted command tries to save its position.
const lastCommit = 5 * time.Second

func (s *session) subscribe() *cobra.Command {
	var start broker.Start
	cmd := &cobra.Command{
		Use:   "subscribe TOPIC",
		Short: "Give the subscriber a position, or move it",
		Long:  "A new subscriber starts at the oldest message. One that exists stays where it is, unless a flag moves it.",
		Args:  cli.Args(1, 1),
		RunE: s.connected(func(cmd *cobra.Command, args []string) error {
			move := &start
			if start == (broker.Start{}) && !cmd.Flags().Changed("from") {
				move = nil
			}
			sub, err := s.client.Subscribe(cmd.Context(), args[0], s.name, move)
			if err != nil {
				return err
			}
			defer sub.Close()
			ctlenv.Notef(cmd, "%s is subscribed to %s, at %v", s.name, args[0], sub.Position())
			return nil
		}),
	}
	addStart(cmd, &start.Position, &start.Since)
	cmd.Flags().BoolVar(&start.End, "end", false, "start after the newest message")
	cmd.MarkFlagsMutuallyExclusive("from", "since", "end")
	return cmd
}

// A retrieval prints messages and saves files. It commits only what has been
// written out, so after a crash it misses none, and says which may be repeats.
type retrieval struct {
	count        uint
	follow, json bool
	dir          string

	cmd      *cobra.Command
	sub      *broker.Subscription
	out      *bufio.Writer
	terminal bool
	done     broker.Message
	unsaved  bool
	again    bool // the last message may have been a repeat
}

func (r *retrieval) command(s *session, use, short string) *cobra.Command {
	r.cmd = &cobra.Command{
		Use: use, Short: short, Args: cli.Args(1, 1),
		RunE: s.connected(func(cmd *cobra.Command, args []string) (err error) {
			if r.sub, err = s.client.Subscribe(cmd.Context(), args[0], s.name, nil); err != nil {
				return err
			}
			defer r.sub.Close()
			return r.run(cmd.Context(), args[0])
		}),
	}
	r.cmd.Flags().StringVar(&r.dir, "dir", ".", "the `folder` for files")
	r.cmd.Flags().BoolVar(&r.json, "json", false, "print a JSON object a line, with position and time")
	return r.cmd
}

func (s *session) retrieve() *cobra.Command {
	r := &retrieval{count: 1}
	return r.command(s, "retrieve TOPIC", "Print the next message or save the next file, if there is one")
}

func (s *session) retrieveAll() *cobra.Command {
	r := &retrieval{}
	cmd := r.command(s, "retrieve-all TOPIC", "Retrieve all that there is, and go on as more comes")
	cmd.Flags().UintVar(&r.count, "count", 0, "stop after `N` messages")
	cmd.Flags().BoolVar(&r.follow, "follow", !s.prompted, "wait for more; --follow=false stops at the end")
	return cmd
}

func (r *retrieval) run(ctx context.Context, topic string) error {
	r.out, r.terminal = bufio.NewWriterSize(r.cmd.OutOrStdout(), 64<<10), cli.IsTerminal(r.cmd.OutOrStdout())
	next := r.sub.TryNext
	if r.follow {
		next = r.sub.Next
	}
	var err error
	for n := uint(0); err == nil && (r.count == 0 || n < r.count); n++ {
		var m broker.Message
		if m, err = next(ctx); errors.Is(err, broker.ErrEnd) {
			if err = nil; n == 0 {
				ctlenv.Notef(r.cmd, "no new messages in %s", topic)
			}
			break
		} else if err == nil {
			err = r.deliver(ctx, m)
		}
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastCommit)
		defer cancel()
	}
	if err = cmp.Or(r.commit(ctx), err); errors.Is(err, broker.ErrConflict) {
		return fmt.Errorf("%w; give each reader its own --name", err)
	}
	return err
}

func (r *retrieval) deliver(ctx context.Context, m broker.Message) (err error) {
	if m.Gap {
		ctlenv.Notef(r.cmd, "retention removed messages before %v that had not been retrieved", m.Position)
	}
	if m.Again && !r.again {
		ctlenv.Notef(r.cmd, "messages from %v on may have been retrieved before, by a reader that did not save its position", m.Position)
	} else if r.again && !m.Again {
		ctlenv.Notef(r.cmd, "messages from %v on are new", m.Position)
	}
	r.again = m.Again
	var path string
	if m.File != nil {
		if err := r.commit(ctx); err != nil {
			return err
		}
		report, end := progress(r.cmd, m.File.Name)
		path, err = m.File.Save(ctx, r.dir, report)
		end()
	}
	if errors.Is(err, broker.ErrExpired) {
		ctlenv.Notef(r.cmd, "%v", err)
	} else if err != nil {
		return err
	} else if err := r.print(m, path); err != nil {
		return err
	}
	r.done, r.unsaved = m, true
	if m.File == nil && r.sub.Buffered() {
		return nil
	}
	// One who follows outlasts an outage, and commits with the next message.
	if err := r.commit(ctx); !r.follow || !errors.Is(err, broker.ErrUnavailable) {
		return err
	}
	return nil
}

func (r *retrieval) print(m broker.Message, path string) (err error) {
	line := m.Data
	if r.json {
		if line, err = json.Marshal(describe(m, path)); err != nil {
			return err
		}
	} else if m.File != nil {
		line = []byte(path)
	}
	if r.terminal {
		line = []byte(cli.Safe(string(line)))
	}
	_, _ = r.out.Write(line) // the writer keeps its error
	return r.out.WriteByte('\n')
}

type jsonMessage struct {
	Position broker.Position `json:"position"`
	Time     time.Time       `json:"time"`
	Again    bool            `json:"again,omitempty"`
	Text     *string         `json:"text,omitempty"`
	Bytes    []int           `json:"bytes,omitempty"`
	File     string          `json:"file,omitempty"`
	SHA256   string          `json:"sha256,omitempty"`
}

func describe(m broker.Message, path string) jsonMessage {
	j := jsonMessage{Position: m.Position, Time: m.Time, Again: m.Again}
	switch {
	case m.File != nil:
		j.File, j.SHA256 = path, m.File.SHA256
	case utf8.Valid(m.Data):
		j.Text = new(string(m.Data))
	default:
		for _, b := range m.Data {
			j.Bytes = append(j.Bytes, int(b))
		}
	}
	return j
}

func (r *retrieval) commit(ctx context.Context) error {
	err := r.out.Flush()
	if err == nil && r.unsaved {
		err = r.sub.Commit(ctx, r.done)
		r.unsaved = err != nil
	}
	return err
}
