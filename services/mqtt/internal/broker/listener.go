package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"

	"github.com/coder/websocket"
	"golang.org/x/net/netutil"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// A Door is the settings of a Listener, which may change while it runs.
type Door struct {
	// TLS is nil for plain connections.
	TLS *tls.Config
	// Origins are the hosts, as patterns, whose pages may open a WebSocket.
	Origins []string
	// Open says that no credentials are needed.
	Open bool
	// Authenticate is also given the connection's TLS state, if it has one.
	Authenticate func(context.Context, *packet.Login, *tls.ConnectionState) (Grant, *packet.Error)
}

// A Listener accepts a broker's connections on one address.
type Listener struct {
	net.Listener
	b    *Broker
	door atomic.Pointer[Door]
}

// Listen opens an address. Nobody is served until SetDoor and then ServeTCP or ServeWebSocket are called.
// Closing the listener leaves its clients connected.
func (b *Broker) Listen(address string) (*Listener, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &Listener{Listener: socket, b: b}, nil
}

// SetDoor applies settings to the connections that come from now on.
func (l *Listener) SetDoor(door *Door) { l.door.Store(door) }

// Accept waits for a connection, and rides out a shortage of file descriptors.
func (l *Listener) Accept() (net.Conn, error) {
	for backoff := (Backoff{}); ; backoff.failures = min(backoff.failures, 2) {
		c, err := l.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return c, err
		}
		l.b.warn.Warn("cannot accept a connection", "error", err)
		backoff.Wait(context.Background())
	}
}

// ServeTCP serves MQTT directly on TCP or TLS, until the listener is closed.
func (l *Listener) ServeTCP() {
	for {
		c, err := l.Accept()
		if err != nil {
			return
		}
		if config := l.door.Load().TLS; config != nil {
			c = tls.Server(c, config)
		}
		go l.serve(c, nil)
	}
}

// serve is given the state of any TLS that lies under a WebSocket.
func (l *Listener) serve(c net.Conn, secure *tls.ConnectionState) {
	l.b.serve(c, func(ctx context.Context, login *packet.Login) (Grant, *packet.Error) {
		if c, ok := c.(*tls.Conn); ok {
			secure = new(c.ConnectionState())
		}
		return l.door.Load().Authenticate(ctx, login, secure)
	})
}

// maxWebSockets bounds the connections of one WebSocket listener, with those that have yet to upgrade.
const maxWebSockets = 100_000

// ServeWebSocket serves MQTT over WebSocket, on any path, until the listener is closed.
func (l *Listener) ServeWebSocket() {
	server := &http.Server{
		Handler: http.HandlerFunc(l.upgrade), ReadHeaderTimeout: loginTimeout, MaxHeaderBytes: 32 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	server.SetKeepAlivesEnabled(false)
	socket := netutil.LimitListener(l, maxWebSockets)
	if l.door.Load().TLS != nil {
		socket = tls.NewListener(socket, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return l.door.Load().TLS, nil },
		})
	}
	_ = server.Serve(socket) // Accept fails only once it is closed
}

func (l *Listener) upgrade(w http.ResponseWriter, r *http.Request) {
	door := l.door.Load()
	// A page whose origin is the request's host is let in. Any site can point its own
	// name at this machine, so without credentials that holds only for these hosts.
	host := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); door.Open && err != nil && host != "localhost" {
		r.Host = l.Addr().String()
	}
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}, OriginPatterns: door.Origins})
	if err != nil {
		l.b.warn.Warn("a WebSocket was refused", "client", r.RemoteAddr, "error", err)
		return
	}
	l.serve(websocket.NetConn(context.Background(), socket, websocket.MessageBinary), r.TLS)
}
