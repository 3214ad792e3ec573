package sqlite_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/sqlite"
)

func TestAStoreIsMigratedAndNeverMisread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name", "store.db")
	first := []string{"CREATE TABLE a (x); INSERT INTO a VALUES (7)"}
	second := []string{first[0], "ALTER TABLE a ADD y DEFAULT 8"}
	for _, step := range []struct {
		format  sqlite.Format
		refusal string
	}{
		{sqlite.Format{ID: 1, Migrations: first}, ""},
		{sqlite.Format{ID: 2, Migrations: first}, "another program"},
		{sqlite.Format{ID: 1, Migrations: []string{first[0], "DELETE FROM a; nonsense"}}, "making version 2"},
		{sqlite.Format{ID: 1, Migrations: second}, ""},
		{sqlite.Format{ID: 1, Migrations: first}, "knows only up to 1"},
		{sqlite.Format{ID: 1, Migrations: second}, ""},
	} {
		db, err := sqlite.Open(t.Context(), path, step.format)
		if step.refusal != "" {
			if err == nil || !strings.Contains(err.Error(), step.refusal) {
				t.Fatalf("got error %v, want one with %q", err, step.refusal)
			}
			continue
		}
		if err != nil {
			t.Fatal(err)
		}
		var sum int
		if err := db.QueryRow("SELECT sum(x) FROM a").Scan(&sum); err != nil || sum != 7 {
			t.Errorf("the store holds %d, error %v; want 7", sum, err)
		}
		if err := db.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
