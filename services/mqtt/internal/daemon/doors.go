package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"github.com/opscast/opscast/services/mqtt/internal/access"
	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/config"
	"github.com/opscast/opscast/services/mqtt/internal/dial"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// A doorKey is what cannot change while a listener runs.
type doorKey struct{ scheme, address string }

// A door is the checked settings of a listener.
type door struct {
	broker.Door
	users *access.Users
}

// resolve reads HOST:PORT, or :PORT or PORT for loopback.
func resolve(address string) (*net.TCPAddr, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || port == "" {
		return nil, errors.New("the address must be HOST:PORT")
	}
	return net.ResolveTCPAddr("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
}

func (p *plan) addDoor(l config.Listener) error {
	address, err := resolve(l.Address)
	if err != nil {
		return err
	}
	d, key := &door{users: p.users}, doorKey{"mqtt", address.String()}
	if l.WebSocket {
		key.scheme, d.Origins = "ws", l.Origins
	}
	if l.Cert+l.Key+l.ClientCA != "" {
		key.scheme += "s"
		if d.TLS, err = serverTLS(l); err != nil {
			return err
		}
	}
	unguarded := p.users.Empty() && l.ClientCA == ""
	switch d.Open = l.Anonymous || unguarded; {
	case unguarded && !l.Anonymous && !address.IP.IsLoopback():
		return errors.New("beyond loopback it needs a [[user]] or client_ca; to let in anyone, set anonymous = true or give --allow-anonymous")
	case p.doors[key] != nil:
		return errors.New("it is there twice")
	}
	p.doors[key] = d
	return nil
}

func serverTLS(l config.Listener) (c *tls.Config, err error) {
	c = &tls.Config{}
	if c.Certificates, err = dial.LoadCertificate(l.Cert, l.Key); err == nil && l.ClientCA != "" {
		c.ClientAuth = tls.RequireAndVerifyClientCert
		c.ClientCAs, err = dial.LoadCA(l.ClientCA)
	}
	return c, err
}

// authenticate checks a login at a listener, by the plan that is in force.
func (d *Daemon) authenticate(ctx context.Context, key doorKey, login *packet.Login, secure *tls.ConnectionState) (broker.Grant, *packet.Error) {
	at := d.plan.Load().doors[key]
	switch {
	case at == nil:
		return broker.Grant{}, packet.Errorf(packet.Unavailable, "the listener has closed")
	case secure != nil && len(secure.VerifiedChains) > 0:
		if name := secure.VerifiedChains[0][0].Subject.CommonName; name != "" {
			return broker.Grant{User: name}, nil
		}
		return broker.Grant{}, packet.Errorf(packet.NotAuthorized, "the certificate has no common name")
	case at.Open && (login.User == "" || at.users.Empty()):
		return broker.Grant{Holds: func() bool { return d.plan.Load().admitsAnonymous(key) }}, nil
	case login.User == "":
		return broker.Grant{}, packet.Errorf(packet.NotAuthorized, "a user name and a password are needed")
	}
	user := login.User
	if err := at.users.Verify(ctx, user, login.Password); errors.Is(err, access.ErrCredentials) {
		return broker.Grant{}, &packet.Error{Reason: packet.BadCredentials}
	} else if err != nil {
		return broker.Grant{}, packet.Errorf(packet.Unavailable, "too many passwords are being checked")
	}
	return broker.Grant{User: user, Holds: func() bool { return d.plan.Load().users.Unchanged(at.users, user) }}, nil
}

// admitsAnonymous also answers for a listener that has closed since its clients came.
func (p *plan) admitsAnonymous(key doorKey) bool {
	if at := p.doors[key]; at != nil {
		return at.Open
	}
	for _, at := range p.doors {
		if at.Open {
			return true
		}
	}
	return false
}

type listener struct {
	*broker.Listener
	serving bool
}

// bind closes the listeners that p lacks, and opens those that it adds.
func (d *Daemon) bind(p *plan) error {
	for key, l := range d.listeners {
		if p.doors[key] == nil {
			_ = l.Close() // nothing is left to do about it
			delete(d.listeners, key)
		}
	}
	for key := range p.doors {
		if d.listeners[key] == nil {
			l, err := d.broker.Listen(key.address)
			if err != nil {
				return err
			}
			d.listeners[key] = &listener{Listener: l}
		}
	}
	return nil
}

// openDoors gives the listeners their settings, and starts the new ones.
func (d *Daemon) openDoors(p *plan) {
	for key, l := range d.listeners {
		settings := p.doors[key].Door
		settings.Authenticate = func(ctx context.Context, login *packet.Login, secure *tls.ConnectionState) (broker.Grant, *packet.Error) {
			return d.authenticate(ctx, key, login, secure)
		}
		switch l.SetDoor(&settings); {
		case l.serving:
		case strings.HasPrefix(key.scheme, "ws"):
			d.serving.Go(l.ServeWebSocket)
		default:
			d.serving.Go(l.ServeTCP)
		}
		l.serving = true
	}
}
