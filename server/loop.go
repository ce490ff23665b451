package server

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/wait"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/queue"
	"github.com/slipway-k8s/slipway/sabakan"
)

const (
	// refreshPatience is how long a requested fresh look waits for slow nodes, since no pass runs meanwhile.
	refreshPatience        = 2 * time.Second
	refreshPatiencePerNode = time.Millisecond
	// passGap lets a burst of changes share one pass.
	passGap = 20 * time.Millisecond
	// mostRest bounds the rest after a long decision, which leaves the operations half of the time.
	mostRest = time.Second
	// storeRetry is the pause after the store failed to answer.
	storeRetry = time.Second
)

// controller is one term of leadership. Only its loop touches it; operations talk to the loop through the dispatcher.
type controller struct {
	Options
	leader *store.Leadership
	wake   chan struct{}

	links      *links
	checker    *checker
	settings   *settingsChecker
	dispatcher dispatcher
	memo       plan.Memo
	pace       reportPace
	operations sync.WaitGroup
	inventory  *inventory
	sealed     sealedStore
	backup     backupRunner
	// seen is the last pass's observation, for the inventory.
	seen atomic.Pointer[observed.Cluster]
	// endHandovers is nil unless their reconciler runs.
	endHandovers func()

	// generation and refreshed are those that the last pass answered.
	generation, refreshed int64
	validated             *slipway.Cluster
	conditions            []slipway.Condition
	// deciding is how long the last pass took over its decision.
	deciding time.Duration
}

// Lead runs the loop. It returns nil when ctx ends, and an error when the leadership is lost.
func Lead(ctx context.Context, leader *store.Leadership, o Options) error {
	c := &controller{Options: o.withDefaults(), leader: leader, wake: make(chan struct{}, 1)}
	c.checker = newChecker(leader, c.poke)
	c.settings = &settingsChecker{cacheDir: c.CacheDir, secrets: c.secrets(), wake: c.poke}
	c.Monitor.mirror.Store(leader.Mirror())
	defer c.Monitor.mirror.Store(nil)
	term, endTerm := context.WithCancel(ctx)
	defer func() {
		c.Monitor.expectAt(time.Now())
		defer c.Monitor.expectAt(time.Time{})
		c.dispatcher.withdraw()
		endTerm()
		c.operations.Wait()
		c.checker.running.Wait()
		c.settings.running.Wait()
		c.disconnect()
	}()
	c.operations.Go(func() {
		select {
		case <-leader.Done():
			endTerm()
		case <-term.Done():
		}
	})

	c.operations.Go(func() {
		c.Authority.Keep(term, pki.Upkeep{TidyInterval: c.TidyInterval, Changed: c.poke, Log: c.Log})
	})

	c.seen.Store(&observed.Cluster{})
	c.inventory = &inventory{
		Options: c.Options, leader: leader, retireWait: sabakan.DefaultRetireWait, changed: c.poke,
		seen: func(*state.State) observed.Cluster { return *c.seen.Load() },
	}
	if c.FollowInventory {
		c.operations.Go(func() { c.inventory.follow(term) })
	}

	for {
		began := time.Now()
		c.Monitor.expectAt(began)
		pause, err := c.pass(term)
		c.Monitor.passEnded(began, err)
		rested := time.Now().Add(min(c.deciding-passGap, mostRest))
		switch {
		case ctx.Err() != nil:
			return nil
		case term.Err() != nil || errors.Is(err, store.ErrDeposed):
			return store.ErrDeposed
		case err != nil:
			c.Log.Error("the pass failed", "error", err)
		}
		c.Monitor.expectAt(time.Now().Add(pause))
		var superseded <-chan struct{}
		if c.links != nil {
			superseded = c.links.fleet.Superseded()
		}
		select {
		case <-term.Done():
		case <-superseded:
			return errors.New("a node has been reached by a later leader; if no other controller runs, this store is an older copy of the cluster's")
		case <-c.wake:
		case <-leader.Mirror().Changed():
		case <-leader.Mirror().MarkChanged():
		case <-time.After(pause):
		}
		select {
		case <-term.Done():
		case <-time.After(max(passGap-time.Since(began), time.Until(rested))):
		}
	}
}

func (c *controller) poke() {
	wait.Wake(c.wake)
}

