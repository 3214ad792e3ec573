package node

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opscast/opscast/internal/filelock"
	"github.com/opscast/opscast/services/broker/internal/disk"
)

const (
	identityFile    = "opsbroker.json"
	identityVersion = 1
	moveAdvice      = "start it as before, run `opsbroker backup`, and `opsbroker restore` into brokers with empty folders"
)

// An identity says whose a store is. The server deletes every topic that its
// cluster does not know, so a store must never start under another.
type identity struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Cluster string `json:"cluster,omitempty"`
}

// claim locks the folder, checks that it may start with these options, and
// completes them with the broker's name.
func claim(dir string, o *server.Options) (io.Closer, error) {
	if dir == "" {
		return nil, errors.New("--data must name the folder for the store")
	}
	lock, err := filelock.Folder(dir, "opsbroker.lock")
	if err != nil {
		return nil, err
	}
	if err := identify(dir, o); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", dir, err), lock.Close())
	}
	return lock, nil
}

func identify(dir string, o *server.Options) error {
	path := filepath.Join(dir, identityFile)
	var was identity
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &was)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", identityFile, err)
	}
	streams, err := fs.Glob(os.DirFS(dir), server.JetStreamStoreDir+"/*/streams/*")
	if err != nil {
		return err
	}
	if len(streams) > 0 {
		if err := was.allows(o.Cluster.Name); err != nil {
			return err
		}
	}
	if was.Version == identityVersion && was.Cluster == o.Cluster.Name {
		o.ServerName = was.Name
		return nil
	}
	o.ServerName = cmp.Or(o.ServerName, "opsbroker-"+rand.Text()[:10])
	return disk.Write(dir, "identity", 0o600, func(w io.Writer) error {
		return json.NewEncoder(w).Encode(identity{identityVersion, o.ServerName, o.Cluster.Name})
	}, func() (string, error) { return identityFile, nil })
}

func (was identity) allows(cluster string) error {
	switch {
	case was.Version == 0:
		return fmt.Errorf("it holds a JetStream store but no %s, so it is not known to be ours", identityFile)
	case was.Version != identityVersion:
		return fmt.Errorf("the store has version %d, and this program reads %d", was.Version, identityVersion)
	case was.Cluster == cluster:
		return nil
	case was.Cluster == "":
		return errors.New("it is the store of a single broker, and joining a cluster would delete its topics; " + moveAdvice)
	case cluster == "":
		return errors.New("it belongs to a cluster, and would diverge from it if it ran alone; " + moveAdvice)
	}
	return fmt.Errorf("it belongs to cluster %s, which had other --peers; if this is that cluster with a changed list, give every broker --cluster-name %[1]s", was.Cluster)
}
