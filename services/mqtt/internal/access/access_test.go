package access

import (
	"errors"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
)

func TestTheFirstRuleThatFitsDecides(t *testing.T) {
	acl, err := NewACL([]Rule{
		{Deny: []string{"plant/secret/#"}},
		{User: "boss", ClientID: "phone", Deny: []string{"plant/#"}},
		{User: "boss", Allow: []string{"#"}},
		{ClientID: "panel", Action: engine.Read, Allow: []string{"plant/+"}},
		{Allow: []string{"home/${username}/#", "${clientid}/status"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		id, user string
		action   engine.Action
		topic    string
		want     bool
	}{
		{"c", "boss", engine.Read, "#", true},
		{"phone", "boss", engine.Read, "plant/a", false},
		{"c", "boss", engine.Read, "plant/secret/x", false},
		{"c", "boss", engine.Read, "$SYS/#", false},
		{"panel", "", engine.Read, "plant/+", true},
		{"panel", "", engine.Read, "plant/#", false},
		{"panel", "", engine.Write, "plant/a", false},
		{"c", "ann", engine.Write, "home/ann/lamp", true},
		{"c", "ann", engine.Read, "home/+/lamp", false},
		{"c", "", engine.Write, "home//lamp", false},
		{"c", "", engine.Write, "c/status", true},
		{"+", "", engine.Read, "c/status", false},
		{"home/ann", "", engine.Write, "home/ann/status", false},
		{"$SYS", "", engine.Read, "$SYS/status", false},
	} {
		if acl.Allows(engine.Client{ID: c.id, User: c.user}, c.action, c.topic) != c.want {
			t.Errorf("%+v does not hold", c)
		}
	}
}

func TestFaultyRulesAreRefused(t *testing.T) {
	all := []string{"#"}
	for _, rule := range []Rule{{}, {Allow: all, Deny: all}, {Action: "read", Allow: all}, {User: "*", Deny: all}, {Deny: []string{"${user}"}}, {Deny: []string{"a#"}}, {User: "ann ", Deny: all}} {
		if _, err := NewACL([]Rule{rule}); err == nil {
			t.Errorf("%+v passes", rule)
		}
	}
}

func TestPasswords(t *testing.T) {
	hash, _ := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
	users, err := NewUsers([]User{{"ann", string(hash)}})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 { // the second time, the password is remembered
		for login, want := range map[[2]string]error{{"ann", "right"}: nil, {"ann", "wrong"}: ErrCredentials, {"ann", ""}: ErrCredentials, {"bob", "right"}: ErrCredentials} {
			if err := users.Verify(t.Context(), login[0], []byte(login[1])); !errors.Is(err, want) {
				t.Errorf("%q gives %v", login, err)
			}
		}
	}
	if _, err := NewUsers([]User{{"ann", "right"}}); err == nil {
		t.Error("a password passes for a hash")
	}
}