// pass observes, decides, starts what is ready and publishes the status. It returns how long the loop may sleep.
func (c *controller) pass(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	// Operations end here and nowhere else, so the observation below shows all that they did.
	c.dispatcher.finish(began)
	c.backup.collect()
	var decided *slipway.ClusterStatus
	defer func() {
		if c.Monitor.decided(decided); decided == nil {
			c.dispatcher.withdraw()
		}
	}()
	c.deciding = 0
	st, err := c.leader.Mirror().State()
	if err != nil {
		return storeRetry, err
	}
	if st.Cluster == nil || st.Paused || st.Generation != c.generation {
		c.dispatcher.withdraw()
	}
	if st.Cluster == nil {
		c.memo = plan.Memo{}
		c.disconnect()
		c.checker.follow(ctx, nil)
		return c.Interval, nil
	}
	if err := c.connect(ctx, st); err != nil {
		return storeRetry, err
	}
	if st.Generation != c.generation || st.Refresh != c.refreshed {
		c.dispatcher.forgive()
	}
	if st.Refresh != c.refreshed && c.links.aimed != nil {
		c.dispatcher.withdraw() // It may take seconds, in which nothing is observed.
		c.links.refresh(ctx, st, refreshPatience+time.Duration(len(st.Cluster.Nodes))*refreshPatiencePerNode)
	}
	c.generation, c.refreshed = st.Generation, st.Refresh

	deciding := time.Now()
	status, err := c.decideAndStart(ctx, st)
	c.deciding = time.Since(deciding)
	if err != nil {
		status = unusable(st, err)
	} else {
		decided = &status
	}
	pause, failure := c.publish(ctx, status, began)
	if failure != nil {
		return storeRetry, failure
	}
	pause = min(pause, c.followBackups(ctx, st, status.Backup))
	if retry, pending := c.dispatcher.nextRetry(began); pending {
		return min(time.Until(retry), pause), err
	}
	return pause, err
}

func (c *controller) decideAndStart(ctx context.Context, st *state.State) (slipway.ClusterStatus, error) {
	// Another program may have written the cluster key.
	if c.validated != st.Cluster {
		if err := st.Cluster.Validate(); err != nil {
			return slipway.ClusterStatus{}, fmt.Errorf("the stored cluster is not valid: %w", err)
		}
		c.validated = st.Cluster
	}
	seen := c.links.observe(st)
	seen.AuthorityOutage = c.Authority.Outage()
	seen.Sabakan = c.inventory.status.Load()
	seen.Store = c.observeStore()
	c.seen.Store(new(seen))
	c.followHandovers(ctx, st)
	if !c.LeaveQueues() {
		seen.Verdicts = c.checker.follow(ctx, queue.Checks(st))
	}
	v, err := view(c.Options, st, seen, &c.memo)
	if err != nil {
		return slipway.ClusterStatus{}, err
	}
	v.Seen.UpgradeCheck = c.settings.follow(ctx, v)
	p := op.Decide(v)
	world := plan.World{
		Store: c.leader, Authority: c.Authority.For(c.leader), Encryption: c.Authority.For(c.leader),
		Programs: c.links.fleet, Nodes: c.links.fleet, Etcd: c.links.etcd, Kube: c.links.kube, Resources: resources{c.Store, c.links.kube},
		Unsealer: c.Authority, Commands: localHost{}, Clock: localHost{}, Backups: c.backupsOf(st),
		Rotation: plan.Rotation{Keys: c.Authority.For(c.leader), Holders: c.links.kube, Storage: c.links.etcd},
		Copies:   storeCopies{c.Options, c.leader.Mirror(), c.links.fleet, &c.sealed},
	}
	differences := c.dispatcher.admit(p, v.Now,
		func(o plan.Operation) { c.operations.Go(func() { c.run(ctx, world, o) }) },
		func(o plan.Operation) { c.operations.Go(func() { c.runLate(ctx, world, o, st.Generation) }) })
	status := op.Status(v, p, differences, c.conditions)
	c.conditions = status.Conditions
	return status, nil
}

// unusable is the status of a stored cluster about which nothing can be decided.
func unusable(st *state.State, err error) slipway.ClusterStatus {
	return slipway.ClusterStatus{
		Name: st.Cluster.Name, ObservedGeneration: st.Generation, Phase: slipway.PhaseEtcdBootAborted, TaskSummary: err.Error(),
		Plan: []slipway.Difference{{ID: "cluster", Summary: "read the cluster", State: slipway.DifferenceFailed, Error: err.Error()}},
	}
}

// connect opens the links. A cluster without keys may be a new one, with a new ID, since `ckecli reset`.
func (c *controller) connect(ctx context.Context, st *state.State) error {
	if c.links != nil && st.Trust.Exists() {
		return nil
	}
	identity, err := c.Store.Identity(ctx)
	if err != nil {
		return err
	}
	caller := agentapi.Caller{ClusterID: identity.ClusterID, Token: c.leader.Token()}
	if c.links == nil || c.links.caller != caller {
		c.disconnect()
		c.links = newLinks(c.Options, caller, c.poke, wholeCluster)
	}
	return nil
}

func (c *controller) disconnect() {
	c.stopHandovers()
	if c.links != nil {
		c.links.close()
		c.links = nil
	}
}
