package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway/internal/snapshot/snapshottest"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func source(t *testing.T, value string) Source {
	saved := snapshottest.Write(t, snapshottest.Put{Key: "a", Value: value})
	return Source{
		Cluster: "demo", ClusterID: "aa", Key: sampleKey, WorkDir: t.TempDir(),
		SaveSnapshot: func(_ context.Context, path string) error { return os.Link(saved, path) },
		Export:       func(context.Context) (*storefile.Copy, error) { return sampleStore, nil },
	}
}

func nameAt(age time.Duration, clusterID string, kind state.BackupKind) string {
	return nameOf(Manifest{Time: time.Now().Add(-age), ClusterID: clusterID, Kind: kind})
}

func wantFiles(t *testing.T, place Place, want ...string) {
	t.Helper()
	sizes, err := place.Sizes(t.Context())
	testkit.Must(t, err)
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(maps.Keys(sizes))); diff != "" {
		t.Error(diff)
	}
}

// checkPlace holds for every Place.
func checkPlace(t *testing.T, place Place) {
	ctx := t.Context()
	old := []string{nameAt(3*time.Hour, "aa", state.ScheduledBackup), nameAt(2*time.Hour, "aa", state.ScheduledBackup)}
	kept := []string{
		nameAt(time.Hour, "aa", state.ScheduledBackup), nameAt(-time.Minute, "aa", state.ScheduledBackup),
		nameAt(9*time.Hour, "bb", state.ScheduledBackup), nameAt(9*time.Hour, "aa", state.UpgradeBackup), old[0] + ".saved", "slipway-notes.txt",
	}
	for _, name := range slices.Concat(old, kept) {
		testkit.Must(t, place.Put(ctx, name, io.NewSectionReader(strings.NewReader("x"), 0, 1)))
	}
	from := source(t, "v")
	item, err := Take(ctx, from, state.ScheduledBackup, place)
	testkit.Must(t, err)
	removed, err := Prune(ctx, place, item, 2)
	testkit.Must(t, err)
	if !slices.Equal(removed, old) {
		t.Errorf("removed %v, want %v", removed, old)
	}
	kept = append(kept, item.Name)
	wantFiles(t, place, kept...)
	if items, err := List(ctx, place); err != nil || !slices.Contains(items, item) || len(items) != 5 {
		t.Errorf("%v lacks %v, or holds what is no backup: %v", items, item, err)
	}
	if _, err := place.Open(ctx, old[0]); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening what is gone: %v", err)
	}

	_, err = Take(ctx, from, state.ScheduledBackup, lossy{place})
	testkit.WantError(t, err, "read the backup back", "cut short")
	wantFiles(t, place, kept...)
	wantFiles(t, Folder(from.WorkDir))
}

// lossy acknowledges a file and keeps only most of it.
type lossy struct{ Place }

func (l lossy) Put(ctx context.Context, name string, content *io.SectionReader) error {
	return l.Place.Put(ctx, name, io.NewSectionReader(content, 0, content.Size()-1))
}

func TestFolder(t *testing.T) { checkPlace(t, Folder(filepath.Join(t.TempDir(), "new", "folder"))) }

func TestPruneDoesNotCountBackupsFromTheFuture(t *testing.T) {
	place := Folder(t.TempDir())
	names := []string{nameAt(2*time.Hour, "aa", state.ManualBackup), nameAt(time.Hour, "aa", state.ManualBackup), nameAt(-48*time.Hour, "aa", state.ManualBackup)}
	for _, name := range names {
		testkit.Must(t, os.WriteFile(place.path(name), nil, 0o600))
	}
	item, err := Take(t.Context(), source(t, "v"), state.ManualBackup, place)
	testkit.Must(t, err)
	_, err = Prune(t.Context(), place, item, 2)
	testkit.Must(t, err)
	wantFiles(t, place, names[1], names[2], item.Name)
}

func TestADrillPrunesOnlyItsOwnBackups(t *testing.T) {
	place := Folder(t.TempDir())
	take := func(epoch int64, age time.Duration) Item {
		from := source(t, "v")
		from.Epoch = epoch
		item, err := Take(t.Context(), from, state.ScheduledBackup, place)
		testkit.Must(t, err)
		if age > 0 {
			aged := nameAt(age, "aa", state.ScheduledBackup)
			testkit.Must(t, os.Rename(place.path(item.Name), place.path(aged)))
			item.Name = aged
		}
		return item
	}
	production := take(1, 2*time.Hour)
	take(2, time.Hour)
	drill := take(2, 0)
	_, err := Prune(t.Context(), place, drill, 1)
	testkit.Must(t, err)
	wantFiles(t, place, production.Name, drill.Name)
}

func TestTakeClearsWhatAKilledOneLeft(t *testing.T) {
	place, from := Folder(t.TempDir()), source(t, "v")
	partial := func(age time.Duration, clusterID string) string {
		name := "." + nameAt(age, clusterID, state.ManualBackup) + ".partial-1"
		testkit.Must(t, os.WriteFile(place.path(name), nil, 0o600))
		return name
	}
	partial(2*TimeLimit, "aa")
	foreign, running := partial(2*TimeLimit, "bb"), partial(time.Minute, "aa")
	testkit.Must(t, os.WriteFile(filepath.Join(from.WorkDir, "snapshot"), nil, 0o600))
	item, err := Take(t.Context(), from, state.ScheduledBackup, place)
	testkit.Must(t, err)
	wantFiles(t, place, foreign, running, item.Name)
}

func TestABadSnapshotMakesNoBackup(t *testing.T) {
	place, from := Folder(t.TempDir()), source(t, "v")
	from.SaveSnapshot = func(_ context.Context, path string) error { return os.WriteFile(path, nil, 0o600) }
	_, err := Take(t.Context(), from, state.ScheduledBackup, place)
	testkit.WantError(t, err, "verify the snapshot", "empty")
	wantFiles(t, place)
}
