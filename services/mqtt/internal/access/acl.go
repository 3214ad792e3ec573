package access

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/text"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

// A Rule allows or denies topics. User, ClientID and Action narrow it where they are set.
type Rule struct {
	User     string        `toml:"user"`
	ClientID string        `toml:"client_id"`
	Action   engine.Action `toml:"action"`
	Allow    []string      `toml:"allow"`
	Deny     []string      `toml:"deny"`
}

// An ACL is rules in order. The first that fits decides, and what none fits is denied.
type ACL struct {
	rules []Rule
	about map[engine.Client][]int // the rules that name just this user and client id, either of which may be empty
}

// NewACL reports the first rule that is faulty.
func NewACL(rules []Rule) (*ACL, error) {
	acl := &ACL{rules, map[engine.Client][]int{}}
	for i, rule := range rules {
		if err := rule.check(); err != nil {
			return nil, fmt.Errorf("acl %d: %w", i+1, err)
		}
		who := engine.Client{ID: rule.ClientID, User: rule.User}
		acl.about[who] = append(acl.about[who], i)
	}
	return acl, nil
}

func (r *Rule) check() error {
	switch {
	case r.Action != "" && r.Action != engine.Read && r.Action != engine.Write:
		return fmt.Errorf("action is %q; use publish or subscribe, or leave it out for both", r.Action)
	case (len(r.Allow) == 0) == (len(r.Deny) == 0):
		return errors.New("it needs either allow or deny, with a list of filters")
	case r.User == "*" || r.User == "#" || r.ClientID == "*" || r.ClientID == "#":
		return errors.New("user and client_id are exact; leave them out to mean everyone")
	}
	names := append([]string{r.User, r.ClientID}, r.filters()...)
	if i := slices.IndexFunc(names, text.Padded); i >= 0 {
		return fmt.Errorf("%q starts or ends with a space", names[i])
	}
	for _, filter := range r.filters() {
		expanded := topic.Expand(filter, "u", "c", "${topic}")
		if strings.Contains(expanded, "${") {
			return fmt.Errorf("%q: only ${username} and ${clientid} can be filled in", filter)
		}
		if err := topic.CheckFilter(expanded); err != nil {
			return fmt.Errorf("%q: %w", filter, err)
		}
	}
	return nil
}

func (r *Rule) filters() []string {
	if len(r.Allow) > 0 {
		return r.Allow
	}
	return r.Deny
}

// Allows says whether a client may use a topic, or subscribe to a filter. A rule fits a filter
// only if it covers all of it; the engine asks again for each message, which keeps out the denied parts.
func (acl *ACL) Allows(who engine.Client, action engine.Action, name string) bool {
	first := len(acl.rules)
	for _, named := range [...]engine.Client{{}, {User: who.User}, {ID: who.ID}, who} {
		for _, i := range acl.about[named] {
			if i >= first {
				break
			}
			if acl.rules[i].fits(who, action, name) {
				first = i
			}
		}
	}
	return first < len(acl.rules) && len(acl.rules[first].Allow) > 0
}

func (r *Rule) fits(who engine.Client, action engine.Action, name string) bool {
	return (r.Action == "" || r.Action == action) && slices.ContainsFunc(r.filters(), func(filter string) bool {
		nameless := who.User == "" && strings.Contains(filter, "${username}")
		return !nameless && topic.Covers(topic.Expand(filter, who.User, who.ID, ""), name)
	})
}
