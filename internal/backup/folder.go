package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
)

// Folder is a Place on this machine. The first Put makes it.
type Folder string

func (f Folder) String() string { return filepath.Clean(string(f)) }

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Put implements Place.
func (f Folder) Put(ctx context.Context, name string, content *io.SectionReader) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	file, err := atomicfile.Create(f.path(name), 0o600)
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := io.Copy(file, stoppable{ctx, content}); err != nil {
		return err
	}
	return file.Commit()
}

// Open implements Place.
func (f Folder) Open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(f.path(name))
}

// Sizes implements Place.
func (f Folder) Sizes(context.Context) (map[string]int64, error) {
	entries, err := os.ReadDir(string(f))
	sizes := map[string]int64{}
	for _, e := range entries {
		if info, err := os.Stat(f.path(e.Name())); err == nil && info.Mode().IsRegular() {
			sizes[e.Name()] = info.Size()
		}
	}
	return sizes, err
}

// Remove implements Place.
func (f Folder) Remove(_ context.Context, name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Sweep implements Place.
func (f Folder) Sweep(ctx context.Context, abandoned func(Item) bool) error {
	sizes, err := f.Sizes(ctx)
	for partial := range sizes {
		name, _, isPartial := strings.Cut(strings.TrimPrefix(partial, "."), ".partial-")
		if item, ok := parseName(name); isPartial && ok && abandoned(item) {
			err = errors.Join(err, f.Remove(ctx, partial))
		}
	}
	return err
}
