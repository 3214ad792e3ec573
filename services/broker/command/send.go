package command

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/services/broker"
)

const byteOrderMark = "\ufeff"

func (s *session) send() *cobra.Command {
	return &cobra.Command{
		Use:   "send TOPIC [TEXT...]",
		Short: "Store a message, or one for each line of standard input",
		Long:  "Send ends without error only when everything is on disk. Put -- before text that starts with a dash.",
		Args:  cli.Args(1, -1),
		RunE: s.connected(func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return unsure(s.client.Send(cmd.Context(), args[0], []byte(strings.Join(args[1:], " "))))
			}
			if s.prompted {
				return errors.New("usage: send TOPIC TEXT")
			}
			return s.sendLines(cmd, args[0])
		}),
	}
}

// unsure words a failure to send. It hides an interrupt from cli.Main, to which that
// is a clean end, since a script must not take the message for stored.
func unsure(err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted; what was under way is stored whole or not at all")
	case errors.Is(err, broker.ErrUnavailable):
		return fmt.Errorf("%w; what was under way is stored whole or not at all", err)
	}
	return err
}

func (s *session) sendLines(cmd *cobra.Command, topic string) error {
	ctx := cmd.Context()
	sender, err := s.client.NewSender(ctx, topic)
	if err != nil {
		return unsure(err)
	}
	if cli.IsTerminal(cmd.InOrStdin()) {
		ctlenv.Notef(cmd, "type one message a line, and end with Ctrl-D")
	}
	read := make(chan error, 1)
	go func() { read <- eachLine(cmd.InOrStdin(), sender.Send) }() // a read cannot be interrupted
	select {
	case err = <-read:
	case <-ctx.Done():
		err = ctx.Err()
	}
	stored, failure := sender.Flush()
	if err = cmp.Or(failure, err); err != nil {
		return fmt.Errorf("after storing %s: %w", cli.Count(stored, "line"), unsure(err))
	}
	return nil
}

// eachLine visits lines without their ends, and the first without a byte order mark.
func eachLine(r io.Reader, visit func([]byte) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), broker.MaxMessage+1<<10)
	for first := true; lines.Scan(); first = false {
		line := lines.Bytes()
		if first {
			if bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff")) {
				return errors.New("the input is UTF-16; save it as UTF-8")
			}
			line = bytes.TrimPrefix(line, []byte(byteOrderMark))
		}
		if err := visit(line); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%w: a line has over %d bytes; send it as a file", broker.ErrTooLarge, broker.MaxMessage)
	}
	return lines.Err()
}

func (s *session) sendFile() *cobra.Command {
	return &cobra.Command{
		Use:   "send-file TOPIC FILE...",
		Short: "Store files, each whole or not at all",
		Args:  cli.Args(2, -1),
		RunE: s.connected(func(cmd *cobra.Command, args []string) error {
			for _, path := range args[1:] {
				report, end := progress(cmd, path)
				err := s.client.SendFile(cmd.Context(), args[0], path, report)
				if end(); err != nil {
					return unsure(err)
				}
				ctlenv.Notef(cmd, "sent %s", path)
			}
			return nil
		}),
	}
}
