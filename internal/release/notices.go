package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var noticeName = regexp.MustCompile(`(?i)^(.*licen[cs]e|copying|notice)[^.]*(\.txt|\.md)?$`)

// writeNotices gathers the licences of all that the commands link, as most of
// them require of whoever passes binaries on.
func writeNotices(env []string, path string) error {
	const line = `{{if .Standard}}Go	{{context.GOROOT}}{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Version}}	{{.Module.Dir}}{{end}}`
	list, err := run(env, "go", "list", "-deps", "-f", line, "./cmd/...")
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for _, module := range slices.Compact(slices.Sorted(strings.Lines(string(list)))) {
		name, dir, _ := strings.Cut(strings.TrimSpace(module), "\t")
		files, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(f os.DirEntry) bool { return f.IsDir() || !noticeName.MatchString(f.Name()) })
		if len(files) == 0 {
			return fmt.Errorf("%s has no licence file", name)
		}
		for _, file := range files {
			notice, err := os.ReadFile(filepath.Join(dir, file.Name()))
			if err != nil {
				return err
			}
			fmt.Fprintf(&text, "==== %s: %s ====\n\n%s\n", name, file.Name(), notice)
		}
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}
