// Package places finds where an address is, in a MaxMind DB (mmdb) file.
package places

import (
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/oschwald/maxminddb-golang/v2"
)

// maxCached bounds the decoded records that are kept.
const maxCached = 1 << 18

// A Place is a country, a region of one, or a city.
type Place struct {
	// Country is a code of ISO 3166-1, such as "SE".
	Country string `json:"country"`
	Region  string `json:"region,omitempty"`
	City    string `json:"city,omitempty"`
	// Latitude and Longitude are those of a city.
	Latitude  float64 `json:"latitude,omitempty"`
	Longitude float64 `json:"longitude,omitempty"`
}

// A Locator says where an address is, or returns nil. Places are shared, and must not
// be changed. It is not for concurrent use.
type Locator func(netip.Addr) *Place

type named struct {
	Names struct {
		English string `maxminddb:"en"`
	} `maxminddb:"names"`
}

// record is the layout of the GeoLite2 and DB-IP city and country databases.
type record struct {
	Country struct {
		Code string `maxminddb:"iso_code"`
	} `maxminddb:"country"`
	Subdivisions []named `maxminddb:"subdivisions"`
	City         named   `maxminddb:"city"`
	Location     struct {
		Latitude  float64 `maxminddb:"latitude"`
		Longitude float64 `maxminddb:"longitude"`
	} `maxminddb:"location"`
}

// Open reads a database. It is copied and not mapped, so the file may be overwritten.
func Open(path string) (Locator, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	db, err := maxminddb.OpenBytes(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not an mmdb file (unpack it, if it is an archive): %w", path, err)
	}
	if !hasCountries(db) {
		return nil, fmt.Errorf("%s (%s) has no country.iso_code: use a city or country database in the GeoLite2 layout", path, db.Metadata.DatabaseType)
	}
	cache := map[uintptr]*Place{}
	return func(ip netip.Addr) *Place {
		result := db.Lookup(ip)
		if !result.Found() {
			return nil
		}
		place, ok := cache[result.Offset()]
		if !ok {
			if len(cache) >= maxCached {
				clear(cache)
			}
			place = decode(result)
			cache[result.Offset()] = place
		}
		return place
	}, nil
}

func hasCountries(db *maxminddb.Reader) bool {
	for result := range db.Networks() {
		if decode(result) != nil {
			return true
		}
	}
	return false
}

func decode(result maxminddb.Result) *Place {
	var r record
	if result.Decode(&r) != nil || r.Country.Code == "" {
		return nil
	}
	place := &Place{Country: strings.ToUpper(r.Country.Code), City: r.City.Names.English, Latitude: r.Location.Latitude, Longitude: r.Location.Longitude}
	if len(r.Subdivisions) > 0 {
		place.Region = r.Subdivisions[0].Names.English
	}
	return place
}
