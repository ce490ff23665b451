package fleet

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/release"
)

// receiver is the part of an agent that takes programs.
type receiver interface {
	Arrived(ctx context.Context) (map[string]int64, error)
	Send(ctx context.Context, program agentapi.Program, offset int64, frames io.Reader) error
	Pull(ctx context.Context, pull agentapi.Pull) error
	Look(ctx context.Context) (*agentapi.Report, error)
}

// parcel is a program with the controller's verified copy of it.
type parcel struct {
	delivery.Pinned
	file string
	size int64
}

func (p parcel) forAgent() agentapi.Program {
	return agentapi.Program{Name: p.Name, Digest: p.Digest, Size: p.size}
}

// Fetch gets and verifies a program, and returns its digest.
func (f *Fleet) Fetch(ctx context.Context, from slipway.Artifacts, program release.Program) (string, error) {
	file, err := f.options.Artifacts.Fetch(ctx, delivery.Source(from), program, "")
	return file.Digest, err
}

// Deliver puts the programs on a node, unless they are there. Afterwards the node's Report lists them.
// It tells note of a transfer that goes on from an earlier one, and of a mirror that failed the node.
func (f *Fleet) Deliver(ctx context.Context, order delivery.Order, note func(string)) error {
	l, _, err := f.connected(order.Address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()

	// Turns are taken in one order, so that no two deliveries wait for each other.
	programs := slices.SortedFunc(slices.Values(order.Programs), func(a, b delivery.Pinned) int { return strings.Compare(a.Path(), b.Path()) })
	programs = slices.Compact(programs)
	for _, p := range programs {
		turn := l.bulk.turn(p.Path())
		if err := turn.take(ctx); err != nil {
			return err
		}
		defer turn.give()
	}
	_, lasting, err := f.connected(order.Address)
	if err != nil {
		return err
	}
	var lacking []parcel
	for _, p := range programs {
		if p.IsAmong(lasting.Report().Programs) {
			continue
		}
		file, err := f.options.Artifacts.Fetch(ctx, delivery.Source(order.Cluster.Artifacts), p.Program, p.Digest)
		if err != nil {
			return err
		}
		lacking = append(lacking, parcel{p, file.Path, file.Size})
	}

	if order.Cluster.Artifacts.Delivery == slipway.DeliveryPull {
		if lacking, err = l.pull(ctx, order.Cluster, lacking, note); err != nil {
			return err
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	if err := l.push(ctx, lacking, note); err != nil {
		f.notice(err)
		return err
	}
	// Another agent process took the programs, so the lasting one has to look.
	if lacking, err = l.stillLacking(ctx, lacking); err == nil && len(lacking) > 0 {
		err = fmt.Errorf("%s was sent to %s, but %s is gone or damaged: check the machine's disk", lacking[0].Program, order.Address, lacking[0].Path())
	}
	return err
}

func (l *link) stillLacking(ctx context.Context, parcels []parcel) (lacking []parcel, err error) {
	err = node{l.fleet, l.target.Address}.call(func(a agent) error {
		report, err := a.Look(ctx)
		if err == nil {
			lacking = slices.DeleteFunc(parcels, func(p parcel) bool { return p.IsAmong(report.Programs) })
		}
		return err
	})
	return lacking, err
}
