package idl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits, as docs/idl.md states them.
const (
	maxFileSize    = 4 << 20
	maxTotalSize   = 64 << 20
	maxTokens      = 3_000_000
	maxTypes       = 100_000
	maxNameLen     = 255
	maxFields      = 10_000
	maxBases       = 100
	maxEnumMembers = 1 << 15 // positions travel as int16
	maxVersion     = 255
	maxObjectSize  = 256 << 20 // no topic carries a larger sample
	maxDiagnostics = 1000
	maxHints       = 20
)

var errTooLarge = fmt.Errorf("the IDL is over the limit of %d MiB in all", maxTotalSize>>20)

// Load reads the given files, and every .idl file in and below the given folders, as one schema.
// Hidden files and folders are passed over, and a file that is named twice is read once.
// Faults in the IDL itself are returned as an [ErrorList].
func Load(paths ...string) (*Schema, error) {
	if len(paths) == 0 {
		return nil, errors.New("no IDL file or folder was given")
	}
	l := loader{seen: map[string]bool{}}
	for _, path := range paths {
		files, err := filesAt(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if err := l.read(file); err != nil {
				return nil, err
			}
		}
	}
	return Parse(l.sources...)
}

// Parse reads the sources as one schema. Their order does not matter.
// Faults in the IDL itself are returned as an [ErrorList].
func Parse(sources ...Source) (*Schema, error) {
	sources = slices.Clone(sources)
	slices.SortStableFunc(sources, func(a, b Source) int { return cmp.Compare(a.Name, b.Name) })
	if err := decode(sources); err != nil {
		return nil, err
	}
	var (
		r             reporter
		files         []*fileDecl
		tokens, types int
	)
	for i := range sources {
		file := parseFile(&sources[i], &r)
		files, tokens, types = append(files, file), tokens+file.tokens, types+len(file.classes)+len(file.enums)
		switch {
		case tokens > maxTokens:
			return nil, fmt.Errorf("the IDL is over the limit of %d words and symbols in all", maxTokens)
		case types > maxTypes:
			return nil, fmt.Errorf("the IDL is over the limit of %d classes and file-level enums", maxTypes)
		}
	}
	schema := check(files, &r)
	if len(r.errors) > 0 {
		return nil, ErrorList(sorted(r.errors))
	}
	schema.Sources, schema.Warnings = sources, sorted(r.warnings)
	return schema, nil
}

// decode checks the sources' sizes and applies their byte order marks.
func decode(sources []Source) error {
	total := 0
	for i, src := range sources {
		text, _, err := transform.String(unicode.BOMOverride(transform.Nop), src.Text)
		if err != nil {
			return fmt.Errorf("%s: %w", src.Name, err)
		}
		if max(len(src.Text), len(text)) > maxFileSize {
			return fmt.Errorf("%s: the file is over the limit of %d MiB", src.Name, maxFileSize>>20)
		}
		if total += len(text); total > maxTotalSize {
			return errTooLarge
		}
		sources[i].Text = text
	}
	return nil
}

// filesAt returns path itself, or the IDL files below it if it is a folder.
func filesAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	var files []string
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if !hidden && !entry.IsDir() && hasIDLSuffix(name) {
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s: no .idl file in or below this folder", path)
	}
	return files, nil
}

func hasIDLSuffix(name string) bool { return strings.EqualFold(filepath.Ext(name), ".idl") }

type loader struct {
	sources []Source
	seen    map[string]bool // by absolute path
	total   int
}

func (l *loader) read(path string) error {
	abs, err := filepath.Abs(path)
	if err != nil || l.seen[abs] {
		return err
	}
	l.seen[abs] = true
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1)) // one byte more lets Parse refuse it
	if err != nil {
		return err
	}
	if l.total += len(text); l.total > maxTotalSize {
		return errTooLarge
	}
	l.sources = append(l.sources, Source{Name: path, Text: string(text)})
	return nil
}
