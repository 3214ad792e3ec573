package main

import (
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestAFileGoesThroughInFlatMemory(t *testing.T) {
	t.Parallel()
	size := int64(8 << 20)
	if *full {
		size = 2 << 30
	}
	dir, address := t.TempDir(), newAddress(t)
	path := filepath.Join(dir, "big")
	f, err := os.Create(path)
	check(t, err)
	sent, got := sha256.New(), sha256.New()
	_, err = io.CopyN(io.MultiWriter(f, sent), rand.NewChaCha8([32]byte{}), size)
	check(t, err)
	check(t, f.Close())

	server := serve(t, "--listen", address, "--data", filepath.Join(dir, "store"))
	run(t, address, "create", "t")
	peak := func(cmd *exec.Cmd) int64 { return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10 }
	var client int64
	for _, args := range [][]string{{"send-file", "t", path}, {"retrieve", "t", "--dir", dir}} {
		start, cmd := time.Now(), exec.Command("opsbroker", append(args, "--server", address)...)
		check(t, cmd.Run())
		t.Logf("%s: %v, %d MB", args[0], time.Since(start), peak(cmd)/1e6)
		client = max(client, peak(cmd))
	}
	server.kill()
	t.Logf("serve: %d MB", peak(server.Cmd)/1e6)
	if total := client + peak(server.Cmd); *full && total > 300e6 {
		t.Errorf("the broker and a client took %d MB together", total/1e6)
	}

	f, err = os.Open(path + " (2)")
	check(t, err)
	defer f.Close()
	if _, err = io.Copy(got, f); err != nil || string(got.Sum(nil)) != string(sent.Sum(nil)) {
		t.Error("the file differs", err)
	}
}
