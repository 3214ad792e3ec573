package config

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/opscast/opscast/internal/suggest"
)

const maxFileSize = 16 << 20

// File is a configuration file that has passed every check.
type File struct {
	Domains  []*Domain // in file order; there is at least one
	Warnings []Warning // sorted by line

	name string
}

// Load reads and checks the file at path. The error has one line for each fault.
func Load(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1)) // one byte more lets Parse refuse it
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse is [Load] for a file in memory. Name appears in messages, and a relative keyFile is taken from its folder.
func Parse(name string, data []byte) (*File, error) {
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: the file is over the limit of %d MiB", name, maxFileSize>>20)
	}
	doc, err := parseXML(name, data)
	if err != nil {
		return nil, err
	}
	r := newReader(name, doc)
	domains := r.readDomains()
	if err := r.err(); err != nil {
		return nil, err
	}
	return &File{Domains: domains, Warnings: byLine(r.warnings), name: name}, nil
}

// Domain returns the domain with the given ID. An empty ID means the file's only domain.
func (f *File) Domain(id string) (*Domain, error) {
	ids := namesOf(f.Domains, func(d *Domain) string { return d.ID })
	switch i := slices.Index(ids, id); {
	case i >= 0:
		return f.Domains[i], nil
	case id != "":
		return nil, fmt.Errorf("%s has no domain %q; it has %s", f.name, id, list(ids))
	case len(ids) != 1:
		return nil, fmt.Errorf("%s has %d domains; choose one of %s", f.name, len(ids), list(ids))
	}
	return f.Domains[0], nil
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

// choices ends a message about an unknown name with the nearest known one, or else with a list of them.
func choices(name string, known []string) string {
	if hint := suggest.Hint(name, slices.Values(known)); hint != "" || len(known) == 0 {
		return hint
	}
	return "; it has " + list(known)
}

func list(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
