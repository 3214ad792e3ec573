// Package mqtt is the command line of opsmqtt. Its parts are under internal.
package mqtt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/mqtt/internal/access"
	"github.com/opscast/opscast/services/mqtt/internal/config"
	"github.com/opscast/opscast/services/mqtt/internal/daemon"
	"github.com/opscast/opscast/services/mqtt/internal/gateway"
	"github.com/opscast/opscast/services/mqtt/internal/text"
)

// Command returns the opsmqtt command.
func Command() *cobra.Command {
	root := &cobra.Command{Use: "opsmqtt", Short: "An MQTT broker that opens OPS topics to MQTT clients"}
	root.AddCommand(serveCommand(), checkCommand(), reloadCommand(), passwdCommand(), pubCommand(), subCommand(), benchCommand())
	return root
}

// settings are a file, and the flags that override it.
type settings struct {
	file, data           string
	listen               []string
	anonymous            bool
	domain               cli.Domain
	idl, exported, opens []string
}

func (s *settings) addFileFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.file, "conf", "c", "", "the broker's configuration `file`, in TOML")
	cmd.Flags().StringVar(&s.data, "data", "", "the `folder` for sessions and retained messages (default opsmqtt-data)")
}

func (s *settings) load(cmd *cobra.Command) (c *config.Config, err error) {
	if c = config.Default(); s.file != "" {
		if c, err = config.Load(s.file); err != nil {
			return nil, err
		}
	}
	c.Data = cmp.Or(s.data, c.Data)
	if len(s.listen) > 0 {
		c.Listeners = nil
	}
	for _, address := range s.listen {
		address, web := strings.CutPrefix(strings.TrimPrefix(address, "mqtt://"), "ws://")
		c.Listeners = append(c.Listeners, config.Listener{Address: address, WebSocket: web})
	}
	for i := range c.Listeners {
		c.Listeners[i].Anonymous = c.Listeners[i].Anonymous || s.anonymous
	}
	return c, s.overrideGateway(cmd, &c.Gateway)
}

func (s *settings) overrideGateway(cmd *cobra.Command, g *gateway.Config) error {
	named := cmd.Flags().Changed("config")
	if named {
		g.Config = s.domain.Config
	}
	if g.Domain = cmp.Or(s.domain.ID, g.Domain); len(s.idl) > 0 {
		g.IDL = s.idl
	}
	var topics []gateway.Topic
	for _, name := range s.opens {
		topics = append(topics, gateway.Topic{Name: name, FromMQTT: true})
	}
	for _, name := range s.exported {
		topics = append(topics, gateway.Topic{Name: name})
	}
	if g.Topics = append(topics, g.Topics...); len(g.Topics) == 0 && (named || len(s.idl) > 0) {
		return errors.New("--config and --idl are for the OPS gateway, which needs --export or --open; the broker's own file is given with --conf")
	}
	return nil
}

func serveCommand() *cobra.Command {
	var s settings
	cmd := &cobra.Command{Use: "serve", Short: "Run the broker", Args: cli.Args(0, 0), RunE: s.serve}
	s.addFileFlags(cmd)
	s.domain.AddFlags(cmd)
	cmd.PersistentFlags().Lookup("config").Usage = "the OPS configuration `file`"
	flags := cmd.Flags()
	flags.StringArrayVar(&s.listen, "listen", nil, "an `address` to listen on, HOST:PORT or ws://HOST:PORT (default 127.0.0.1:1883)")
	flags.BoolVar(&s.anonymous, "allow-anonymous", false, "let in clients with no credentials, also beyond loopback")
	flags.StringArrayVar(&s.idl, "idl", nil, "a `folder` or file with the IDL of the OPS topics")
	flags.StringArrayVar(&s.exported, "export", nil, "an OPS `topic` or pattern to show to MQTT clients")
	flags.StringArrayVar(&s.opens, "open", nil, "as --export, and MQTT clients may publish on the `topic` too")
	return cmd
}

func (s *settings) serve(cmd *cobra.Command, _ []string) error {
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	log := cli.Logger(cmd)
	d, err := daemon.Start(cmd.Context(), func() (*config.Config, error) { return s.load(cmd) }, log)
	if err != nil {
		return err
	}
	cli.Ready(cmd.ErrOrStderr(), strings.Join(d.URLs(), " "))
	stopped := make(chan error)
	go func() { stopped <- d.Wait() }()
	for {
		select {
		case err := <-stopped:
			return err
		case <-hangup:
			if err := d.Reload(); err != nil {
				log.Error("the reload failed, and nothing was changed", "error", err)
			} else {
				cmd.PrintErrln("reloaded:", strings.Join(d.URLs(), " "))
			}
		}
	}
}

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check FILE", Short: "Check a configuration file, and the files that it names", Args: cli.Args(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := config.Load(args[0])
			if err == nil {
				err = daemon.Check(c)
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "ok:", strings.Join([]string{
				cli.Count(len(c.Listeners), "listener"), cli.Count(len(c.Users), "user"), cli.Count(len(c.ACL), "access rule"),
				cli.Count(len(c.Gateway.Topics), "gateway topic"), cli.Count(len(c.Bridges), "bridge"),
				cli.Count(len(c.Rules), "rule"), cli.Count(len(c.Webhooks), "webhook"),
			}, ", "))
			return err
		},
	}
}

func reloadCommand() *cobra.Command {
	var s settings
	cmd := &cobra.Command{
		Use: "reload", Short: "Have a running broker read its configuration again", Args: cli.Args(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := s.load(cmd)
			if err != nil {
				return fmt.Errorf("nothing was changed: %w", err)
			}
			return daemon.AskReload(cmd.Context(), c.Data)
		},
	}
	s.addFileFlags(cmd)
	return cmd
}

func passwdCommand() *cobra.Command {
	return &cobra.Command{
		Use: "passwd", Short: "Read a password, and print its hash for the configuration file", Args: cli.Args(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			password, err := readPassword(cmd)
			if err != nil {
				return err
			}
			hash, err := access.Hash(password)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), hash)
			return err
		},
	}
}

func readPassword(cmd *cobra.Command) ([]byte, error) {
	if file, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		cmd.PrintErr("Password: ")
		defer cmd.PrintErrln()
		return term.ReadPassword(int(file.Fd()))
	}
	input, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), 4096))
	password := bytes.TrimRight(text.Decode(input), "\r\n")
	if err == nil && (bytes.ContainsAny(password, "\r\n") || text.Padded(string(password))) { // as echo leaves on Windows
		err = errors.New("a password that is piped in must be one line, with no space at either end")
	}
	return password, err
}
