// Release builds the archives of a release: the commands for each system, the
// source, and their checksums. Run it at the top of a clone, with git installed:
//
//	go run ./internal/release [-out DIR] [OS/ARCH...]
//
// The version is the tag of the commit, or else the one that Go derives from it.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/mod/module"
)

func main() {
	log.SetFlags(0)
	out := flag.String("out", "dist", "the `folder` for the archives")
	flag.Parse()
	targets := flag.Args()
	if len(targets) == 0 {
		targets = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}
	}
	if err := (&release{out: *out}).make(targets); err != nil {
		log.Fatal("release: ", err)
	}
}

type release struct {
	out, version string
	sums         strings.Builder
}

func (r *release) make(targets []string) error {
	if err := errors.Join(checkNames(), os.MkdirAll(r.out, 0o755)); err != nil {
		return err
	}
	for _, target := range targets {
		if err := r.commands(target); err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	if err := r.archive("source", "tar.gz", "HEAD"); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), []byte(r.sums.String()), 0o644)
}

// checkNames refuses a tree of which Go could make no module, such as one with a
// file that Windows cannot hold.
func checkNames() error {
	names, err := run(nil, "git", "ls-files", "-z")
	for name := range strings.FieldsFuncSeq(string(names), func(r rune) bool { return r == 0 }) {
		err = errors.Join(err, module.CheckFilePath(name))
	}
	return err
}

// commands makes the archive of one system.
func (r *release) commands(target string) error {
	system, arch, _ := strings.Cut(target, "/")
	env := []string{"GOOS=" + system, "GOARCH=" + arch, "CGO_ENABLED=0"}
	stage, err := os.MkdirTemp("", "opscast-release")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	if _, err := run(env, "go", "build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", stage, "./cmd/..."); err != nil {
		return err
	}
	if err := writeNotices(env, filepath.Join(stage, "THIRD_PARTY_LICENSES")); err != nil {
		return err
	}
	format, suffix := "tar.gz", ""
	if system == "windows" {
		format, suffix = "zip", ".exe"
	}
	info, err := buildinfo.ReadFile(filepath.Join(stage, "opsctl"+suffix))
	if err != nil {
		return err
	}
	r.version = info.Main.Version

	files, err := os.ReadDir(stage)
	if err != nil {
		return err
	}
	var contents []string
	for _, file := range files {
		contents = append(contents, "--add-file="+filepath.Join(stage, file.Name()))
	}
	contents = append(contents, "HEAD", "README.md", "CHANGELOG.md", "LICENSE", "docs", "ops_config.xml", "examples/idl", "services/swarm/idl")
	return r.archive(system+"_"+arch, format, contents...)
}

// archive has git pack the contents, which gives the same bytes every time.
func (r *release) archive(kind, format string, contents ...string) error {
	name := "opscast_" + r.version + "_" + kind
	data, err := run(nil, "git", append([]string{"-c", "tar.umask=022", "archive", "--format=" + format, "--prefix=" + name + "/"}, contents...)...)
	if err != nil {
		return err
	}
	name += "." + format
	fmt.Fprintf(&r.sums, "%x  %s\n", sha256.Sum256(data), name)
	fmt.Println(filepath.Join(r.out, name))
	return os.WriteFile(filepath.Join(r.out, name), data, 0o644)
}

func run(env []string, program string, args ...string) ([]byte, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	return out, nil
}
