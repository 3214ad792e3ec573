package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/opscast/opscast/internal/filelock"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// A File is a Store of one file. Until it is finished its data lies under another
// name, and its proofs lie beside that.
type File struct {
	id      content.ID
	path    string
	replace bool
	proofs  slotFile
	partial bool // data and proofs were opened under the names of an unfinished file

	using    sync.RWMutex // is held alone to change the next two
	data     *os.File
	finished bool

	// The kernel lets one thread write to a file at a time, and has the others spin.
	writing sync.Mutex

	mu   sync.Mutex
	held interval.Set
	end  int64
}

// PartName returns the name under which a channel is written before it is whole.
func PartName(path string, id content.ID) string { return path + "." + id.Hex()[:12] + ".part" }

func newFile(id content.ID) *File {
	return &File{id: id, proofs: slotFile{format: "opsswarm proofs 1\n", proofRoom: content.MaxProofSize}}
}

// ScratchFile makes a file in the temporary folder, which lasts until it is closed.
func ScratchFile(id content.ID) (f *File, err error) {
	f = newFile(id)
	if f.data, err = scratchFile(os.TempDir()); err != nil {
		return nil, err
	}
	if f.proofs.File, err = scratchFile(os.TempDir()); err != nil {
		return nil, errors.Join(err, f.data.Close())
	}
	return f, nil
}

// OpenFile opens the file that is to appear at path, with whatever an earlier run
// left of it that verifies. If path holds something else, replace must be set.
func OpenFile(ctx context.Context, path string, id content.ID, replace bool) (*File, error) {
	f := newFile(id)
	f.path, f.replace = path, replace
	whole, err := f.existing(ctx)
	if whole != nil {
		err = f.adopt(whole)
	} else if err == nil {
		err = f.resume(ctx)
	}
	if err != nil {
		_, _ = f.data.Close(), f.proofs.Close() // either may not be open
		return nil, err
	}
	return f, nil
}

// existing returns the tree of the file at the final path, if it is the right one.
func (f *File) existing(ctx context.Context) (*content.Tree, error) {
	if info, err := os.Stat(f.path); err != nil || !info.Mode().IsRegular() || content.FileBlocks(info.Size()) > content.MaxFileBlocks {
		return nil, CheckFree(f.path, f.replace)
	}
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if tree, err := content.HashFile(ctx, file); err != nil || tree.ID == f.id {
		return tree, err
	}
	return nil, CheckFree(f.path, f.replace)
}

// CheckFree says why a new file may not take the given name, if it may not.
func CheckFree(path string, replace bool) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	case !replace:
		return fmt.Errorf("%s exists, and holds something else: --force replaces it", path)
	}
	return nil
}

