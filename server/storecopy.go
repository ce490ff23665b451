package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// sealedStore is the last copy that a leader made, so that one export serves all control planes.
type sealedStore struct {
	mu      sync.Mutex
	mark    storefile.Mark
	content []byte
}

// storeCopies implements plan.Copies.
type storeCopies struct {
	Options
	mirror *store.Mirror
	fleet  *fleet.Fleet
	last   *sealedStore
}

func (c storeCopies) Send(ctx context.Context, address string) error {
	sealed, err := c.seal(ctx)
	if err != nil {
		return fmt.Errorf("export the store: %w", err)
	}
	return c.fleet.KeepStoreCopy(ctx, address, sealed)
}

func (c storeCopies) Delete(ctx context.Context, address string) error {
	return c.fleet.DropStoreCopy(ctx, address)
}

func (c storeCopies) seal(ctx context.Context) ([]byte, error) {
	c.last.mu.Lock()
	defer c.last.mu.Unlock()
	if c.last.content != nil && c.last.mark == c.mirror.Mark() {
		return c.last.content, nil
	}
	exported, label, err := c.Store.LabelledExport(ctx)
	if err != nil {
		return nil, err
	}
	if host, err := os.Hostname(); err == nil {
		exported.Source += " on " + host
	}
	key, _ := c.Authority.CopyKey()
	c.last.mark = label.Mark
	c.last.content, err = storefile.Seal(exported, label, key)
	return c.last.content, err
}

// sealsCopies is false for a store that has a Vault and no key file.
func (o Options) sealsCopies() bool {
	if o.Authority == nil {
		return false
	}
	_, exists := o.Authority.CopyKey()
	return exists
}

func (c *controller) observeStore() *observed.Store {
	if !c.sealsCopies() {
		return nil
	}
	return &observed.Store{Epoch: c.leader.Token().Epoch, Mark: c.leader.Mirror().Mark()}
}

// inspectStore is observeStore for an observer.
func inspectStore(ctx context.Context, o Options, epoch int64) (*observed.Store, error) {
	if !o.sealsCopies() {
		return nil, nil
	}
	mark, err := o.Store.Mark(ctx)
	if err != nil {
		return nil, err
	}
	_, err = o.Store.Leader(ctx)
	return &observed.Store{Epoch: epoch, Mark: mark, Leaderless: errors.Is(err, store.ErrNoLeader)}, nil
}
