package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestTextFromTheNetworkStaysText(t *testing.T) {
	const name = "å\x1b[2J\n\u009b\u202e"
	if got := Safe(name + "\xff"); got != `å\x1b[2J\n\u009b\u202e\xff` {
		t.Errorf("got %s", got)
	}
	var out strings.Builder
	cmd := new(cobra.Command)
	cmd.SetOut(&out)
	if err := PrintJSON(cmd, name); err != nil || out.String() != `"å\u001b[2J\n\u009b\u202e"`+"\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
	out.Reset()
	if err := PrintTable(&out, [][]string{{"a\tb", ""}, {"c", "d"}}); err != nil || out.String() != "a\\tb\nc     d\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
