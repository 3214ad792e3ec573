// Command opsdht counts the peers of torrents in the BitTorrent DHT, and shows them on a site.
package main

import (
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/dht"
)

func main() { cli.Main(dht.Command()) }
