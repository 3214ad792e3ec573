// Package access says who may connect, and what they may do.
package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"
)

// A User is a name with the hash of its password.
type User struct {
	Name         string `toml:"name"`
	PasswordHash string `toml:"password_hash"`
}

// Hash returns the PasswordHash for a password.
func Hash(password []byte) (string, error) {
	if len(password) == 0 {
		return "", errors.New("the password is empty")
	}
	hash, err := bcrypt.GenerateFromPassword(password, bcrypt.DefaultCost)
	return string(hash), err
}

// ErrCredentials is the error for an unknown user and for a wrong password alike.
var ErrCredentials = errors.New("bad user name or password")

// Users checks passwords. It is safe for concurrent use.
type Users struct {
	accounts map[string]*account
	decoy    string // a hash to check for unknown users, so that they take as long
	salt     string
	slots    chan struct{} // keeps hashing off half of the cores
}

type account struct {
	hash string
	// proven is a quick digest of the password, once it has passed, so that a fleet reconnects at once.
	proven atomic.Pointer[[sha256.Size]byte]
}

// NewUsers checks a list of users.
func NewUsers(list []User) (*Users, error) {
	u := &Users{accounts: map[string]*account{}, salt: rand.Text(), slots: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))}
	for _, user := range list {
		if user.Name == "" || u.accounts[user.Name] != nil {
			return nil, fmt.Errorf("user %q: each needs a name of its own", user.Name)
		}
		if _, err := bcrypt.Cost([]byte(user.PasswordHash)); err != nil {
			return nil, fmt.Errorf("user %q: password_hash is no bcrypt hash; make one with opsmqtt passwd", user.Name)
		}
		u.accounts[user.Name], u.decoy = &account{hash: user.PasswordHash}, user.PasswordHash
	}
	return u, nil
}

// Empty reports whether there are no users.
func (u *Users) Empty() bool { return len(u.accounts) == 0 }

// Unchanged reports whether a user of earlier is also one of u, with the same password hash.
func (u *Users) Unchanged(earlier *Users, name string) bool {
	now := u.accounts[name]
	return now != nil && now.hash == earlier.accounts[name].hash
}

// Verify returns nil, ErrCredentials, or the error of ctx if it ended while other checks ran.
func (u *Users) Verify(ctx context.Context, name string, password []byte) error {
	digest := sha256.Sum256(append([]byte(u.salt), password...))
	a, hash := u.accounts[name], u.decoy
	if a != nil {
		hash = a.hash
	}
	if a.remembers(digest) {
		return nil
	}
	select {
	case u.slots <- struct{}{}:
		defer func() { <-u.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !a.remembers(digest) && (bcrypt.CompareHashAndPassword([]byte(hash), password) != nil || a == nil) {
		return ErrCredentials
	}
	a.proven.Store(&digest)
	return nil
}

func (a *account) remembers(digest [sha256.Size]byte) bool {
	if a == nil {
		return false
	}
	proven := a.proven.Load()
	return proven != nil && subtle.ConstantTimeCompare(proven[:], digest[:]) == 1
}
