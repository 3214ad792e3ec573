package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/opscast/opscast/bench/internal/suite"
)

const (
	beginMark = "<!-- bench:begin -->"
	endMark   = "<!-- bench:end -->"
)

const legend = `Figures are medians; the drivers of a row take turns. A rate counts only at under 1% median loss, and
ours under reliable delivery only with none. ` + "`bare`" + ` is the kernel's limit: sockets with offload, and no encoding or repair.
` + "`udp`" + ` makes one system call per sample. Ratios above 1 are in our favour. Cores and memory are given as
sender + receiver (+ broker); the sender of a round trip holds 64 MiB of timings. In the charts a line spans the runs.
`

// WritePage replaces the marked section of a Markdown file with the results, and writes their
// charts beside it. A file with no such section, or no file, gains one at the end.
func WritePage(path string, rows []suite.Row, results *suite.Results) error {
	page, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	before, after, err := aroundSection(string(page))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	parts := []string{fmt.Sprintf("Measured on %s.\n", results.Machine), legend, "### Targets\n", Targets(rows, results), "### Every row\n"}
	for _, group := range byChart(rows) {
		svg := chart(group, results)
		if svg == "" {
			continue
		}
		file := strings.TrimSuffix(path, filepath.Ext(path)) + "-" + group[0].Chart + ".svg"
		if err := os.WriteFile(file, []byte(svg), 0o644); err != nil {
			return err
		}
		parts = append(parts, fmt.Sprintf("![Bar chart of the tables below](%s)\n", filepath.Base(file)))
		for _, row := range group {
			if text := Row(row, results.Rows[row.Name]); text != "" {
				parts = append(parts, text)
			}
		}
	}
	section := beginMark + "\n\n" + strings.Join(parts, "\n") + "\n" + endMark
	return os.WriteFile(path, []byte(before+section+after), 0o644)
}

// aroundSection returns the text on either side of the marked section.
func aroundSection(page string) (before, after string, err error) {
	begins, ends := strings.Count(page, beginMark), strings.Count(page, endMark)
	if begins+ends == 0 {
		return page + "\n", "\n", nil
	}
	before, rest, _ := strings.Cut(page, beginMark)
	_, after, closed := strings.Cut(rest, endMark)
	if begins != 1 || ends != 1 || !closed {
		return "", "", fmt.Errorf("want one %s and then one %s", beginMark, endMark)
	}
	return before, after, nil
}

// byChart groups neighbouring rows that share a chart.
func byChart(rows []suite.Row) (groups [][]suite.Row) {
	for i, row := range rows {
		if i == 0 || row.Chart != rows[i-1].Chart {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], row)
	}
	return groups
}
