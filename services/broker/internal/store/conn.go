// Package store keeps topics in JetStream. A topic is a log of opaque entries,
// with blobs for what is too large for one, and notes for positions and leases.
//
// Every operation is a request that is safe to repeat, and the server holds no
// state for a reader. So failing over to another broker is only a retry.
package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opscast/opscast/services/broker/internal/access"
)

// The errors that callers act on.
var (
	ErrUnknownTopic = errors.New("no such topic")
	ErrExists       = errors.New("it exists already")
	ErrFull         = errors.New("the store is full")
	ErrUnavailable  = errors.New("too few brokers answer: it takes a majority, and all of a cluster that has never run")
	ErrConflict     = errors.New("another program has changed it")
	ErrExpired      = errors.New("retention has removed it")
	ErrNoBroker     = errors.New("no broker answers")
	ErrNoTLS        = errors.New("does not offer TLS")
	ErrEnd          = errors.New("no new messages")

	errNoEntry = errors.New("no such entry")
	errSilent  = errors.New("no answer")
	errBusy    = errors.New("not ready")
)

// Replicas is how many brokers of a cluster hold each topic, by default.
const Replicas = 3

const (
	// repeatWindow is how long a topic remembers the ids of its entries.
	repeatWindow = 2 * time.Minute
	// patience outlasts two elections, and ends well within repeatWindow.
	patience     = 30 * time.Second
	firstTimeout = 2 * time.Second
	retryPause   = 100 * time.Millisecond
	// headerRoom is left free in each NATS message.
	headerRoom = 1 << 10
)

// Options say how to reach brokers.
type Options struct {
	// User and Password are the broker's credentials.
	User, Password string
	// NATSCreds is the path of a .creds file, for a NATS system that uses them.
	NATSCreds string
	// TLS, if set, makes TLS a condition. Without it, TLS is checked against the
	// system's authorities, and is a condition only beyond loopback.
	TLS *tls.Config
	// Plain allows a connection beyond loopback without TLS.
	Plain bool
	// InProcess connects to an embedded server, in place of any address.
	InProcess nats.InProcessConnProvider
}

// A Conn is a connection to one broker at a time. It is safe for concurrent use.
type Conn struct {
	nc      *nats.Conn
	options []nats.Option
	space   space
	// What the first broker said of itself: the library forgets it while it reconnects.
	maxEntry int // the most bytes that go into one NATS message
	replicas int // how many copies a new stream gets unless the user says
}

// Dial connects to any of a comma-separated list of brokers, and learns the
// rest of their cluster from it.
func Dial(servers string, o Options) (*Conn, error) {
	options := []nats.Option{
		nats.Name("opsbroker"), nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectJitter(retryPause, retryPause), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(5 * time.Second), nats.MaxPingsOutstanding(3),
		nats.SyncQueueLen(maxFetch + 1),                                   // by default each fetch would make a queue of half a megabyte
		nats.ReconnectBufSize(-1),                                         // a request that was given up must not go out later
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // the requests fail, and say why
		nats.UserInfo(o.User, o.Password), nats.InProcessServer(o.InProcess),
	}
	urls, hosts, remote, err := parseServers(servers)
	if err != nil {
		return nil, err
	}
	if o.TLS != nil {
		options = append(options, nats.Secure(o.TLS))
	} else if remote && !o.Plain {
		options = append(options, nats.Secure(&tls.Config{MinVersion: tls.VersionTLS12}))
	}
	if o.NATSCreds != "" {
		options = append(options, nats.UserCredentials(o.NATSCreds))
	}
	nc, err := nats.Connect(strings.Join(urls, ","), options...)
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf("broker %s: the credentials are missing or wrong", hosts)
	case errors.Is(err, nats.ErrSecureConnWanted) && o.TLS != nil:
		return nil, fmt.Errorf("broker %s %w, which --tls-ca and --tls-cert ask for", hosts, ErrNoTLS)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return nil, fmt.Errorf("broker %s %w; beyond loopback only --plain does without", hosts, ErrNoTLS)
	case errors.Is(err, nats.ErrNoServers):
		return nil, fmt.Errorf("%w at %s", ErrNoBroker, hosts)
	case err != nil:
		return nil, fmt.Errorf("broker %s: %w", hosts, err)
	}
	c := &Conn{nc: nc, options: options, maxEntry: int(min(nc.MaxPayload(), 1<<20)) - headerRoom, replicas: 1}
	if nc.ConnectedClusterName() != "" {
		c.replicas = Replicas
	}
	return c, nil
}

// Hosts returns a list of brokers without any passwords that it holds.
func Hosts(servers string) (string, error) {
	_, hosts, _, err := parseServers(servers)
	return hosts, err
}

