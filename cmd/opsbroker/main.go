// Opsbroker stores topics on disk and links domains across sites. See docs/broker.md.
package main

import (
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/broker/command"
)

func main() { cli.Main(command.New()) }
