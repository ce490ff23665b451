// Package server is the controller: it observes, decides and runs operations, for as long as it leads.
//
// A pass never waits for a node. Connections and watches stay open and feed caches, a change wakes
// the loop, and a timer is the fallback. Nothing that the loop remembers is needed to carry on, so a
// leader may die at any moment. No goroutine outlives Lead or Inspect.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	defaultInterval             = time.Minute
	defaultMaxConcurrentUpdates = 10
	// inspectPatience is how long an observer waits for a node that neither answers nor refuses.
	inspectPatience = 15 * time.Second
	// inspectPatiencePerNode is for the handshakes of a fleet, which take their turns.
	inspectPatiencePerNode = 10 * time.Millisecond
)

// Options configure a controller or an observer.
type Options struct {
	// Passphrases, if set, unlocks SSH key files.
	Passphrases *ssh.Passphrases
	Store       *store.Store
	// Authority may be nil for Inspect, if the store has no identity yet.
	Authority *pki.Authority
	// CacheDir keeps downloaded programs.
	CacheDir string
	// StateDir has the backups that have no other place, and the files of one in the making.
	StateDir string
	// Interval is the longest time between two passes.
	Interval             time.Duration
	MaxConcurrentUpdates int
	// TidyInterval is how often Vault is asked to drop expired certificates. Zero means never.
	TidyInterval time.Duration
	// LeaveQueues, while it returns true, keeps the controller from starting any work of the reboot and repair queues.
	LeaveQueues func() bool
	// FollowInventory has a leader generate the cluster file and queue repairs from an inventory, if one is set.
	FollowInventory bool
	// CheckUpgrade has Inspect check an upgrade that is due, for which it may download programs. A leader always checks.
	CheckUpgrade bool
	// Monitor, if set, is told how the loop fares.
	Monitor *Monitor
	Log     *slog.Logger

	// credentials, if set, are those that StandBy got.
	credentials *credentials
}

func (o Options) withDefaults() Options {
	if o.Interval <= 0 {
		o.Interval = defaultInterval
	}
	if o.MaxConcurrentUpdates <= 0 {
		o.MaxConcurrentUpdates = defaultMaxConcurrentUpdates
	}
	if o.LeaveQueues == nil {
		o.LeaveQueues = func() bool { return false }
	}
	if o.Monitor == nil {
		o.Monitor = NewMonitor(DefaultStuckAfter)
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	return o
}

// Inspect observes and decides once, for any state with a cluster in it. It changes nothing, but that
// it puts the agent on hosts that lack it.
func Inspect(ctx context.Context, o Options, st *state.State) (slipway.ClusterStatus, error) {
	o = o.withDefaults()
	if st.Cluster == nil {
		return slipway.ClusterStatus{}, errors.New("no cluster is stored: run `ckecli apply FILE`")
	}
	seen, err := look(ctx, o, st)
	if err != nil {
		return slipway.ClusterStatus{}, err
	}
	if o.Authority != nil {
		seen.AuthorityOutage = o.Authority.Check(ctx)
	}
	v, err := view(o, st, seen, nil)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return slipway.ClusterStatus{}, err
	}
	p := op.Decide(v)
	return op.Status(v, p, new(plan.Scheduler).Describe(p), nil), nil
}

// look observes once.
func look(ctx context.Context, o Options, st *state.State) (observed.Cluster, error) {
	identity, err := o.Store.Identity(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return observed.Cluster{}, err
	}
	links := newLinks(o, agentapi.Caller{ClusterID: identity.ClusterID}, func() {}, wholeCluster)
	defer links.close()
	links.refresh(ctx, st, inspectPatience+time.Duration(len(st.Cluster.Nodes))*inspectPatiencePerNode)
	seen := links.observe(st)
	if o.CheckUpgrade {
		v, err := view(o, st, seen, nil)
		if err != nil {
			return seen, err
		}
		seen.UpgradeCheck = links.checkUpgrade(ctx, v, o)
	}
	seen.Store, err = inspectStore(ctx, o, identity.Epoch)
	return seen, err
}

func view(o Options, st *state.State, seen observed.Cluster, memo *plan.Memo) (*plan.View, error) {
	v, err := plan.NewView(plan.Input{State: st, Seen: seen, Now: time.Now(), MaxConcurrentUpdates: o.MaxConcurrentUpdates, LeaveQueues: o.LeaveQueues(), Memo: memo})
	if err != nil {
		return nil, fmt.Errorf("the stored cluster cannot be used: %w", err)
	}
	return v, nil
}
