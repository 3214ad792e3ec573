package engine

import (
	"slices"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// InboxOptions describe a queue of messages for a reader within the broker, such as a bridge.
// It has the limits of a client's queue.
type InboxOptions struct {
	Name string
	// Class is a second name, which several inboxes may share, for a Message's Path.
	Class   string
	Filters []string
	// Store keeps messages of QoS 1 and 2 on disk, and StoreAll those of QoS 0 too.
	// Store stays as it was when the inbox was made.
	Store, StoreAll bool
	// Retained starts each new filter with the retained messages that it matches.
	Retained bool
	// Wake is called when a message has come.
	Wake func()
}

// OpenInbox makes an inbox, or gives new options to the one of that name and keeps its messages.
func (e *Engine) OpenInbox(opts InboxOptions) {
	s := e.inboxes[opts.Name]
	if s == nil {
		var key uint64
		if opts.Store {
			key = e.journal.newKey()
		}
		s = e.addSession(SessionState{Client: Client{ID: opts.Name}, Inbox: true}, key)
		e.saveSession(s)
	}
	s.inbox = opts
	for text := range s.subscriptions {
		if !slices.Contains(opts.Filters, text) {
			e.unsubscribe(s, text)
		}
	}
	for _, filter := range opts.Filters {
		if s.subscriptions[filter] == nil {
			if e.subscribe(s, filter, SubscriptionState{Options: packet.Options(2)}); opts.Retained {
				e.sendRetained(s.subscriptions[filter], filter)
			}
		}
	}
}

// KeepInboxes closes the inboxes that are not wanted. One that has stored messages
// only stops filling, so that they are still there if it is opened again.
func (e *Engine) KeepInboxes(wanted func(name string) bool) {
	for name, s := range e.inboxes {
		switch {
		case wanted(name):
		case s.key != 0 && s.held > 0:
			e.OpenInbox(InboxOptions{Name: name})
		default:
			e.end(s)
		}
	}
}

// Inbox describes an inbox.
func (e *Engine) Inbox(name string) (SessionInfo, bool) { return e.inboxes[name].info() }

// Peek returns up to most of an open inbox's oldest messages, which stay until Done.
func (e *Engine) Peek(name string, most int) (messages []*Message) {
	s := e.inboxes[name]
	for len(s.queue) > 0 && e.passed(s.queue[0].message.Expires) {
		e.expireFirst(s)
	}
	for _, d := range s.queue[:min(most, len(s.queue))] {
		if e.passed(d.message.Expires) {
			break
		}
		messages = append(messages, d.message)
	}
	return messages
}

// Done removes the first n of the messages that Peek last returned.
func (e *Engine) Done(name string, n int) {
	for s := e.inboxes[name]; n > 0; n-- {
		e.finish(s, new(s.queue.pop()))
	}
}
