package ctl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
)

// openInput returns the JSON in the argument, if there is one, or else standard input.
func openInput(cmd *cobra.Command, args []string) (io.Reader, error) {
	if len(args) > 0 && args[0] != "-" {
		if !strings.ContainsAny(args[0], "{[") {
			return nil, fmt.Errorf("%q is not a JSON object; to send a file, put < before its name", args[0])
		}
		return strings.NewReader(args[0]), nil
	}
	if cli.IsTerminal(cmd.InOrStdin()) {
		ctlenv.Notef(cmd, "reading JSON from the terminal; --template shows the fields")
	}
	return interruptible(cmd.Context(), cmd.InOrStdin()), nil
}

// interruptible returns a reader whose Read ends with ctx, which that of a terminal does not.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return r
}

// dataOf returns the data of a line that echo printed, or else the record itself.
// Class is nil for a topic that has none.
func dataOf(record []byte, class *idl.Class) ([]byte, error) {
	if !bytes.Contains(record, []byte(`"data"`)) && !bytes.Contains(record, []byte(`"topicName"`)) {
		return record, nil
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(record, &members) != nil || members["$type"] != nil {
		return record, nil // the decoder explains what is wrong
	}
	foreign := func(name string) bool { return members[name] != nil && !hasField(class, name) }
	if !foreign("data") && !foreign("topicName") && !foreign("publicationID") && !foreign("publisherName") {
		return record, nil
	}
	data := members["data"]
	if data == nil {
		return nil, errors.New(`the message has no "data"; echo prints that with --idl and without --field`)
	}
	for name := range members {
		if hasField(class, name) && name != "data" && !foreign("topicName") {
			return record, nil // an object with a stray member
		}
	}
	return data, nil
}

func hasField(class *idl.Class, name string) bool {
	for ; class != nil; class = class.Base {
		for _, f := range class.Fields {
			if f.Name == name {
				return true
			}
		}
	}
	return false
}
