package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// PrintJSON prints a command's result, indented.
func PrintJSON[T any](cmd *cobra.Command, value T) error {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		return err
	}
	_, err := cmd.OutOrStdout().Write(escapeUnprintable(text.Bytes()))
	return err
}

// PrintTable prints rows in columns. Cells may hold text from the network. A
// row of one cell is a heading, and the columns start afresh after it.
func PrintTable(out io.Writer, rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Safe(cell)
		}
		_, _ = io.WriteString(table, strings.Join(cells, "\t")+"\n") // a Builder does not fail
	}
	_ = table.Flush()
	for line := range strings.Lines(text.String()) {
		if _, err := io.WriteString(out, strings.TrimRight(line, " \n")+"\n"); err != nil {
			return err
		}
	}
	return nil
}
