package filelock_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/opscast/opscast/internal/filelock"
)

func TestAFolderHasOneUserAtATime(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	for range 2 {
		lock, err := filelock.Folder(dir, "lock")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := filelock.Folder(dir, "lock"); !errors.Is(err, filelock.ErrHeld) {
			t.Errorf("the second user got %v", err)
		}
		if err := lock.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
