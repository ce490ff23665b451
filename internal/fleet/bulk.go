package fleet

import (
	"context"
	"sync"
	"time"
)

// bulkIdle is how long the second connection stays open after a transfer.
const bulkIdle = 5 * time.Second

// bulk is a node's second connection, which keeps big transfers from delaying requests and tunnels.
type bulk struct {
	// turns holds a lock for each program, by path.
	turns *sync.Map

	// lock guards the rest, and is held while dialling.
	lock   lock
	agent  agent
	users  int
	idle   *time.Timer
	closed bool
}

func newBulk() bulk {
	return bulk{turns: new(sync.Map), lock: newLock()}
}

func (b *bulk) turn(path string) lock {
	turn, _ := b.turns.LoadOrStore(path, newLock())
	return turn.(lock)
}

// borrow returns the connection, which stays open until giveBack.
func (b *bulk) borrow(ctx context.Context, connect func() (agent, error)) (agent, error) {
	if err := b.lock.take(ctx); err != nil {
		return nil, err
	}
	defer b.lock.give()
	if b.closed {
		return nil, ErrNotConnected
	}
	if b.agent != nil {
		select {
		case <-b.agent.Done():
			b.hangUp()
		default:
		}
	}
	if b.agent == nil {
		a, err := connect()
		if err != nil {
			return nil, err
		}
		b.agent = a
	}
	b.users++
	return b.agent, nil
}

func (b *bulk) giveBack() {
	b.lock <- struct{}{}
	defer b.lock.give()
	if b.users--; b.users > 0 || b.agent == nil {
		return
	}
	if b.idle != nil {
		b.idle.Stop()
	}
	b.idle = time.AfterFunc(bulkIdle, func() {
		b.lock <- struct{}{}
		defer b.lock.give()
		if b.users == 0 {
			b.hangUp()
		}
	})
}

func (b *bulk) close() {
	b.lock <- struct{}{}
	defer b.lock.give()
	b.closed = true
	b.hangUp()
}

func (b *bulk) hangUp() {
	if b.idle != nil {
		b.idle.Stop()
	}
	if b.agent != nil {
		_ = b.agent.Close()
		b.agent = nil
	}
}

// A lock is a mutex whose waiters can give up.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

func (l lock) take(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lock) give() { <-l }
