package bridge

import (
	"context"
	"errors"
	"testing"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
)

type fullLink struct{}

func (fullLink) publish(context.Context, string, *engine.Message) func() error {
	return func() error { return errFull }
}

func (fullLink) close() {}

func TestAFullBrokerCostsNoMessage(t *testing.T) {
	b := &Bridge{config: Config{Out: Routes{{Topic: "#"}}}}
	for try := range 3 * maxStrikes {
		done, err := b.send(t.Context(), fullLink{}, []*engine.Message{{Topic: "a"}, {Topic: "b"}})
		if done != 0 || !errors.Is(err, errFull) {
			t.Fatalf("try %d is done with %d messages, with error %v", try, done, err)
		}
	}
}
