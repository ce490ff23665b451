package backup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/state"
)

// Place is a folder or a bucket. It may also hold other files, and the backups of other clusters.
type Place interface {
	// String is a path or a URL, to which a slash and a name can be added.
	String() string
	// Put makes the whole file appear, or nothing.
	Put(ctx context.Context, name string, content *io.SectionReader) error
	// Open fails with fs.ErrNotExist for a name that is not there.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// Sizes has at least every backup, by its name.
	Sizes(ctx context.Context) (map[string]int64, error)
	Remove(ctx context.Context, name string) error
	// Sweep removes what a killed Put has left of each backup that abandoned accepts.
	Sweep(ctx context.Context, abandoned func(Item) bool) error
}

// Item is a backup as its name describes it.
type Item struct {
	Name      string           `json:"name"`
	Time      time.Time        `json:"time"`
	Kind      state.BackupKind `json:"kind"`
	ClusterID string           `json:"cluster_id"`
	Size      int64            `json:"size"`
	// epoch is known only of one that Take returns.
	epoch int64
}

const namePrefix, nameTime = "slipway-", "20060102T150405.000Z"

var namePattern = regexp.MustCompile("^" + namePrefix + `(\d{8}T\d{6}\.\d{3}Z)-([0-9a-f]+)-([a-z]+)\.backup$`)

func nameOf(m Manifest) string {
	return fmt.Sprintf("%s%s-%s-%s.backup", namePrefix, m.Time.UTC().Format(nameTime), m.ClusterID, m.Kind)
}

// IsName reports whether a backup could be given that name.
func IsName(name string) bool { return namePattern.MatchString(name) }

func parseName(name string) (item Item, ok bool) {
	match := namePattern.FindStringSubmatch(name)
	if match == nil {
		return Item{}, false
	}
	at, err := time.Parse(nameTime, match[1])
	return Item{Name: name, Time: at, ClusterID: match[2], Kind: state.BackupKind(match[3])}, err == nil
}

// List returns the backups of every cluster in a place, oldest first.
func List(ctx context.Context, place Place) ([]Item, error) {
	sizes, err := place.Sizes(ctx)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", place, err)
	}
	items := []Item{}
	for name, size := range sizes {
		if item, ok := parseName(name); ok {
			item.Size = size
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(a, b Item) int { return cmp.Compare(a.Name, b.Name) })
	return items, nil
}

// Prune leaves keep backups of fresh's cluster, kind and store, and returns the names of those that it removed.
// What is dated after fresh is neither removed nor counted: another program has just taken it, or a clock was wrong.
func Prune(ctx context.Context, place Place, fresh Item, keep int) (removed []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	items, err := List(ctx, place)
	if err != nil {
		return nil, err
	}
	var unread error
	older := slices.DeleteFunc(items, func(i Item) bool {
		if i.ClusterID != fresh.ClusterID || i.Kind != fresh.Kind || !i.Time.Before(fresh.Time) {
			return true
		}
		foreign, err := ofAnotherEpoch(ctx, place, i.Name, fresh.epoch)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			unread = cmp.Or(unread, fmt.Errorf("read %s/%s: %w", place, i.Name, err))
		}
		return foreign || err != nil
	})
	for _, old := range older[:max(0, len(older)-max(0, keep-1))] {
		if err := place.Remove(ctx, old.Name); err != nil {
			return removed, fmt.Errorf("remove %s/%s: %w", place, old.Name, err)
		}
		removed = append(removed, old.Name)
	}
	return removed, unread
}

// ofAnotherEpoch tells the backups of a cluster from those of a drill, which has the same ID. A damaged one is of none.
func ofAnotherEpoch(ctx context.Context, place Place, name string, epoch int64) (bool, error) {
	const longestHead = 1 << 20
	file, err := place.Open(ctx, name)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	head, err := io.ReadAll(io.LimitReader(file, longestHead))
	if err != nil {
		return false, err
	}
	manifest, damage := ReadManifest(bytes.NewReader(head))
	return damage == nil && manifest.Epoch != epoch, nil
}
