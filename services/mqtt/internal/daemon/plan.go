package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"

	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/services/mqtt/internal/access"
	"github.com/opscast/opscast/services/mqtt/internal/api"
	"github.com/opscast/opscast/services/mqtt/internal/bridge"
	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/config"
	"github.com/opscast/opscast/services/mqtt/internal/dial"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/gateway"
	"github.com/opscast/opscast/services/mqtt/internal/rules"
	"github.com/opscast/opscast/services/mqtt/internal/webhook"
)

const maxWorkers = 1000

// A plan is a configuration that has passed every check that needs no socket. Making one changes nothing.
type plan struct {
	*config.Config
	added         api.Additions
	users, admins *access.Users
	acl           *access.ACL
	certificate   []tls.Certificate // the API's
	faults        map[string]error  // of the added rules and bridges, by inbox name
	doors         map[doorKey]*door
	gateway       *gateway.Plan
	jobs          map[string]job // by inbox name
}

// A worker reads an inbox.
type worker interface {
	Queue() engine.InboxOptions
	Run(context.Context, broker.Task)
}

// A stalled worker stands in for one that cannot run, so that its messages wait for it.
type stalled struct {
	worker
	why error
}

func (s stalled) Run(_ context.Context, task broker.Task) {
	task.Warn("what was made through the API cannot run, and its messages wait", "error", s.why)
}

type job struct {
	worker
	settings string // tells whether a reload changed it
}

// Check reports what is wrong with a configuration, and opens no socket.
func Check(c *config.Config) error {
	_, err := newPlan(c, api.Additions{}, "")
	return err
}

func newPlan(c *config.Config, added api.Additions, instance string) (p *plan, err error) {
	p = &plan{Config: c, added: added, doors: map[doorKey]*door{}}
	if p.users, err = access.NewUsers(c.Users); err != nil {
		return nil, err
	}
	var errs []error
	note := func(part string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", part, err))
		}
	}
	for _, l := range c.Listeners {
		note(fmt.Sprintf("listener %q", l.Address), p.addDoor(l))
	}
	note("api", p.checkAPI())
	p.gateway, err = gateway.Load(c.Gateway)
	note("gateway", err)
	p.acl, err = access.NewACL(c.ACL)
	errs = append(errs, err, p.addJobs(instance), checkCount(len(c.Rules)+len(c.Bridges)+len(c.Webhooks)))
	return p, errors.Join(errs...)
}

func (p *plan) checkAPI() (err error) {
	if p.admins, err = access.NewUsers(p.API.Users); err != nil || p.API.Address == "" {
		return err
	}
	address, err := web.Resolve(p.API.Address)
	switch {
	case err != nil:
		return err
	case p.admins.Empty():
		return errors.New("it needs an [[api.user]]")
	case p.API.Cert+p.API.Key != "":
		p.certificate, err = dial.LoadCertificate(p.API.Cert, p.API.Key)
	case !address.IP.IsLoopback():
		return errors.New("beyond loopback its passwords would travel unencrypted; give it cert and key")
	}
	return err
}

var isName = regexp.MustCompile(`^\w[\w.-]{0,63}$`).MatchString

var (
	errName     = errors.New("each needs a name of its own, of up to 64 ASCII letters, digits, _, - and dots")
	errShadowed = errors.New("the configuration file has one of that name, which runs in its place")
)

// addJobs reports the faults of the file. Those of the additions go in p.faults: a change to
// the file or the disk can cause them, and only a broker that runs can be asked to mend them.
func (p *plan) addJobs(instance string) error {
	p.jobs, p.faults = map[string]job{}, map[string]error{}
	var errs []error
	note := func(kind, name string, taken bool, err error) {
		if taken || !isName(name) {
			err = errName
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s %q: %w", kind, name, err))
		}
	}
	databases := map[string]rules.Database{}
	for _, d := range p.Databases {
		note("database", d.Name, databases[d.Name].Name != "", d.Check())
		databases[d.Name] = d
	}
	var added bool
	add := func(kind, name, settings string, w worker, err error) {
		key := kind + "/" + name
		_, taken := p.jobs[key]
		switch {
		case added && taken:
			p.faults[key] = errShadowed
			return
		case added && err != nil:
			p.faults[key], w, settings, err = err, stalled{w, err}, settings+err.Error(), nil
		}
		note(kind, name, taken, err)
		p.jobs[key] = job{w, settings}
	}
	for i, from := range []api.Additions{{Rules: p.Rules, Bridges: p.Bridges}, p.added} {
		added = i > 0
		for _, c := range from.Rules {
			w, err := rules.New(c, databases[c.Database])
			add("rule", c.Name, fmt.Sprintf("%#v %#v", c, databases[c.Database]), w, err)
		}
		for _, c := range from.Bridges {
			c.ClientID = cmp.Or(c.ClientID, instance+"-"+c.Name)
			w, err := bridge.New(c)
			add("bridge", c.Name, fmt.Sprintf("%#v", c), w, err)
		}
	}
	for _, c := range p.Webhooks {
		w, err := webhook.New(c)
		key := "webhook/" + c.Name
		note("webhook", c.Name, p.jobs[key].worker != nil, err)
		p.jobs[key] = job{w, fmt.Sprintf("%#v", c)}
	}
	return errors.Join(errs...)
}

// checkCount is for the file alone and for what the API adds, so that the two together stop no start.
func checkCount(workers int) error {
	if workers > maxWorkers {
		return fmt.Errorf("there are over %d rules, bridges and webhooks", maxWorkers)
	}
	return nil
}
