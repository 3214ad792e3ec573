package dht

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/store"
)

// editsAtOnce keeps a write short, so that running servers do not wait long for it.
const editsAtOnce = 1024

// An edit changes some magnets, and returns two counts.
type edit func(ctx context.Context, db *store.Store, links []magnet.Link) (int, int, error)

func addCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "add LINK...", Short: "Add magnets, or give them new names; - reads a link from each line of standard input"}
	return editCommand(cmd, &database{}, "%d added, %d renamed\n", func(ctx context.Context, db *store.Store, links []magnet.Link) (int, int, error) {
		return db.Put(ctx, time.Now(), links...)
	})
}

func removeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove LINK...", Short: "Remove magnets and their history, and refuse them from now on; - reads standard input"}
	return editCommand(cmd, &database{mustExist: true}, "%d removed, %d not tracked\n", func(ctx context.Context, db *store.Store, links []magnet.Link) (int, int, error) {
		removed, err := db.Remove(ctx, links...)
		return removed, len(links) - removed, err
	})
}

func editCommand(cmd *cobra.Command, stored *database, summary string, change edit) *cobra.Command {
	stored.addFlags(cmd)
	cmd.Args = cli.Args(1, -1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		links, err := readLinks(args, cmd.InOrStdin())
		if err != nil {
			return err
		}
		db, err := stored.open(cmd)
		if err != nil {
			return err
		}
		defer db.Close() // every write has been committed
		var first, second, done int
		for batch := range slices.Chunk(links, editsAtOnce) {
			a, b, err := change(cmd.Context(), db, batch)
			if err != nil { // not wrapped, so that an interrupt is a failure too
				return fmt.Errorf("stopped after %d of %s: %s", done, cli.Count(len(links), "link"), err.Error())
			}
			first, second, done = first+a, second+b, done+len(batch)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), summary, first, second)
		return err
	}
	return cmd
}

// readLinks reads all the links first, so that a bad one changes nothing.
func readLinks(args []string, stdin io.Reader) (links []magnet.Link, err error) {
	if slices.Equal(args, []string{"-"}) {
		return scanLinks(stdin)
	}
	for _, arg := range args {
		link, err := magnet.Parse(arg)
		if err != nil {
			return nil, fmt.Errorf("%.80q: %w", arg, err)
		}
		links = append(links, link)
	}
	return links, nil
}

func scanLinks(input io.Reader) (links []magnet.Link, err error) {
	lines, n := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop))), 1
	for ; lines.Scan(); n++ {
		if strings.TrimSpace(lines.Text()) == "" {
			continue
		}
		link, err := magnet.Parse(lines.Text())
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
		if links = append(links, link); len(links) > store.MaxMagnets {
			return nil, fmt.Errorf("line %d: the limit is %d magnets", n, store.MaxMagnets)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is over the limit of 64 KiB", n)
	}
	return links, lines.Err()
}

func forgetCommand() *cobra.Command {
	stored := database{mustExist: true}
	cmd := &cobra.Command{
		Use: "forget", Short: "Start the counts of distinct peers afresh, and let the database take a new key", Args: cli.Args(0, 0),
		Long: "Drop the counts of distinct peers, of magnets and of places, and let the database take a new key.\n" +
			"Magnets and their history stay. Servers count nothing more until they are restarted.",
	}
	stored.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		db, err := stored.open(cmd)
		if err != nil {
			return err
		}
		return errors.Join(db.Forget(cmd.Context()), db.Close())
	}
	return cmd
}
