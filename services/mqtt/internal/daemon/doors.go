package daemon

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"strings"

	"github.com/opscast/opscast/internal/web"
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
	users       *access.Users
	authorities []*x509.Certificate
}

func (p *plan) addDoor(l config.Listener) error {
	address, err := web.Resolve(l.Address)
	if err != nil {
		return err
	}
	d, key := &door{users: p.users}, doorKey{"mqtt", address.String()}
	if l.WebSocket {
		key.scheme, d.Origins = "ws", l.Origins
	}
	if l.Cert+l.Key+l.ClientCA != "" {
		key.scheme += "s"
		if err := d.secure(l); err != nil {
			return err
		}
	}
	unguarded := p.users.Empty() && l.ClientCA == ""
	switch d.Open = l.Anonymous || unguarded; {
	case unguarded && !l.Anonymous && !address.IP.IsLoopback():
		return errors.New("beyond loopback it needs a [[user]] or client_ca; to let in anyone, set anonymous = true or give --allow-anonymous")
	case !p.users.Empty() && d.TLS == nil && !l.Cleartext && !address.IP.IsLoopback():
		return errors.New("beyond loopback its passwords would travel unencrypted; give it cert and key, or set cleartext = true")
	case p.doors[key] != nil:
		return errors.New("it is there twice")
	}
	p.doors[key] = d
	return nil
}

func (d *door) secure(l config.Listener) (err error) {
	d.TLS = &tls.Config{}
	if d.TLS.Certificates, err = dial.LoadCertificate(l.Cert, l.Key); err == nil && l.ClientCA != "" {
		d.TLS.ClientAuth = tls.RequireAndVerifyClientCert
		d.TLS.ClientCAs, d.authorities, err = dial.LoadCA(l.ClientCA)
	}
	return err
}

// authenticate checks a login at a listener, by the plan that is in force.
func (d *Daemon) authenticate(ctx context.Context, key doorKey, login *packet.Login, secure *tls.ConnectionState) (broker.Grant, *packet.Error) {
	at := d.plan.Load().doors[key]
	switch {
	case at == nil:
		return broker.Grant{}, packet.Errorf(packet.Unavailable, "the listener has closed")
	case secure != nil && len(secure.VerifiedChains) > 0:
		if chain := secure.VerifiedChains[0]; chain[0].Subject.CommonName != "" {
			authority := chain[len(chain)-1]
			return broker.Grant{User: chain[0].Subject.CommonName, Holds: func() bool { return d.plan.Load().trusts(key, authority) }}, nil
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

// trusts reports whether a listener still takes an authority's certificates. One that has closed does.
func (p *plan) trusts(key doorKey, authority *x509.Certificate) bool {
	at := p.doors[key]
	return at == nil || slices.ContainsFunc(at.authorities, authority.Equal)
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
