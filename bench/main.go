// Bench measures Opscast side by side with other systems and with bare sockets, in private network
// namespaces, and says which of the project's speed targets are met. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

type options struct {
	only                       *regexp.Regexp
	with, env                  []string
	peers, driver, save, write string
	runs                       int
	seconds                    float64
	list, verbose              bool
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.Func("only", "measure only the rows whose name matches `regexp`", func(s string) (err error) {
		o.only, err = regexp.Compile(s)
		return err
	})
	flag.Func("with", "run only these drivers: `names` as in --list, with commas between", func(s string) error {
		o.with = append(o.with, strings.FieldsFunc(s, func(r rune) bool { return r == ',' || r == ' ' })...)
		return nil
	})
	flag.Func("env", "give the Opscast driver a further `NAME=VALUE`; may be repeated", func(s string) error {
		if !strings.Contains(s, "=") {
			return errors.New("want NAME=VALUE")
		}
		o.env = append(o.env, s)
		return nil
	})
	flag.Func("peers", "`directory` of the peers' drivers", existing(&o.peers))
	flag.Func("driver", "run this `file` as the Opscast driver instead of building one", existing(&o.driver))
	flag.StringVar(&o.save, "save", "", "merge the results into this JSON `file`")
	flag.StringVar(&o.write, "write", "", "rewrite the marked section of this Markdown `file`, and its charts")
	flag.IntVar(&o.runs, "runs", 3, "runs of each driver in each row; 0 only reports what --save holds")
	flag.Float64Var(&o.seconds, "seconds", 2, "measured time of a run")
	flag.BoolVar(&o.list, "list", false, "list the rows, their drivers and their settings")
	flag.BoolVar(&o.verbose, "verbose", false, "show the drivers' standard error")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.check(flag.Args())
	if err == nil {
		err = run(ctx, o)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// existing parses a flag into the absolute path of something that exists.
func existing(path *string) func(string) error {
	return func(s string) (err error) {
		if _, err = os.Stat(s); err == nil {
			*path, err = filepath.Abs(s)
		}
		return err
	}
}

func (o options) check(args []string) error {
	switch inRange := o.seconds >= 0.1 && o.seconds <= 600; {
	case len(args) > 0:
		return fmt.Errorf("unexpected argument %q; rows are chosen with --only", args[0])
	case !inRange:
		return errors.New("--seconds must be from 0.1 to 600")
	case o.runs < 0:
		return errors.New("--runs cannot be negative")
	case o.runs == 0 && o.save == "":
		return errors.New("--runs 0 needs the results of --save")
	case len(o.env) > 0 && o.save+o.write != "":
		return errors.New("--env changes what the rows mean, so it does not go with --save or --write")
	}
	return nil
}
