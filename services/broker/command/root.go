// Package command is the command line of opsbroker.
package command

import (
	"cmp"
	"errors"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/opscast/opscast/services/broker"
	"github.com/opscast/opscast/services/broker/internal/access"
	"github.com/opscast/opscast/services/broker/internal/store"
)

const (
	defaultAddress = "127.0.0.1:4280"
	startTime      = 2 * time.Second
)

// A session is the flags that all commands share, and the connection that they give.
type session struct {
	servers, name          string
	credentials, natsCreds string
	cert, key, ca          string
	plain                  bool

	client   *broker.Client
	prompted bool
}

// New returns the root command.
func New() *cobra.Command {
	s := &session{}
	root := &cobra.Command{
		Use:   "opsbroker",
		Short: "Durable topics, and OPS domains linked across sites",
		Long: `Opsbroker stores messages, files and OPS samples on disk, alone or as a cluster.
With no command it reads commands from a prompt.`,
		Example: `  opsbroker serve --data store &
  opsbroker create news
  opsbroker send news "hello"
  opsbroker retrieve news`,
		RunE: s.connected(s.prompt),
	}
	s.addFlags(root.PersistentFlags())
	root.AddCommand(s.verbs()...)
	root.AddCommand(s.serve(), s.keep(), s.replay())
	return root
}

func (s *session) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.servers, "server", defaultAddress, "the `addresses` of one or more brokers, or NATS URLs, with commas between")
	flags.StringVar(&s.name, "name", defaultName(), "the `subscriber` whose position is used")
	flags.StringVar(&s.credentials, "credentials", "", "a `file` with the line USER:PASSWORD")
	flags.StringVar(&s.natsCreds, "nats-creds", "", "a .creds `file`, for a NATS system that uses them")
	flags.StringVar(&s.cert, "tls-cert", "", "this program's certificate, a PEM `file`")
	flags.StringVar(&s.key, "tls-key", "", "its private key, a PEM `file`")
	flags.StringVar(&s.ca, "tls-ca", "", "a PEM `file` of the authorities that sign brokers' certificates")
	flags.BoolVar(&s.plain, "plain", false, "do without TLS beyond loopback")
}

// defaultName keeps people from taking each other's messages by accident.
func defaultName() string {
	host, _ := os.Hostname()
	name := "user"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	return name + "@" + cmp.Or(host, "localhost")
}

// options returns how to reach brokers that have the given file's credentials.
func (s *session) options(credentials string) (o store.Options, err error) {
	o.NATSCreds, o.Plain = s.natsCreds, s.plain
	if o.User, o.Password, err = access.Credentials(credentials); err != nil {
		return o, err
	}
	o.TLS, err = access.TLS(s.cert, s.key, s.ca)
	return o, err
}

// dial connects for the commands that work on a domain. If they have links, the
// certificates may be meant for those alone, and TLS is a condition only as by default.
func (s *session) dial(linked bool) (*store.Conn, error) {
	o, err := s.options(s.credentials)
	if err != nil {
		return nil, err
	}
	conn, err := awaitBroker(func() (*store.Conn, error) { return store.Dial(s.servers, o) })
	if linked && errors.Is(err, store.ErrNoTLS) {
		o.TLS = nil
		return store.Dial(s.servers, o)
	}
	return conn, err
}

// awaitBroker allows for one that the line before, in a script, has just started.
func awaitBroker[Conn any](dial func() (Conn, error)) (Conn, error) {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := dial(); !errors.Is(err, store.ErrNoBroker) || time.Since(began) > startTime {
			return conn, err
		}
	}
}

// connected makes a command's RunE, which connects unless the prompt has.
func (s *session) connected(run func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if s.client == nil {
			o, err := s.options(s.credentials)
			if err != nil {
				return err
			}
			if s.client, err = awaitBroker(func() (*broker.Client, error) { return broker.Dial(s.servers, &o) }); err != nil {
				return err
			}
			defer s.client.Close()
		}
		return run(cmd, args)
	}
}

// verbs returns the commands that the prompt has too.
func (s *session) verbs() []*cobra.Command {
	return []*cobra.Command{
		s.create(), s.send(), s.sendFile(), s.subscribe(), s.retrieve(), s.retrieveAll(),
		s.topics(), s.delete(), s.status(), s.backup(), s.restore(),
	}
}
