package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/opscast/opscast/services/mqtt/internal/access"
	"github.com/opscast/opscast/services/mqtt/internal/api"
	"github.com/opscast/opscast/services/mqtt/internal/bridge"
	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/config"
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
	doors         map[doorKey]*door
	gateway       *gateway.Plan
	jobs          map[string]job // by inbox name
}

// A worker reads an inbox.
type worker interface {
	Queue() engine.InboxOptions
	Run(context.Context, broker.Task)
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
	p = &plan{Config: c, added: added, doors: map[doorKey]*door{}, jobs: map[string]job{}}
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
	return p, errors.Join(append(errs, c.ACL.Check(), p.addJobs(instance))...)
}

func (p *plan) checkAPI() (err error) {
	if p.admins, err = access.NewUsers(p.API.Users); err != nil || p.API.Address == "" {
		return err
	}
	address, err := resolve(p.API.Address)
	switch {
	case err != nil:
		return err
	case p.admins.Empty():
		return errors.New("it needs an [[api.user]]")
	case !address.IP.IsLoopback() && !p.API.Cleartext:
		return errors.New("beyond loopback its passwords would travel unencrypted; put a TLS proxy before it, or set cleartext = true")
	}
	return nil
}

var isName = regexp.MustCompile(`^\w[\w.-]{0,63}$`).MatchString

func (p *plan) addJobs(instance string) error {
	var errs []error
	seen := map[string]bool{}
	check := func(kind, name string, err error) {
		if !isName(name) || seen[kind+"/"+name] {
			err = errors.New("each needs a name of its own, of up to 64 ASCII letters, digits, _, - and dots")
		}
		if seen[kind+"/"+name] = true; err != nil {
			errs = append(errs, fmt.Errorf("%s %q: %w", kind, name, err))
		}
	}
	databases := map[string]rules.Database{}
	for _, d := range p.Databases {
		databases[d.Name] = d
		check("database", d.Name, d.Check())
	}
	for _, c := range slices.Concat(p.Rules, p.added.Rules) {
		w, err := rules.New(c, databases[c.Database])
		p.jobs["rule/"+c.Name] = job{w, fmt.Sprintf("%#v %#v", c, databases[c.Database])}
		check("rule", c.Name, err)
	}
	for _, c := range slices.Concat(p.Bridges, p.added.Bridges) {
		c.ClientID = cmp.Or(c.ClientID, instance+"-"+c.Name)
		w, err := bridge.New(c)
		p.jobs["bridge/"+c.Name] = job{w, fmt.Sprintf("%#v", c)}
		check("bridge", c.Name, err)
	}
	for _, c := range p.Webhooks {
		w, err := webhook.New(c)
		p.jobs["webhook/"+c.Name] = job{w, fmt.Sprintf("%#v", c)}
		check("webhook", c.Name, err)
	}
	if len(p.jobs) > maxWorkers {
		errs = append(errs, fmt.Errorf("there are over %d rules, bridges and webhooks", maxWorkers))
	}
	return errors.Join(errs...)
}
