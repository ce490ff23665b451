package agent

import (
	"os"
	"slices"
	"sync"
	"time"
)

// memo spares a look the reading and parsing of files that have not changed. Callers share what it returns.
type memo[T any] struct {
	mu    sync.Mutex
	known map[string]remembered[T]
}

type remembered[T any] struct {
	stamps []stamp
	value  T
}

// of returns what read makes of the files, whose paths are for the operating system. A failure is not remembered.
func (m *memo[T]) of(read func() (T, error), paths ...string) (T, error) {
	stamps, settled := make([]stamp, len(paths)), true
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return read()
		}
		stamps[i] = stampOf(info)
		// File times are coarse, so a file that was just written can change again under the same stamp.
		settled = settled && time.Since(time.Unix(0, stamps[i].Changed)).Abs() > time.Second
	}
	m.mu.Lock()
	known := m.known[paths[0]]
	m.mu.Unlock()
	if slices.Equal(known.stamps, stamps) {
		return known.value, nil
	}
	value, err := read()
	if err == nil && settled {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.known == nil {
			m.known = map[string]remembered[T]{}
		}
		m.known[paths[0]] = remembered[T]{stamps, value}
	}
	return value, err
}
