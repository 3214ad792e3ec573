// Opsgen generates Go types from OPS IDL.
//
// Usage:
//
//	opsgen --out DIR --import IMPORT_PATH_OF_DIR IDL_FILE_OR_DIR...
//
// The IDL package a.b becomes the Go package in DIR/a/b. docs/generated-code.md describes the result.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/opscast/opscast/codegen"
	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/version"
)

const usage = `Usage: opsgen --out DIR --import IMPORT_PATH_OF_DIR IDL_FILE_OR_DIR...

Generates Go types from OPS IDL. The IDL package a.b becomes the Go package in DIR/a/b.

  --out DIR       where to put the packages
  --import PATH   the Go import path of DIR, such as example.com/app/types
  --version       print the version
`

var errVersion = errors.New("the version was asked for")

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) int {
	out, importPath, inputs, err := parseArgs(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, usage)
		return 0
	case errors.Is(err, errVersion):
		fmt.Fprintln(stdout, "opsgen version", version.String())
		return 0
	case err != nil:
		fmt.Fprintf(stderr, "opsgen: %v\n\n%s", err, usage)
		return 2
	}
	if err := generate(out, importPath, inputs, stderr); err != nil {
		if !errors.As(err, new(idl.ErrorList)) { // whose lines start with a position, for editors
			fmt.Fprint(stderr, "opsgen: ")
		}
		fmt.Fprintln(stderr, err)
		return 1
	}
	return 0
}

func parseArgs(args []string) (out, importPath string, inputs []string, err error) {
	flags := flag.NewFlagSet("opsgen", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&out, "out", "", "")
	flags.StringVar(&importPath, "import", "", "")
	showVersion := flags.Bool("version", false, "")
	for err = flags.Parse(args); err == nil && flags.NArg() > 0; err = flags.Parse(flags.Args()[1:]) {
		inputs = append(inputs, flags.Arg(0)) // flags may follow files
	}
	switch {
	case err != nil:
	case *showVersion:
		err = errVersion
	case out == "":
		err = errors.New("--out is missing")
	case importPath == "":
		err = errors.New("--import is missing")
	case len(inputs) == 0:
		err = errors.New("name at least one IDL file or folder")
	}
	return out, importPath, inputs, err
}

func generate(out, importPath string, inputs []string, stderr io.Writer) error {
	schema, err := idl.Load(inputs...)
	if err != nil {
		return err
	}
	for _, w := range schema.Warnings {
		fmt.Fprintf(stderr, "%s: warning: %s\n", w.Pos, w.Msg)
	}
	files, err := codegen.Generate(schema, importPath)
	if err != nil {
		return err
	}
	changes, err := codegen.Write(out, files)
	for _, name := range changes.Removed {
		fmt.Fprintf(stderr, "opsgen: removed %s, which the IDL no longer declares\n", filepath.Join(out, name))
	}
	for _, name := range changes.Others {
		fmt.Fprintf(stderr, "opsgen: left %s alone, as this IDL does not declare it\n", filepath.Join(out, name))
	}
	return err
}
