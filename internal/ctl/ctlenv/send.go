package ctlenv

import (
	"cmp"
	"fmt"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
)

// Publisher sends samples that are already in bytes.
type Publisher = ops.Publisher[*codec.Raw]

// NewPublisher refuses a topic on which no other program could hear a command.
func NewPublisher(p *ops.Participant, t *config.Topic, opts *ops.PublisherOptions) (*Publisher, error) {
	if t.Transport == config.InProcess {
		return nil, fmt.Errorf("topic %s: it is inprocess, so no other program can get its samples", t.Name)
	}
	watched := *cmp.Or(opts, new(ops.PublisherOptions))
	watched.CountPassive = true // a command often sends to another
	return ops.NewPublisher[*codec.Raw](p, t.Name, &watched)
}

// Connected reports whether a topic's publishers send only to subscribers that they know.
func Connected(t *config.Topic) bool { return t.Dynamic() || t.Transport == config.TCP }

// Settles reports whether a new publisher should give subscribers SettleTime to
// appear: it sends, or repairs what is lost, only for those that it knows.
func Settles(t *config.Topic) bool { return Connected(t) || t.UseAck || t.Delivery == config.Reliable }
