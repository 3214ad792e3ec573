package units

import "testing"

func TestAmounts(t *testing.T) {
	for n, want := range map[float64][2]string{
		0: {"0.0", "0 B"}, 12.25: {"12.2", "12 B"}, 999.6: {"1.00 k", "1.00 kB"},
		12_340: {"12.3 k", "12.3 kB"}, 999_900: {"1.00 M", "1.00 MB"}, 123e9: {"123 G", "123 GB"},
	} {
		if got := [2]string{Number(n), Bytes(n)}; got != want {
			t.Errorf("%v: got %q, want %q", n, got, want)
		}
	}
}
