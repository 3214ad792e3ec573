// Package dhttest is what the tests of opsdht share: stores, a made-up database of
// places, and a domain.
package dhttest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/dht/internal/bus"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/sketch"
	"github.com/opscast/opscast/services/dht/internal/store"
)

// Must fails the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Eventually waits until what get returns is want.
func Eventually[T comparable](tb testing.TB, what string, want T, get func() T) {
	tb.Helper()
	for deadline := time.Now().Add(opstest.Patience); ; time.Sleep(10 * time.Millisecond) {
		got := get()
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("%s: got %v, want %v", what, got, want)
		}
	}
}

// Run runs a server or a crawler until the test ends or stop is called.
func Run(tb testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); !errors.Is(err, context.Canceled) && err != nil {
			tb.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	tb.Cleanup(stop)
	return stop
}

// Hash returns a hash for each number, spread over the key space.
func Hash(n int) (h magnet.Hash) {
	binary.BigEndian.PutUint64(h[:], uint64(n+1)*0x9e3779b97f4a7c15)
	return h
}

// Hasher returns one with the same key every time.
func Hasher() *sketch.Hasher { return sketch.NewHasher([32]byte{}) }

// Domain returns the built-in topics, on a group and ports of the test's own.
func Domain(tb testing.TB) *config.Domain {
	builtIn, err := bus.Domain()
	Must(tb, err)
	d := opstest.Domain(tb)
	for _, topic := range builtIn.Topics {
		d.AddTopic(topic.Name, topic.DataType, opstest.Port(tb)).Delivery = topic.Delivery
	}
	return d
}

// A Database can be opened by several servers, and stopped and started again.
type Database struct {
	// Flag names it to opsdht serve.
	Flag    string
	open    func() (*store.Store, error)
	Restart func()
}

// Open returns a store that is closed when the test ends.
func (d Database) Open(tb testing.TB) *store.Store {
	tb.Helper()
	s, err := d.open()
	Must(tb, err)
	tb.Cleanup(func() { _ = s.Close() }) // the test may have closed it
	return s
}

// Databases returns the two kinds by name. Each is made in a folder.
func Databases() map[string]func(tb testing.TB, folder string) Database {
	return map[string]func(testing.TB, string) Database{"sqlite": SQLite, "redis": Redis}
}

// SQLite returns the embedded database in a folder.
func SQLite(tb testing.TB, folder string) Database {
	open := func() (*store.Store, error) { return store.OpenSQLite(tb.Context(), filepath.Join(folder, "dht.db")) }
	return Database{"--data=" + folder, open, func() {}}
}

// Redis starts a redis-server on loopback, which saves to the folder when it is stopped.
func Redis(tb testing.TB, folder string) Database {
	if version, err := exec.Command("redis-server", "--version").Output(); err != nil || regexp.MustCompile(`v=[0-6]\.`).Match(version) {
		tb.Skip("needs redis-server 7 or later")
	}
	port := opstest.Port(tb)
	url := "redis://" + opstest.Address(port)
	open := func() (*store.Store, error) { return store.OpenRedis(tb.Context(), url, "") }
	var cmd *exec.Cmd
	start := func() {
		cmd = exec.Command("redis-server", "--bind", opstest.Loopback, "--port", fmt.Sprint(port), "--dir", folder, "--save", "3600 1")
		Must(tb, cmd.Start())
		Eventually(tb, "connecting to redis-server", nil, func() error {
			conn, err := net.Dial("tcp", opstest.Address(port))
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
	start()
	tb.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return Database{"--redis=" + url, open, func() {
		Must(tb, cmd.Process.Signal(os.Interrupt))
		Must(tb, cmd.Wait())
		start()
	}}
}

// Places writes an mmdb file that gives each network, such as "10.0.0.0/24", a place.
func Places(tb testing.TB, networks map[string]places.Place) (path string) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "Made-Up-City", IncludeReservedNetworks: true})
	Must(tb, err)
	named := func(name string) mmdbtype.Map {
		return mmdbtype.Map{"names": mmdbtype.Map{"en": mmdbtype.String(name)}}
	}
	for cidr, p := range networks {
		_, network, err := net.ParseCIDR(cidr)
		Must(tb, err)
		record := mmdbtype.Map{"country": mmdbtype.Map{"iso_code": mmdbtype.String(p.Country)}}
		if p.Region != "" {
			record["subdivisions"] = mmdbtype.Slice{named(p.Region)}
		}
		if p.City != "" {
			record["city"] = named(p.City)
			record["location"] = mmdbtype.Map{"latitude": mmdbtype.Float64(p.Latitude), "longitude": mmdbtype.Float64(p.Longitude)}
		}
		Must(tb, tree.Insert(network, record))
	}
	file, err := os.Create(filepath.Join(tb.TempDir(), "places.mmdb"))
	Must(tb, err)
	_, err = tree.WriteTo(file)
	Must(tb, errors.Join(err, file.Close()))
	return file.Name()
}
