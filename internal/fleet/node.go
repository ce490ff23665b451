package fleet

import (
	"context"
	"errors"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
)

// node is an agentapi.Node that outlives any one connection.
type node struct {
	fleet   *Fleet
	address string
}

func (n node) call(do func(agent) error) error {
	_, a, err := n.fleet.connected(n.address)
	if err != nil {
		return err
	}
	err = do(a)
	n.fleet.notice(err)
	return err
}

// Ping makes a node that is late unknown until it answers, so that work goes to others long before its connection is given up.
func (n node) Ping(ctx context.Context) error {
	l, a, err := n.fleet.connected(n.address)
	if err != nil {
		return err
	}
	// The patience doubles with each miss, so a slow line or a busy controller only delays the node's turn.
	limited, cancel := context.WithTimeout(ctx, pingPatience<<min(l.missedPings.Load(), 10))
	defer cancel()
	switch err = a.Ping(limited); {
	case err == nil:
		l.missedPings.Store(0)
	case ctx.Err() == nil && limited.Err() != nil:
		l.missedPings.Add(1)
		l.doubt(a)
		return errors.New(textSlow)
	}
	return err
}

func (n node) Probe(ctx context.Context) (report *agentapi.Report, err error) {
	err = n.call(func(a agent) error {
		report, err = a.Probe(ctx)
		return err
	})
	return report, err
}

func (n node) Claim(ctx context.Context, criSocket string) error {
	return n.call(func(a agent) error { return a.Claim(ctx, criSocket) })
}

func (n node) NewKeys(ctx context.Context, paths []string) (requests map[string][]byte, err error) {
	err = n.call(func(a agent) error {
		requests, err = a.NewKeys(ctx, paths)
		return err
	})
	return requests, err
}

func (n node) Ensure(ctx context.Context, request agentapi.Ensure) error {
	return n.call(func(a agent) error { return a.Ensure(ctx, request) })
}

func (n node) Await(ctx context.Context, request agentapi.Await) error {
	return n.call(func(a agent) error { return a.Await(ctx, request) })
}

func (n node) Confirm(ctx context.Context, name service.Name, restartHash string) error {
	return n.call(func(a agent) error { return a.Confirm(ctx, name, restartHash) })
}

func (n node) Remove(ctx context.Context, name service.Name) error {
	return n.call(func(a agent) error { return a.Remove(ctx, name) })
}

func (n node) SetAsideEtcdData(ctx context.Context, volume string) error {
	return n.call(func(a agent) error { return a.SetAsideEtcdData(ctx, volume) })
}

func (n node) DeleteEtcdData(ctx context.Context, volume string) error {
	return n.call(func(a agent) error { return a.DeleteEtcdData(ctx, volume) })
}

func (n node) Restore(ctx context.Context, request agentapi.Restore) error {
	return n.call(func(a agent) error { return a.Restore(ctx, request) })
}

func (n node) Restart(ctx context.Context, name service.Name) error {
	return n.call(func(a agent) error { return a.Restart(ctx, name) })
}

func (n node) Stop(ctx context.Context, name service.Name) error {
	return n.call(func(a agent) error { return a.Stop(ctx, name) })
}

func (n node) Reboot(ctx context.Context, bootID string) error {
	return n.call(func(a agent) error { return a.Reboot(ctx, bootID) })
}

func (n node) Reset(ctx context.Context) error {
	return n.call(func(a agent) error { return a.Reset(ctx) })
}
