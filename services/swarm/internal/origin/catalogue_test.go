package origin

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"
)

func TestOneOriginAtATimeHasADataFolder(t *testing.T) {
	dir := t.TempDir()
	for range 2 { // a new catalogue, and then one that exists
		c, err := openCatalogue(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		other, err := sql.Open("sqlite", filepath.Join(dir, "catalogue.db")) // unlike an origin, it does not wait
		if err != nil {
			t.Fatal(err)
		}
		if _, err := other.ExecContext(t.Context(), "DELETE FROM files"); err == nil || !strings.Contains(err.Error(), "locked") {
			t.Errorf("changing a catalogue that is in use: %v", err)
		}
		other.Close()
		c.db.Close()
	}
}
