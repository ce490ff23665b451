package serving

import (
	"context"
	"crypto/sha256"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	maxCached = 1024
	// reviewLimit is how long the cluster has to answer.
	reviewLimit = 10 * time.Second
)

// expiring holds up to maxCached values, and drops the least recently used. It keeps only digests of its keys.
type expiring[V any] struct{ entries *cache.LRUExpireCache }

type clock func() time.Time

func (c clock) Now() time.Time { return c() }

func newExpiring[V any](now clock) expiring[V] {
	return expiring[V]{cache.NewLRUExpireCacheWithClock(maxCached, now)}
}

func digest(key string) [sha256.Size]byte { return sha256.Sum256([]byte(key)) }

func (e expiring[V]) put(key string, value V, life time.Duration) {
	e.entries.Add(digest(key), value, life)
}

func (e expiring[V]) get(key string) (V, bool) {
	entry, _ := e.entries.Get(digest(key))
	value, found := entry.(V)
	return value, found
}

func (e expiring[V]) remove(key string) { e.entries.Remove(digest(key)) }

// memo remembers the cluster's answers, but no failure. Those who ask the same at the same time share one question.
type memo[V any] struct {
	answers expiring[V]
	asking  singleflight.Group
}

func (m *memo[V]) get(ctx context.Context, key string, ask func(context.Context) (V, time.Duration, error)) (V, error) {
	answer, found := m.answers.get(key)
	if found {
		return answer, nil
	}
	select {
	case result := <-m.asking.DoChan(key, func() (any, error) {
		// The first to ask may leave before the others.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewLimit)
		defer cancel()
		fresh, life, err := ask(ctx)
		if err == nil {
			m.answers.put(key, fresh, life)
		}
		return fresh, err
	}):
		return result.Val.(V), result.Err
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}
