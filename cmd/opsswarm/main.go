// Command opsswarm spreads files and live streams to many nodes.
package main

import (
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/swarm/command"
)

func main() { cli.Main(command.New()) }
