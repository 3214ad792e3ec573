package ops_test

import (
	"context"
	"slices"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/builtin"
)

type debugMessage = builtin.DebugRequestResponseData

// debugConsole returns a function that asks the program with the key "app".
func (s *scene) debugConsole(port int) func(context.Context, debugMessage) (*debugMessage, error) {
	const topic = "ops.DebugTopic"
	p := s.outsider(topic, port)
	sub, pub := subscriberOf[*debugMessage](s, p, topic, nil), publisherOf[*debugMessage](s, p, topic, &ops.PublisherOptions{Key: "app"})
	sub.SetFilter(func(m *debugMessage) bool { return m.Command == 0 })
	return func(ctx context.Context, request debugMessage) (*debugMessage, error) {
		s.ok(pub.Write(s.ctx, &request))
		response, err := sub.Next(ctx)
		return response.Data, err
	}
}

func TestTheDebugProtocolIsOffUnlessFileAndProgramAgree(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, words, key string
		port             bool
	}{
		{"file alone", "classic", "", true},
		{"program alone", "classic", "app", false},
		{"another program", "classic", "other", true},
		{"a topic with a key", "stream keyed", "app", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, c.words)
			port := opstest.Port(t)
			ask := s.debugConsole(port)
			if s.opts.DebugKey = c.key; c.port {
				s.domain.DebugPort = port
			}
			pub, sub := s.pair()
			s.fails(errorOf(ask(s.briefly(), debugMessage{Entity: 2, Name: mainTopic, Command: 4, Param1: 1})), context.DeadlineExceeded)
			s.write(pub, 0, 1, 8)
			s.read(sub, 0, 1, 8)
		})
	}
}

func TestADebugConsoleSteersAProgram(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"classic", "reliable"}, func(s *scene) {
		s.domain.DebugPort = opstest.Port(s)
		console := s.debugConsole(s.domain.DebugPort)
		ask := func(entity, command int32, param int64, objs ...codec.Object) *debugMessage {
			response, err := console(s.ctx, debugMessage{Entity: entity, Name: mainTopic, Command: command, Param1: param, Objs: objs})
			s.ok(err)
			return response
		}
		s.opts.DebugKey = "app"
		p := s.join()
		sub, pub := subscriberOf[*kit.Blob](s, p, mainTopic, nil), publisherOf[*kit.Blob](s, p, mainTopic, nil)
		publisherOf[*codec.Raw](s, p, mainTopic, nil)
		s.ok(pub.WaitForSubscribers(s.ctx, 1))
		const application, publisher, subscriber = 0, 2, 3
		const list, enable, skip, send, replace = 2, 2, 4, 5, 6

		same(s, "keys", ask(application, list, 1).Param3, []string{"app"})
		same(s, "the topic is listed", slices.Contains(ask(application, list, 2).Param3, mainTopic), true)

		same(s, "to skip", ask(publisher, skip, 2).Result2, 2)
		s.write(pub, 0, 3, 8)
		s.read(sub, 2, 3, 8)

		same(s, "enabled", ask(publisher, enable, 0).Enabled, false)
		s.write(pub, 3, 5, 8)
		ask(publisher, send, 0, blob(70, 8))
		s.read(sub, 70, 71, 8)
		same(s, "enabled", ask(publisher, enable, 1).Enabled, true)

		ask(publisher, replace, 0, blob(5, 8))
		s.write(pub, 80, 81, 8)
		s.write(pub, 6, 7, 8)
		s.read(sub, 5, 7, 8)

		same(s, "received", ask(subscriber, skip, 1).Result1, 4)
		s.write(pub, 7, 9, 8)
		s.read(sub, 8, 9, 8)
	})
}
