// Opsctl shows, records and debugs the traffic of a domain. See docs/opsctl.md.
package main

import (
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl"
)

func main() { cli.Main(ctl.Command()) }
