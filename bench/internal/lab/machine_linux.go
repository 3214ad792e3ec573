package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Enter gets the right to make network namespaces. For anyone but root it runs the program again
// in a user namespace and exits as that does, so call it before doing any work.
func Enter() error {
	if os.Geteuid() == 0 {
		return nil
	}
	runtime.LockOSThread() // the child is signalled when the thread that started it ends
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin") // for nft and ethtool
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		Pdeathsig:   syscall.SIGTERM,
	}
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return fmt.Errorf("this system allows no user namespace, so run as root: %w", err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// Machine describes what the figures depend on.
func Machine() (string, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	kernel, _, _ := strings.Cut(unix.ByteSliceToString(name.Release[:]), "-")
	cpu := procField("/proc/cpuinfo", "model name")
	if cpu == "" {
		cpu = runtime.GOARCH
	}
	limit, err := os.ReadFile("/proc/sys/net/core/rmem_max")
	return fmt.Sprintf("%d CPUs (%s), Linux %s, %s, net.core.rmem_max %s",
		runtime.NumCPU(), cpu, kernel, runtime.Version(), strings.TrimSpace(string(limit))), err
}

// procField returns the first value of key in a file of "key: value" lines, or "" if there is none.
func procField(path, key string) string {
	data, _ := os.ReadFile(path)
	for line := range strings.Lines(string(data)) {
		if k, v, _ := strings.Cut(line, ":"); strings.TrimSpace(k) == key {
			return strings.TrimSpace(v)
		}
	}
	return ""
}
