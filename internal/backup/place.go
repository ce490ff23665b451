package backup

import (
	"cmp"
	"context"
	"fmt"
	"io"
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

// Prune leaves keep backups of fresh's cluster and kind, and returns the names of those that it removed.
// It spares fresh whatever its name, since a clock that was once ahead makes it sort as old.
func Prune(ctx context.Context, place Place, fresh Item, keep int) (removed []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	items, err := List(ctx, place)
	if err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(items, func(i Item) bool {
		// One that another program began a little later is spared too, or each would remove the other's.
		later := i.Time.Sub(fresh.Time)
		return i.ClusterID != fresh.ClusterID || i.Kind != fresh.Kind || 0 <= later && later < TimeLimit
	})
	for _, old := range others[:max(0, len(others)-max(0, keep-1))] {
		if err := place.Remove(ctx, old.Name); err != nil {
			return removed, fmt.Errorf("remove %s/%s: %w", place, old.Name, err)
		}
		removed = append(removed, old.Name)
	}
	return removed, nil
}
