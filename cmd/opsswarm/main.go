// Command opsswarm spreads files and live streams to many nodes.
package main

import (
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/swarm"
)

func main() { cli.Main(swarm.Command()) }
