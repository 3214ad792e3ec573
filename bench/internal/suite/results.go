package suite

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Run is one measurement of one entrant. Its first four members are what the drivers print.
type Run struct {
	Rate    float64 `json:"delivered_per_s,omitempty"`
	LostPct float64 `json:"lost_pct,omitempty"`
	P50     float64 `json:"p50_us,omitempty"`
	P99     float64 `json:"p99_us,omitempty"`
	// Usage is that of the sender, the receiver and any broker, in that order.
	Usage []Usage `json:"usage,omitempty"`
	// Error is set, and nothing else, if the run failed.
	Error string `json:"error,omitempty"`
}

// Usage is what one process consumed.
type Usage struct {
	Cores   float64 `json:"cores"` // CPU time over elapsed time, while the run was measured
	PeakMiB float64 `json:"peak_mib"`
}

// Record holds the runs of one row.
type Record struct {
	// Setup identifies the entrants, their programs and their settings.
	Setup   string           `json:"setup"`
	Seconds float64          `json:"seconds"`
	Runs    map[string][]Run `json:"runs"` // by entrant
}

// Results holds what was measured on one machine.
type Results struct {
	Machine string            `json:"machine"`
	Rows    map[string]Record `json:"rows"`
}

// Load reads saved results. A missing file holds none.
func Load(path string) (*Results, error) {
	var r Results
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &r, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil && r.Machine == "" {
		err = errors.New("not a file of benchmark results")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &r, nil
}

// Save replaces the file at path, whole or not at all.
func (r *Results) Save(path string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", append(data, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

// Merge adds the runs of a row to those that have the same setup. Runs with another setup are
// dropped, and Merge says so: a ratio must come from entrants that took turns.
func (r *Results) Merge(row string, next Record) (replaced bool) {
	if r.Rows == nil {
		r.Rows = map[string]Record{}
	}
	old, found := r.Rows[row]
	if !found || old.Setup != next.Setup || old.Seconds != next.Seconds || old.Runs == nil {
		r.Rows[row] = next
		return found
	}
	for name, runs := range next.Runs {
		old.Runs[name] = append(old.Runs[name], runs...)
	}
	return false
}
