package mqtt

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/services/mqtt/internal/client"
	"github.com/opscast/opscast/services/mqtt/internal/dial"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// remote holds the flags that say how to reach a broker.
type remote struct {
	server             dial.Server
	protocol, user, id string
	qos                byte
	persistent         bool
	willTopic, will    string
}

func (r *remote) addFlags(cmd *cobra.Command, qos byte) {
	flags := cmd.Flags()
	flags.StringVarP(&r.server.URL, "server", "s", "127.0.0.1:1883", "the broker's `URL`: HOST:PORT, or mqtts://, ws:// or wss://")
	flags.StringVar(&r.server.CA, "ca", "", "a PEM `file` of certificates to trust, in place of the system's")
	flags.StringVar(&r.server.Cert, "cert", "", "this client's certificate `file`")
	flags.StringVar(&r.server.Key, "key", "", "the certificate's key `file`")
	flags.StringVar(&r.protocol, "protocol", "5", "the MQTT `version`: 5 or 3.1.1")
	flags.StringVarP(&r.user, "user", "u", "", "the user's `name`; the password is taken from $OPSMQTT_PASSWORD")
	flags.Uint8VarP(&r.qos, "qos", "q", qos, "the QoS `level`: 0, 1 or 2")
}

func (r *remote) addSessionFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&r.id, "id", "i", "", "the client `id` (default: the broker picks one)")
	flags.StringVar(&r.willTopic, "will-topic", "", "the `topic` of a message for the broker to publish if the connection breaks")
	flags.StringVar(&r.will, "will", "", "that message's `text`")
}

func (r *remote) connect(ctx context.Context) (*client.Client, error) {
	login := packet.Login{ClientID: r.id, User: r.user, CleanStart: !r.persistent}
	login.Version = map[string]packet.Version{"5": packet.V5, "5.0": packet.V5, "3.1.1": packet.V311}[r.protocol]
	if password, ok := os.LookupEnv("OPSMQTT_PASSWORD"); ok && r.user != "" {
		login.Password = []byte(password)
	}
	switch {
	case login.Version == 0:
		return nil, fmt.Errorf("--protocol is %q; use 5 or 3.1.1", r.protocol)
	case r.qos > 2:
		return nil, errors.New("--qos must be 0, 1 or 2")
	case r.persistent && r.id == "":
		return nil, errors.New("--persistent needs --id")
	case r.will != "" && r.willTopic == "":
		return nil, errors.New("--will needs --will-topic")
	case !packet.ValidText(r.id + r.user + r.willTopic + r.will):
		return nil, errors.New("the client id, user and will must be UTF-8, and under 64 KiB")
	case r.willTopic != "":
		login.Will = &packet.Packet{Topic: r.willTopic, Payload: []byte(r.will), QoS: r.qos}
	}
	var props packet.Properties
	if r.persistent {
		props = packet.Properties{{ID: packet.SessionExpiry, Number: math.MaxUint32}}
	}
	return client.Connect(ctx, r.server, login, props)
}

// use connects and calls f. An error that comes from the end of ctx is that of ctx.
func (r *remote) use(ctx context.Context, f func(*client.Client) error) error {
	c, err := r.connect(ctx)
	if err == nil {
		err = errors.Join(f(c), c.Close())
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
