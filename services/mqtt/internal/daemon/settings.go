package daemon

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/opscast/opscast/services/mqtt/internal/api"
	"github.com/opscast/opscast/services/mqtt/internal/store"
)

const settingsName = "daemon"

// settings is what a daemon keeps in its store. Its JSON is part of the store's format.
type settings struct {
	// Instance is random. It makes the client ids of bridges differ from those of other sites.
	Instance string
	Added    api.Additions
}

func loadSettings(ctx context.Context, from *store.Store) (settings, error) {
	kept := settings{Instance: "opsmqtt-" + rand.Text()[:8]}
	text, err := from.Setting(ctx, settingsName)
	if text != nil {
		err = json.Unmarshal(text, &kept)
	}
	return kept, err
}

func (d *Daemon) save(added api.Additions) error {
	text, err := json.Marshal(settings{d.instance, added})
	if err != nil {
		return err
	}
	return d.store.SetSetting(d.ctx, settingsName, text)
}
