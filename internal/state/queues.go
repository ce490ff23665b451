package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway"
)

// CKE's keys for the queues and what steers them.
const (
	RebootFolder          = "reboots/"
	RepairFolder          = "repairs/"
	AutoRepairDisabledKey = "auto-repair/disabled"
	ConstraintsKey        = "constraints"

	// DisabledName and EntriesName follow a queue's folder.
	DisabledName = "disabled"
	EntriesName  = "data/"

	nextIndexName = "write-index"
	runningKey    = RebootFolder + "running"
)

// ErrConflict means that a key was not as a Swap expected, so nothing was written.
var ErrConflict = errors.New("the entry has changed")

// Swap is a Change that is made only while the key holds Old, or is absent if Old is nil.
type Swap struct {
	Change
	Old []byte
}

// Entry is what a queue holds.
type Entry interface {
	slipway.RebootEntry | slipway.RepairEntry
}

// Stored is an entry, with the exact text that a Swap of it must find.
type Stored[E Entry] struct {
	Entry E
	as    Change
}

// Becomes returns the Swap to another value, and the entry as it is stored after that.
func (s Stored[E]) Becomes(next E) (Swap, Stored[E]) {
	change := put(s.as.Key, next)
	return Swap{change, s.as.Value}, Stored[E]{next, change}
}

// Stays returns a Swap that only makes sure that the entry is as it was.
func (s Stored[E]) Stays() Swap { return Swap{s.as, s.as.Value} }

// Goes returns the Swap that removes the entry.
func (s Stored[E]) Goes() Swap { return Swap{Change{Key: s.as.Key}, s.as.Value} }

// Queue is the reboot queue or the repair queue.
type Queue[E Entry] struct {
	Disabled bool
	// entries are in the order of their indexes, which are rising.
	entries []Stored[E]
	indexes []int64
	// next is the index of the next entry, which is never used twice, and nextText that as it is stored.
	next     int64
	nextText []byte
}

// Len counts the entries.
func (q Queue[E]) Len() int { return len(q.entries) }

// Entries lists the entries by index. Nobody may change the list.
func (q Queue[E]) Entries() []Stored[E] { return slices.Clip(q.entries) }

func (q Queue[E]) clone() Queue[E] {
	q.entries, q.indexes = slices.Clone(q.entries), slices.Clone(q.indexes)
	return q
}

func (q Queue[E]) add(folder string, count int, entry func(i int, index int64) E) []Swap {
	swaps := []Swap{{Change{Key: folder + nextIndexName, Value: strconv.AppendInt(nil, q.next+int64(count), 10)}, q.nextText}}
	for i := range count {
		index := q.next + int64(i)
		swaps = append(swaps, Swap{Change: put(fmt.Sprintf("%s%s%016x", folder, EntriesName, index), entry(i, index))})
	}
	return swaps
}

// AddReboots returns the Swaps that queue a reboot for each address. The first guards them all.
func (s *State) AddReboots(addresses ...string) []Swap {
	return s.Reboots.add(RebootFolder, len(addresses), func(i int, index int64) slipway.RebootEntry {
		return slipway.RebootEntry{Index: index, Node: addresses[i], Status: slipway.RebootQueued}
	})
}

// AddRepair returns the Swaps that queue a repair. The first guards them all.
func (s *State) AddRepair(e slipway.RepairEntry) []Swap {
	return s.Repairs.add(RepairFolder, 1, func(_ int, index int64) slipway.RepairEntry {
		e.Index, e.Status, e.StepStatus = index, slipway.RepairQueued, slipway.StepWaiting
		return e
	})
}

// RebootsRunning is CKE's flag for "enabled and not empty", as it is stored.
func (s *State) RebootsRunning() bool { return string(s.runningText) == "true" }

// SetRebootsRunning returns the Swap that sets that flag.
func (s *State) SetRebootsRunning(running bool) Swap {
	return Swap{Change{Key: runningKey, Value: strconv.AppendBool(nil, running)}, s.runningText}
}

// applyShared takes in a key outside Prefix.
func (s *State) applyShared(c Change) error {
	switch {
	case c.Key == runningKey:
		s.runningText = c.Value
	case c.Key == AutoRepairDisabledKey:
		s.AutoRepairDisabled = string(c.Value) == "true"
	case c.Key == ResourceBatchKey:
		s.ResourceBatch = c.Value != nil
	case strings.HasPrefix(c.Key, ResourceFolder):
		s.applyResource(strings.TrimPrefix(c.Key, ResourceFolder), c)
	case c.Key == ConstraintsKey:
		s.Constraints = slipway.Constraints{}
		return decode(c.Value, &s.Constraints)
	case strings.HasPrefix(c.Key, RebootFolder):
		return s.Reboots.apply(strings.TrimPrefix(c.Key, RebootFolder), c)
	case strings.HasPrefix(c.Key, RepairFolder):
		return s.Repairs.apply(strings.TrimPrefix(c.Key, RepairFolder), c)
	}
	return nil
}

func (q *Queue[E]) apply(name string, c Change) error {
	number, isEntry := strings.CutPrefix(name, EntriesName)
	switch {
	case name == DisabledName:
		q.Disabled = string(c.Value) == "true"
	case name == nextIndexName:
		q.next, q.nextText = 0, c.Value
		return decode(c.Value, &q.next)
	case isEntry:
		index, err := strconv.ParseInt(number, 16, 64)
		if err != nil {
			return err
		}
		at, had := slices.BinarySearch(q.indexes, index)
		if had {
			q.entries, q.indexes = slices.Delete(q.entries, at, at+1), slices.Delete(q.indexes, at, at+1)
		}
		if c.Value == nil {
			return nil
		}
		stored := Stored[E]{as: c}
		if err := json.Unmarshal(c.Value, &stored.Entry); err != nil {
			return err
		}
		q.entries, q.indexes = slices.Insert(q.entries, at, stored), slices.Insert(q.indexes, at, index)
	}
	return nil
}
