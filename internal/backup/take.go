package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/slipway-k8s/slipway/internal/filelock"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/version"
)

// TimeLimit ends a backup whose place has stalled. What is older and still unfinished has been abandoned.
const TimeLimit = time.Hour

// Source is a cluster to back up.
type Source struct {
	Cluster, ClusterID string
	Epoch              int64
	Vault              bool
	Key                storefile.Key
	// SaveSnapshot writes a snapshot of etcd to a path.
	SaveSnapshot func(ctx context.Context, path string) error
	Export       func(ctx context.Context) (*storefile.Copy, error)
	// WorkDir is a folder of Take's own, with room for a snapshot and a backup.
	WorkDir string
}

// Take puts a new backup in a place, and reads it back. One that cannot be verified is not left there.
func Take(ctx context.Context, from Source, kind state.BackupKind, to Place) (Item, error) {
	release, err := claimWorkDir(ctx, from.WorkDir)
	if err != nil {
		return Item{}, fmt.Errorf("prepare %s: %w", from.WorkDir, err)
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, TimeLimit)
	defer cancel()

	file, err := os.Create(filepath.Join(from.WorkDir, "backup"))
	if err != nil {
		return Item{}, err
	}
	defer func() { _ = file.Close() }()
	item, err := from.pack(ctx, kind, file)
	if err != nil {
		return Item{}, err
	}
	// It frees space and no more, so a place that does not allow it is of use all the same.
	_ = to.Sweep(ctx, func(i Item) bool { return i.ClusterID == item.ClusterID && item.Time.Sub(i.Time) > TimeLimit })
	if err := to.Put(ctx, item.Name, io.NewSectionReader(file, 0, item.Size)); err != nil {
		return Item{}, fmt.Errorf("write the backup to %s: %w", to, err)
	}
	if err := readBack(ctx, to, item.Name, from.Key); err != nil {
		cleanup, cancel := afterwards(ctx)
		defer cancel()
		return Item{}, fmt.Errorf("read the backup back from %s: %w", to, errors.Join(err, to.Remove(cleanup, item.Name)))
	}
	return item, nil
}

// afterwards gives a little time to clean up, even if ctx has ended.
func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
}

func (s Source) pack(ctx context.Context, kind state.BackupKind, file *os.File) (Item, error) {
	c := Contents{Manifest: Manifest{
		Time: time.Now().UTC().Truncate(time.Millisecond), Kind: kind, Slipway: version.Version, Cluster: s.Cluster, ClusterID: s.ClusterID, Epoch: s.Epoch, Vault: s.Vault,
	}}
	path := filepath.Join(s.WorkDir, "snapshot")
	err := s.SaveSnapshot(ctx, path)
	if err != nil {
		return Item{}, err
	}
	defer func() { _ = os.Remove(path) }()
	// The store comes second, so that it has every key that the snapshot's Secrets were encrypted with.
	if c.Store, err = s.Export(ctx); err != nil {
		return Item{}, fmt.Errorf("read the store: %w", err)
	}
	if c.Snapshot, err = snapshot.Verify(ctx, path); err != nil {
		return Item{}, fmt.Errorf("verify the snapshot: %w", err)
	}
	etcd, err := os.Open(path)
	if err != nil {
		return Item{}, err
	}
	defer func() { _ = etcd.Close() }()
	if err := Write(file, c, stoppable{ctx, etcd}, s.Key); err != nil {
		return Item{}, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	return Item{Name: nameOf(c.Manifest), Time: c.Time, Kind: kind, ClusterID: s.ClusterID, Size: size, epoch: s.Epoch}, err
}

func readBack(ctx context.Context, place Place, name string, key storefile.Key) error {
	file, err := place.Open(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = Read(stoppable{ctx, file}, key, io.Discard)
	return err
}

// claimWorkDir waits until no other program uses the folder, and empties it of what a killed one left.
func claimWorkDir(ctx context.Context, path string) (release func(), err error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	lock, err := filelock.Await(ctx, dir, nil)
	if err != nil {
		return nil, err
	}
	empty := func() {
		entries, _ := os.ReadDir(path) // What stays is overwritten, or gives an error then.
		for _, e := range entries {
			_ = os.Remove(filepath.Join(path, e.Name()))
		}
	}
	empty()
	return func() {
		empty()
		lock.Release()
	}, nil
}
