// Package bus names the topics between servers and crawlers. Their types are in
// package pipeline, which is generated from services/dht/idl.
package bus

import (
	"crypto/rand"
	_ "embed" // for Config
	"strings"
	"time"

	"github.com/opscast/opscast/ops/config"
)

//go:generate go run ../../../../cmd/opsgen --out .. --import github.com/opscast/opscast/services/dht/internal ../../idl

// The topics.
const (
	StatusTopic    = "DhtStatus"
	OrdersTopic    = "DhtOrders"
	SightingsTopic = "DhtSightings"
)

// StatusPeriod is how often a crawler says that it is alive.
const StatusPeriod = 250 * time.Millisecond

// Config is the built-in configuration, which stays on loopback.
//
//go:embed ops_config.xml
var Config string

// Domain returns the domain of [Config].
func Domain() (*config.Domain, error) {
	file, err := config.Parse("built-in configuration", []byte(Config))
	if err != nil {
		return nil, err
	}
	return file.Domain("")
}

// NewID returns an id for one run of a server or a crawler.
func NewID() string { return strings.ToLower(rand.Text()[:10]) }
