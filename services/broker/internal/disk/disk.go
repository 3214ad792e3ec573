// Package disk writes files that appear whole or not at all.
package disk

import (
	"cmp"
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

func prefix(job string) string { return ".opsbroker-" + job + "-" }

// Tidy removes what a killed program left of a job's Write.
func Tidy(dir, job string) {
	names, _ := fs.Glob(os.DirFS(dir), prefix(job)+"*") // the job is a plain word
	for _, name := range names {
		_ = os.Remove(filepath.Join(dir, name)) // it only takes room
	}
}

// Write fills a hidden file in dir, syncs it, and only then gives it the name that
// choose returns.
func Write(dir, job string, mode fs.FileMode, fill func(io.Writer) error, choose func() (string, error)) error {
	temporary := filepath.Join(dir, prefix(job)+rand.Text())
	f, err := os.OpenFile(temporary, os.O_CREATE|os.O_EXCL|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err := cmp.Or(err, f.Close()); err != nil {
		return err
	}
	name, err := choose()
	if err != nil {
		return err
	}
	if err := os.Rename(temporary, filepath.Join(dir, name)); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	_ = folder.Sync() // not every system can sync a folder
	return folder.Close()
}