// Publish closes a file that has been written, and gives it its final name once it
// is on disk.
func Publish(part *os.File, path string, replace bool) error {
	if err := errors.Join(part.Sync(), checkName(part), part.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link cannot replace what another process has just put there.
	if !replace && os.Link(part.Name(), path) == nil {
		return os.Remove(part.Name())
	}
	if err := CheckFree(path, replace); err != nil {
		return err
	}
	return os.Rename(part.Name(), path)
}

// checkName makes sure that an open file's name has not passed to another, such as
// the unfinished one of a later run.
func checkName(file *os.File) error {
	open, err := file.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(file.Name()); err != nil || !os.SameFile(open, named) {
		return fmt.Errorf("%s was moved or removed while it was written", file.Name())
	}
	return nil
}

func (f *File) adopt(tree *content.Tree) (err error) {
	if f.data, err = os.Open(f.path); err != nil {
		return err
	}
	if f.proofs.File, err = scratchFile(os.TempDir()); err != nil {
		return err
	}
	f.finished, f.end = true, content.FileBlocks(tree.Size)
	f.held = interval.Range(0, f.end)
	room := make([]byte, content.FileBlockSize)
	for index := range f.end {
		size := min(tree.Size-index*content.FileBlockSize, content.FileBlockSize)
		if err := f.proofs.write(index, &swarmmsg.Block{Index: index, Proof: tree.Proof(index), Data: room[:size]}); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) resume(ctx context.Context) (err error) {
	name := PartName(f.path, f.id)
	if f.data, err = os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return err
	}
	// A file system that has no locks is no reason to refuse.
	if errors.Is(filelock.Lock(f.data), filelock.ErrHeld) || checkName(f.data) != nil {
		return fmt.Errorf("another get is fetching %s", f.path)
	}
	if err := f.proofs.open(name + ".proofs"); err != nil {
		return err
	}
	f.partial = true
	info, err := f.data.Stat()
	if err != nil {
		return err
	}
	var b swarmmsg.Block
	for index := int64(0); index < content.FileBlocks(info.Size()) && ctx.Err() == nil; index++ {
		if f.read(index, &b) != nil || b.Index != index {
			continue
		}
		if place, err := f.id.Verify(&b); err == nil {
			f.note(index, place)
		}
	}
	return ctx.Err()
}

func (f *File) read(index int64, b *swarmmsg.Block) error {
	err := f.proofs.read(index, b)
	if err == nil {
		_, err = f.data.ReadAt(b.Data, index*content.FileBlockSize)
	}
	return err
}

func (f *File) note(index int64, place content.Place) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.held = f.held.Merge(interval.Of(index)); place.Last {
		f.end = index + 1
	}
}

// Held implements [Source].
func (f *File) Held() interval.Set {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.held
}

// End implements [Source].
func (f *File) End() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.end
}

// Get implements [Source].
func (f *File) Get(index int64, b *swarmmsg.Block) error {
	f.using.RLock()
	defer f.using.RUnlock()
	if !f.Held().Contains(index) {
		return ErrAbsent
	}
	err := f.read(index, b)
	if err == nil && f.finished { // it is the user's now, and may have been edited
		if _, bad := f.id.Verify(b); bad != nil {
			err = fmt.Errorf("%s has changed since it was fetched", f.path)
		}
	}
	return err
}

// Put implements [Store].
func (f *File) Put(b *swarmmsg.Block, place content.Place) error {
	f.using.RLock()
	defer f.using.RUnlock()
	f.writing.Lock()
	defer f.writing.Unlock()
	if f.Held().Contains(b.Index) {
		return nil
	}
	if _, err := f.data.WriteAt(b.Data, b.Index*content.FileBlockSize); err != nil {
		return err
	}
	if err := f.proofs.write(b.Index, b); err != nil {
		return err
	}
	f.note(b.Index, place)
	return nil
}

// Finish gives the file its final name. All its blocks must be held.
func (f *File) Finish() (err error) {
	end := f.End()
	if end == 0 || f.Held().Count() != end {
		return errors.New("the file is not complete")
	}
	if f.finished {
		return nil
	}
	var last swarmmsg.Block
	if err := f.read(end-1, &last); err != nil {
		return err
	}
	// The slow part comes before the lock, so that peers are served meanwhile.
	if err := errors.Join(f.data.Truncate((end-1)*content.FileBlockSize+int64(len(last.Data))), f.data.Sync()); err != nil {
		return err
	}
	f.using.Lock()
	defer f.using.Unlock()
	if err := Publish(f.data, f.path, f.replace); err != nil {
		return err
	}
	f.finished = true
	f.data, err = os.Open(f.path)
	return err
}

// Close leaves behind what a later run can resume from, and nothing else.
func (f *File) Close() error {
	_ = f.data.Close() // a failed Finish has closed it, and a later run verifies what it holds
	switch {
	case !f.partial:
	case f.finished:
		return f.proofs.discard()
	case len(f.Held()) == 0:
		return errors.Join(f.proofs.discard(), os.Remove(f.data.Name()))
	}
	return f.proofs.Close()
}
