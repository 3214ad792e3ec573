// Command opsdemo publishes and subscribes to the demo's topics.
package main

import (
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/demo"
)

func main() { cli.Main(demo.Command()) }
