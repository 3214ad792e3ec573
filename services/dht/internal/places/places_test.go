package places_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/places"
)

func TestAddressesAreLocated(t *testing.T) {
	networks := map[string]places.Place{
		"10.1.0.0/16": {Country: "SE", Region: "Skåne", City: "Malmö", Latitude: 55.6, Longitude: 13},
		"10.2.0.0/16": {Country: "NO"},
	}
	locate, err := places.Open(dhttest.Places(t, networks))
	dhttest.Must(t, err)
	for network, want := range networks {
		if got := locate(netip.MustParsePrefix(network).Addr().Next()); got == nil || *got != want {
			t.Errorf("%s: got %v, want %v", network, got, want)
		}
	}
	if got := locate(netip.MustParseAddr("10.3.0.1")); got != nil {
		t.Errorf("an unknown address is in %v", got)
	}
}

func TestTheWrongFileIsNamed(t *testing.T) {
	for path, want := range map[string]string{
		"places.go": "not an mmdb file",
		dhttest.Places(t, map[string]places.Place{"10.0.0.0/8": {}}): "has no country",
	} {
		if _, err := places.Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
