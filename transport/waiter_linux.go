package transport

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A waiter shows a socket to Go's poller for as long as its reader needs to
// sleep, so that a wait parks a goroutine and not a thread.
//
// The poller watches its files for reading and writing alike, and each event
// wakes an idle thread. So a socket that sends is shown through an epoll
// descriptor of its own, which passes on arrivals only. One that never sends is
// shown as a duplicate, which wakes its reader sooner.
type waiter struct {
	file     atomic.Pointer[os.File] // nil while the poller does not know the socket
	raw      syscall.RawConn
	indirect bool
}

func (w *waiter) shown() bool { return w.file.Load() != nil }

func (w *waiter) show(socket int, indirect bool) error {
	w.hide()
	open := duplicate
	if indirect {
		open = watchArrivals
	}
	fd, err := open(socket)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "udp")
	if w.raw, err = file.SyscallConn(); err != nil {
		discard(file)
		return err
	}
	w.indirect = indirect
	w.file.Store(file)
	return nil
}

func (w *waiter) hide() {
	if file := w.file.Swap(nil); file != nil {
		discard(file)
	}
}

// wait calls try, and again after each arrival, until it returns true.
func (w *waiter) wait(try func(uintptr) bool) error {
	err := w.raw.Read(try)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		if err = w.file.Load().SetReadDeadline(time.Time{}); err == nil {
			return ErrInterrupted
		}
	}
	return err
}

// wake ends the current or next wait, unless show comes in between.
func (w *waiter) wake() {
	if file := w.file.Load(); file != nil {
		_ = file.SetReadDeadline(time.Unix(1, 0)) // fails only once hidden, when nobody waits
	}
}

func duplicate(fd int) (int, error) {
	fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return fd, os.NewSyscallError("fcntl", err)
}

func watchArrivals(socket int) (int, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("epoll_create1", err)
	}
	// Go's poller takes on a file only if it is non-blocking.
	err = errors.Join(unix.SetNonblock(fd, true), unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLIN}))
	if err != nil {
		closeDescriptor(fd)
	}
	return fd, os.NewSyscallError("epoll_ctl", err)
}
