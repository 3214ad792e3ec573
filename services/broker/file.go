package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sort"
	"strings"
	"unicode"

	"github.com/opscast/opscast/services/broker/internal/disk"
	"github.com/opscast/opscast/services/broker/internal/store"
)

const (
	// sweepSize is the size from which a file is worth a search for the remains of
	// senders that died.
	sweepSize = 32 << 20
	// maxFileName is what common file systems allow, in bytes.
	maxFileName = 255
)

// Progress is told how many of a file's bytes are done. It may be nil.
type Progress func(done, size int64)

// meter is a Writer that only counts.
type meter struct {
	done, size int64
	report     Progress
}

func (m *meter) Write(p []byte) (int, error) {
	if m.done += int64(len(p)); m.report != nil {
		m.report(m.done, m.size)
	}
	return len(p), nil
}

// SendFile stores a file, under the last element of its path. Subscribers see it
// only once it is whole.
func (c *Client) SendFile(ctx context.Context, topic, path string, progress Progress) error {
	t, err := c.conn.OpenKind(ctx, topic, store.Messages)
	if err != nil {
		return err
	}
	info, err := os.Stat(path) // before Open, which would wait on a pipe
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if info.Size() >= sweepSize {
		if err := t.Sweep(ctx, store.Abandoned); err != nil {
			return t.Wrap(err)
		}
	}
	blob := store.Blob{Name: info.Name(), Mode: info.Mode().Perm(), Size: info.Size()}
	content := io.TeeReader(steadyFile{f, info}, &meter{size: blob.Size, report: progress})
	return t.Wrap(t.AppendBlob(ctx, rand.Text(), blob, content))
}

// A steadyFile fails at its end if it was written to meanwhile, since what was read
// may then be a mixture of two versions.
type steadyFile struct {
	file   *os.File
	before fs.FileInfo
}

func (f steadyFile) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	if errors.Is(err, io.EOF) {
		if now, err := f.file.Stat(); err != nil || !now.ModTime().Equal(f.before.ModTime()) {
			return n, fmt.Errorf("%s changed while it was being sent", f.file.Name())
		}
	}
	return n, err
}

// A File is a file in a topic.
type File struct {
	// Name is the sender's name for it, made safe as a name within a folder.
	Name   string
	Size   int64
	SHA256 string

	blob   *store.Blob
	reader string
	again  bool
}

// Copy writes the content to w, and fails at the end if the hash is wrong.
func (f *File) Copy(ctx context.Context, w io.Writer, progress Progress) error {
	if err := f.blob.Copy(ctx, io.MultiWriter(w, &meter{size: f.Size, report: progress})); err != nil {
		return fmt.Errorf("file %q: %w", f.Name, err)
	}
	return nil
}

// Save puts the file in a folder once it is whole and checked, and returns its
// path. It replaces nothing: if a.txt is taken, it makes "a (2).txt".
func (f *File) Save(ctx context.Context, dir string, progress Progress) (path string, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	var name string
	job := store.Token(f.reader + f.SHA256)
	if f.again {
		disk.Tidy(dir, job)
	}
	err = disk.Write(dir, job, f.blob.Mode&0o755|0o600, func(w io.Writer) error { return f.Copy(ctx, w, progress) }, func() (string, error) {
		name, err = freeName(dir, f.Name)
		return name, err
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, name), nil
}

func freeName(dir, wanted string) (_ string, failure error) {
	extension := filepath.Ext(wanted)
	if len(extension) > 16 || extension == wanted {
		extension = ""
	}
	stem := strings.TrimSuffix(wanted, extension)
	name := func(n int) string {
		tail := extension
		if n > 1 {
			tail = fmt.Sprintf(" (%d)%s", n, extension)
		}
		return strings.ToValidUTF8(stem[:min(len(stem), maxFileName-len(tail))], "") + tail
	}
	free := func(n int) bool {
		_, err := os.Lstat(filepath.Join(dir, name(n)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = err
		}
		return err != nil
	}
	// Trying each number would take ever longer, for a name that comes again and again.
	limit := 1
	for !free(limit) {
		limit *= 2
	}
	n := 1 + sort.Search(limit-1, func(i int) bool { return free(i + 1) })
	return name(n), failure
}

// localName turns any text into the name of a file within a folder.
func localName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '/' || r == '\\' || unicode.IsControl(r) || filepath.Separator == '\\' && strings.ContainsRune(`<>:"|?*`, r) {
			return '_'
		}
		return r
	}, name)
	if name == "." || !filepath.IsLocal(name) { // "..", or a device on Windows
		return "_" + name
	}
	return name
}
