package ctlenv

import (
	"slices"
	"strings"

	"github.com/opscast/opscast/ops/config"
)

// The topics that OPS itself uses. The file does not list them.
const (
	MetadataTopic = "ops.bit.ParticipantInfoTopic"
	debugTopic    = "ops.DebugTopic"
	ackSuffix     = "#ack"
)

// IsProtocolTopic reports whether a name is that of metadata, debugging or acknowledgements.
func IsProtocolTopic(name string) bool {
	return name == MetadataTopic || name == debugTopic || strings.HasSuffix(name, ackSuffix)
}

// AddProtocolTopics adds to d those of the named topics that are the protocol's
// own and that d has, so that they can be used like any other.
func AddProtocolTopics(d *config.Domain, names ...string) {
	find := func(name string) int {
		return slices.IndexFunc(d.Topics, func(t *config.Topic) bool { return t.Name == name })
	}
	add := func(name, dataType string, port int) {
		t := d.AddTopic(name, dataType, port)
		t.Encoding, t.Delivery, t.KeyFile, t.HistoryDepth, t.Lifespan, t.MaxRate = config.EncodingOPS, config.Classic, "", 0, 0, 0
	}
	for _, name := range names {
		switch acked := find(strings.TrimSuffix(name, ackSuffix)); {
		case find(name) >= 0:
		case name == MetadataTopic && d.MetadataPort != 0:
			add(name, "ops.ParticipantInfoData", d.MetadataPort)
		case name == debugTopic && d.DebugPort != 0:
			add(name, "opsidls.DebugRequestResponseData", d.DebugPort)
		case acked >= 0 && d.Topics[acked].UseAck:
			t := *d.Topics[acked]
			t.Name, t.DataType, t.UseAck = name, "opsidls.SendAckPatternData", false
			d.Topics = append(d.Topics, &t)
		}
	}
}
