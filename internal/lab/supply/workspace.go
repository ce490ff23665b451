package supply

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/filelock"
)

const checksumSuffix = ".sha256"

// A workspace is scratch space for one version of one component, held by one run at a time.
type workspace struct {
	dir  string
	lock *filelock.Lock
}

// openWorkspace locks root and clears what killed runs left there. It calls
// waiting once if another run holds the lock.
func openWorkspace(ctx context.Context, root string, waiting func()) (_ *workspace, err error) {
	if err := os.MkdirAll(filepath.Dir(root), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(root+".lock", os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	lock, err := filelock.Await(ctx, file, waiting)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			lock.Release()
		}
	}()
	// A killed run's compiler may still be writing, so this is best effort and the new folder has a new name.
	_ = os.RemoveAll(root)
	if err := os.MkdirAll(root, 0o755); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(root, "")
	if err != nil {
		return nil, err
	}
	w := &workspace{dir: dir, lock: lock}
	return w, os.Mkdir(w.output(), 0o755)
}

func (w *workspace) close() {
	_ = os.RemoveAll(filepath.Dir(w.dir))
	w.lock.Release()
}

// output is the folder that finished programs go to.
func (w *workspace) output() string { return filepath.Join(w.dir, "out") }

// publish adds a checksum to each program in the output folder and moves the folder to dest.
func (w *workspace) publish(programs []string, dest string) error {
	for _, name := range programs {
		if err := seal(filepath.Join(w.output(), name)); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(dest), 0o755); err != nil {
		return err
	}
	if err := os.Rename(dest, filepath.Join(w.dir, "incomplete")); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.Rename(w.output(), dest); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(dest))
}

// seal makes a program durable and writes its checksum file.
func seal(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return atomicfile.Write(path+checksumSuffix, fmt.Appendf(nil, "%x  %s\n", sum.Sum(nil), filepath.Base(path)), 0o644)
}
