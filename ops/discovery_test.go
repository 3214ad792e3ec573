package ops_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/internal/builtin"
)

func TestPeersJoinChangeAndLeave(t *testing.T) {
	t.Parallel()
	s := newScene(t, "multicast")
	watcher := s.join()
	s.opts.ID = "visitor"
	visitor := s.join()
	joined := s.event(watcher.Events(), ops.PeerJoined)
	s.event(visitor.Events(), ops.PeerJoined)

	sub := subscriberOf[*kit.Blob](s, visitor, mainTopic, nil)
	s.until("the subscriber is listed", func() bool { return len(watcher.Peers()[0].Subscribes) > 0 })
	same(s, "peers", watcher.Peers(), []ops.Peer{{
		Name: joined.Name, Addr: joined.Addr, ID: "visitor", Language: "Go",
		Subscribes: []ops.Endpoint{{Topic: mainTopic, DataType: "kit.Blob", Transport: "multicast", Address: s.domain.Address, Port: s.topic.Port}},
	}})
	s.ok(sub.Close())
	s.until("it is not", func() bool { return len(watcher.Peers()[0].Subscribes) == 0 })

	s.ok(visitor.Close())
	same(s, "who left", s.event(watcher.Events(), ops.PeerLeft).Addr, joined.Addr)
	same(s, "peers left", len(watcher.Peers()), 0)
}

func TestAPublisherFollowsItsSubscribers(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"classic", "stream", "reliable", "udp-many", "udp-many reliable", "tcp", "tcp-many", "inprocess"}, func(s *scene) {
		pub := s.publisher(0, nil)
		waiting := s.background(func() error { return pub.WaitForSubscribers(s.ctx, 2) })
		first, second := s.subscriber(nil), s.subscriber(nil)
		s.ok(waiting())
		s.write(pub, 0, 1, 8)
		s.read(first, 0, 1, 8)
		s.read(second, 0, 1, 8)

		s.ok(first.Close())
		s.until("one is left", func() bool { return pub.Stats().Subscribers == 1 })
		s.write(pub, 1, 2, 8)
		s.read(second, 1, 2, 8)
	})
}

func TestASubscriberOfAnotherTopicOnTheSameConnectionDoesNotCount(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tcp")
	twin := *s.topic
	twin.Name = "Twin"
	s.domain.Topics = append(s.domain.Topics, &twin)
	p := s.join()
	pub, twinPub := publisherOf[*kit.Blob](s, p, mainTopic, nil), publisherOf[*kit.Blob](s, p, twin.Name, nil)
	s.subscriber(nil)
	s.ok(pub.WaitForSubscribers(s.ctx, 1))
	s.until("metadata tells the topics apart", func() bool {
		return slices.ContainsFunc(p.Peers(), func(peer ops.Peer) bool { return len(peer.Subscribes) > 0 })
	})
	s.until("the other topic has none", func() bool { return twinPub.Stats().Subscribers == 0 })
}

func TestWithoutMetadata(t *testing.T) {
	t.Parallel()
	s := newScene(t, "classic")
	s.domain.MetadataPort = 0
	sub, pub := s.subscriber(nil), s.publisher(0, nil)
	s.fails(pub.WaitForSubscribers(s.ctx, 1), nil, "metaDataMcPort")
	s.write(pub, 0, 1, 8)
	s.read(sub, 0, 1, 8)
	same(s, "peers", s.join().Peers(), nil)
}

func TestAThousandTopics(t *testing.T) {
	t.Parallel()
	const count = 1000
	s := newScene(t, "classic")
	for i := range count {
		s.domain.AddTopic(fmt.Sprint("plant/line/station/sensor/", i), "kit.Blob", s.topic.Port)
	}
	here, there := s.join(), s.join()
	var subs []blobSubscriber
	for _, topic := range s.domain.Topics[1:] {
		subs = append(subs, subscriberOf[*kit.Blob](s, there, topic.Name, nil))
	}
	s.until("all are listed", func() bool {
		peers := here.Peers()
		return len(peers) == 1 && len(peers[0].Subscribes) == count
	})
	for i, topic := range s.domain.Topics[1:] {
		pub := publisherOf[*kit.Blob](s, here, topic.Name, nil)
		s.ok(pub.WaitForSubscribers(s.ctx, 1))
		s.write(pub, i, i+1, 8)
		s.read(subs[i], i, i+1, 8)
		s.ok(pub.Close())
	}
}

// outsider returns a participant that has a topic of the protocol's own as an
// ordinary one, and so can say anything on it.
func (s *scene) outsider(topic string, port int) *ops.Participant {
	own := *s.domain
	defer func() { *s.domain = own }()
	s.domain.MetadataPort, s.domain.DebugPort, s.domain.Topics = 0, 0, nil
	s.domain.AddTopic(topic, "", port)
	return s.join()
}

func TestFalseMetadataHarmsNobody(t *testing.T) {
	t.Parallel()
	const metadata = "ops.bit.ParticipantInfoTopic"
	s := newScene(t, "udp-many")
	p := s.join()
	pub, sub := publisherOf[*kit.Blob](s, p, mainTopic, nil), s.subscriber(nil)
	s.ok(pub.WaitForSubscribers(s.ctx, 1))
	honest := p.Peers()[0]

	liar := publisherOf[*builtin.ParticipantInfoData](s, s.outsider(metadata, s.domain.MetadataPort), metadata, nil)
	subscribes := []builtin.TopicInfoData{{Name: mainTopic, Transport: "udp", Port: -1, Keys: []string{"opscast.buffer=1"}}}
	s.ok(errorOf(liar.WriteBatch(s.ctx, []*builtin.ParticipantInfoData{
		{Name: "of another domain", Domain: "Other"},
		{Name: honest.Name, ID: honest.ID, Domain: s.domain.ID, KnownTypes: []string{"opscast.left"}},
		{Name: "in too many parts", Domain: s.domain.ID, KnownTypes: []string{"opscast.part=0/2000000000"}},
		{Name: "~ at no port", Domain: s.domain.ID, IP: "127.0.0.1", McUDPPort: 70_000, SubscribeTopics: subscribes},
		{Name: "~ at a group", Domain: s.domain.ID, IP: s.domain.Address, McUDPPort: int32(s.domain.MetadataPort), SubscribeTopics: subscribes},
	})))
	s.until("the last has been heard", func() bool { return len(p.Peers()) >= 3 })

	var names []string
	for _, peer := range p.Peers() {
		names = append(names, peer.Name)
	}
	same(s, "peers", names, []string{honest.Name, "~ at a group", "~ at no port"})
	s.dropped(p.Stats().Drops, ops.DropMalformed, 1)
	s.write(pub, 0, 100, 8)
	s.read(sub, 0, 100, 8)
	same(s, "subscribers", pub.Stats().Subscribers, 1)
}

func TestAWatcherDoesNotPassForTheSubscriberThatIsAwaited(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"classic", "reliable", "udp-many", "tcp-many", "inprocess"}, func(s *scene) {
		s.subscriber(&ops.SubscriberOptions{Passive: true})
		pub := s.publisher(0, nil)
		s.publisher(1, &ops.PublisherOptions{CountPassive: true})
		s.until("the watcher is known", func() bool { return pub.Stats().Subscribers == 1 })
		s.fails(pub.WaitForSubscribers(s.briefly(), 1), context.DeadlineExceeded)
		s.subscriber(nil)
		s.ok(pub.WaitForSubscribers(s.ctx, 1))
	})
}
