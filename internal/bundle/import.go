package bundle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/atomicfile"
)

// spareSpace is left free, since the embedded store usually shares the disk.
const spareSpace = 256 << 20

// Outcome is what an import did.
type Outcome struct {
	artifact.Bundle
	SHA256 string
	// Again means that the bundle was there already, and Repaired counts its files that were missing or damaged.
	Again    bool
	Repaired int
}

// Import adds a bundle. If digest is not empty, the file must have that SHA-256. It calls progress before each program.
func (s Shelf) Import(ctx context.Context, b *Reader, digest string, progress func(Entry)) (Outcome, error) {
	work, unlock, err := s.lock(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer unlock()
	defer func() { _ = os.RemoveAll(work) }() // What stays goes at the next import.

	linked, needed, err := s.linkKnown(ctx, b.Manifest, work)
	if err == nil {
		err = checkSpace(work, needed)
	}
	if err != nil {
		return Outcome{}, err
	}
	found, err := b.unpack(func(e Entry, content io.Reader) error {
		progress(e)
		check := func(w io.Writer) error { return artifact.Copy(w, content, e.Program, e.SHA256) }
		if linked[e] {
			return check(io.Discard)
		}
		return writeFile(filepath.Join(work, e.Path()), 0o755, check)
	})
	if err != nil {
		return Outcome{}, err
	}
	if digest != "" && found != digest {
		return Outcome{}, fmt.Errorf("its SHA-256 is %s, not %s: it is another file, or was altered", found, digest)
	}
	if err := describe(work, b.Manifest); err != nil {
		return Outcome{}, err
	}

	out := Outcome{SHA256: found, Bundle: artifact.Bundle{Dir: filepath.Join(filepath.Dir(work), found[:idLength])}}
	if _, err := os.Lstat(out.Dir); err == nil {
		out.Again = true
		out.Repaired, err = repair(out.Dir, work)
		return out, err
	}
	if err := syncFolders(work); err != nil {
		return out, err
	}
	if err := os.Rename(work, out.Dir); err != nil {
		return out, err
	}
	return out, errors.Join(atomicfile.SyncDir(filepath.Dir(work)), atomicfile.SyncDir(s.CacheDir))
}

// linkKnown makes the folders in work, and links the programs that the shelf has intact, so that no build is kept twice. It adds up the sizes of the rest.
func (s Shelf) linkKnown(ctx context.Context, m Manifest, work string) (linked map[Entry]bool, needed int64, err error) {
	shelved, err := artifact.Bundles(s.CacheDir)
	if err != nil {
		return nil, 0, err
	}
	linked = map[Entry]bool{}
	for _, e := range m.Programs {
		path := filepath.Join(work, e.Path())
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return nil, 0, err
		}
		for _, other := range shelved {
			if known := filepath.Join(other.Dir, e.Path()); isIntact(ctx, known, e) && os.Link(known, path) == nil {
				linked[e] = true
				break
			}
		}
		if !linked[e] {
			needed += e.Size
		}
	}
	return linked, needed, ctx.Err()
}

func isIntact(ctx context.Context, path string, e Entry) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() != e.Size {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return artifact.Copy(io.Discard, cancellable{ctx, file}, e.Program, e.SHA256) == nil
}

func checkSpace(dir string, needed int64) error {
	var disk syscall.Statfs_t
	if needed == 0 || syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return nil // A write will tell.
	}
	if free := int64(disk.Bavail) * int64(disk.Bsize); free < needed+spareSpace { //nolint:unconvert // The types differ on macOS.
		return fmt.Errorf("it needs %d MiB in %s and leaves %d spare, but only %d are free: free some space, or remove a bundle of `ckecli bundle list`",
			(needed>>20)+1, filepath.Dir(dir), spareSpace>>20, free>>20)
	}
	return nil
}

func writeFile(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// describe adds the manifest, and the checksum files that make dir an artifact directory.
func describe(dir string, m Manifest) error {
	for _, e := range m.Programs {
		err := writeFile(filepath.Join(dir, e.Path()+".sha256"), 0o644, func(w io.Writer) error {
			_, err := fmt.Fprintf(w, "%s  %s\n", e.SHA256, e.Name)
			return err
		})
		if err != nil {
			return err
		}
	}
	return writeFile(filepath.Join(dir, manifestName), 0o644, m.encode)
}

func syncFolders(root string) error {
	return filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() {
			return err
		}
		return atomicfile.SyncDir(path)
	})
}

// repair moves over each file of good that differs in dir.
func repair(dir, good string) (repaired int, err error) {
	err = fs.WalkDir(os.DirFS(good), ".", func(name string, d fs.DirEntry, err error) error {
		from, to := filepath.Join(good, name), filepath.Join(dir, name)
		switch {
		case err != nil:
			return err
		case d.IsDir():
			return os.MkdirAll(to, 0o755)
		case isSame(from, to):
			return nil
		}
		repaired++
		return os.Rename(from, to)
	})
	if err == nil && repaired > 0 {
		err = syncFolders(dir)
	}
	return repaired, err
}

// isSame compares only small files by content. An intact program has been linked.
func isSame(a, b string) bool {
	infoA, errA := os.Lstat(a)
	infoB, errB := os.Lstat(b)
	switch {
	case errA != nil, errB != nil:
		return false
	case os.SameFile(infoA, infoB):
		return true
	case !infoB.Mode().IsRegular(), infoA.Size() != infoB.Size(), infoA.Size() > maxManifestSize:
		return false
	}
	textA, errA := os.ReadFile(a)
	textB, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(textA, textB)
}
