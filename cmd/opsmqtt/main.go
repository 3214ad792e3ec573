// Opsmqtt is an MQTT broker that opens OPS topics to MQTT clients. See docs/mqtt.md.
package main

import (
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/mqtt"
)

func main() { cli.Main(mqtt.Command()) }
