package parts

import "sync"

// memoLimit allows for a few texts on each node of a large fleet.
const memoLimit = 1 << 14

// Memo remembers what a pure function made of a text, since every pass renders the same texts again.
// The zero value is ready. Callers must not change what it returns.
type Memo[T any] struct {
	mu   sync.Mutex
	made map[string]T
}

// Get returns what was made of the text before, or makes it now.
func (m *Memo[T]) Get(text string, makeIt func() T) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, known := m.made[text]
	if !known {
		if m.made == nil || len(m.made) >= memoLimit {
			m.made = map[string]T{}
		}
		value = makeIt()
		m.made[text] = value
	}
	return value
}