func parseServers(servers string) (urls []string, hosts string, remote bool, err error) {
	var list []string
	for server := range strings.SplitSeq(servers, ",") {
		if server = strings.TrimSpace(server); strings.HasPrefix(server, ":") { // as in --listen
			server = "127.0.0.1" + server
		}
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" {
			return nil, "", false, errors.New("a broker's address is HOST:PORT or a NATS URL, with commas between several")
		}
		urls, list, remote = append(urls, server), append(list, u.Host), remote || !access.IsLoopback(u.Hostname())
	}
	return urls, strings.Join(list, ","), remote, nil
}

// Closed reports whether the connection has ended for good, which a broker can cause.
func (c *Conn) Closed() bool { return c.nc.IsClosed() }

// Close ends the connection.
func (c *Conn) Close() { c.nc.Close() }

// expect returns a context for awaiting an answer. It ends after d of silence, not
// counting the time that a ping takes: on a slow line the answer may be on its way,
// and asking again would only add to the queue.
func (c *Conn) expect(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	timer := time.AfterFunc(d/2, func() {
		_ = c.nc.FlushWithContext(ctx) // a broken connection is silence too
		time.AfterFunc(d/2, cancel)
	})
	return ctx, func() { timer.Stop(); cancel() }
}

// retry repeats attempt while its failure may pass. Each attempt after a silent
// one gets longer, for the sake of a busy broker.
func (c *Conn) retry(ctx context.Context, attempt func(context.Context) error) error {
	giveUp := time.Now().Add(patience)
	for timeout := firstTimeout; ; {
		limited, cancel := c.expect(ctx, timeout)
		err := attempt(limited)
		cancel()
		if ctx.Err() == nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
			err = errSilent
		}
		switch {
		case !passing(err):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case time.Now().After(giveUp):
			return fmt.Errorf("%w (%s)", ErrUnavailable, err.Error())
		case errors.Is(err, errSilent):
			timeout += timeout / 2
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryPause):
		}
	}
}

func passing(err error) bool {
	for _, e := range []error{errBusy, errSilent, nats.ErrNoResponders, nats.ErrReconnectBufExceeded, nats.ErrDisconnected, nats.ErrConnectionReconnecting} {
		if errors.Is(err, e) {
			return true
		}
	}
	return false
}

// explain sorts JetStream's errors by what can be done about them.
func explain(e *jetstream.APIError) error {
	switch e.ErrorCode {
	case jetstream.JSErrCodeStreamNotFound:
		return ErrUnknownTopic
	case jetstream.JSErrCodeStreamNameInUse, 10130:
		return ErrExists
	case jetstream.JSErrCodeMessageNotFound:
		return errNoEntry
	case jetstream.JSErrCodeStreamWrongLastSequence:
		return ErrConflict
	case 10002, 10023, 10047: // the limits of the account, the server and its disk
		return ErrFull
	case 10027:
		return errors.New("the brokers have as many topics as they allow; delete one")
	case 10005:
		return fmt.Errorf("%w: %s; ask for fewer --replicas, and raise them later with --update", errBusy, e.Description)
	case 10004, 10008, 10009, 10118, 10158, 10164, 10167: // a leader is missing, or a write is under way
		return fmt.Errorf("%w: %s", errBusy, e.Description)
	}
	return errors.New(e.Description)
}

// ask makes one request of JetStream.
func ask[Reply any](ctx context.Context, c *Conn, request *nats.Msg) (reply Reply, err error) {
	m, err := c.nc.RequestMsgWithContext(ctx, request)
	if err != nil {
		return reply, err
	}
	if m.Header.Get("Status") == "429" { // its queue is full
		return reply, errBusy
	}
	return decode[Reply](m.Data)
}

func decode[Reply any](data []byte) (reply Reply, err error) {
	var failure struct{ Error *jetstream.APIError }
	if err := cmp.Or(json.Unmarshal(data, &failure), json.Unmarshal(data, &reply)); err != nil {
		return reply, fmt.Errorf("the broker's answer: %w", err)
	}
	if failure.Error != nil {
		return reply, explain(failure.Error)
	}
	return reply, nil
}

// call is ask with retries, for an operation of the JetStream API.
func call[Reply, Request any](ctx context.Context, c *Conn, operation string, request Request) (reply Reply, err error) {
	data, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	err = c.retry(ctx, func(ctx context.Context) error {
		reply, err = ask[Reply](ctx, c, &nats.Msg{Subject: jetstream.DefaultAPIPrefix + operation, Data: data})
		return err
	})
	return reply, err
}

// nothing is a request or reply with no content.
type nothing struct{}

// filter chooses subjects, in requests to count or purge them.
type filter struct {
	Count  string `json:"subjects_filter,omitempty"`
	Purge  string `json:"filter,omitempty"`
	Names  string `json:"subject,omitempty"`
	Offset int    `json:"offset,omitempty"`
}

func (c *Conn) purge(ctx context.Context, stream, subjects string) error {
	_, err := call[nothing](ctx, c, "STREAM.PURGE."+stream, filter{Purge: subjects})
	return err
}
