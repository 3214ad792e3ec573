package netns

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func openCurrent() (*os.File, error) { return os.Open("/proc/thread-self/ns/net") }

func openNew() (file *os.File, err error) {
	failure := away(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() { file, err = openCurrent() })
	if failure != nil {
		return nil, failure
	}
	return file, err
}

func within(ns *os.File, f func()) error {
	return away(func() error { return enter(ns) }, f)
}

func enter(ns *os.File) error {
	return os.NewSyscallError("setns", unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET))
}

// away calls leave and then f on one thread, and brings that thread home even
// if f ends the test.
func away(leave func() error, f func()) (err error) {
	runtime.LockOSThread()
	home, err := openCurrent()
	if err == nil {
		defer func() { _ = home.Close() }()
		err = leave()
	}
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		if err = enter(home); err == nil { // otherwise no other goroutine may have the thread
			runtime.UnlockOSThread()
		}
	}()
	f()
	return nil
}
