package sim

import (
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/queue"
)

// passInterval is the longest time between two passes.
const passInterval = time.Minute

// controller is one term of leadership. It follows server/loop.go.
type controller struct {
	w         *world
	token     agentapi.Token
	scheduler plan.Scheduler
	memo      plan.Memo
	ended     []*run
	passAt    time.Time
	woken     bool

	links    map[*host]*link
	state    *state.State
	seenEtcd observed.Etcd
	seenKube observed.Kube
	outages  observed.Outages
	checked  map[string]observed.Verdict
	// Until staleUntil, the caches learn only what the controller's own calls tell them.
	staleUntil time.Time

	generation, refreshed int64
	status                slipway.ClusterStatus
}

// link is the connection to one host.
type link struct {
	up, tried bool
	dialAt    time.Time
	seen      observed.Node
}

func (w *world) elect() {
	w.leader = &controller{w: w, token: agentapi.Token{Epoch: 1, Revision: int64(w.unique())}, links: map[*host]*link{}, passAt: w.now}
	w.logf("controller %d leads", w.leader.token.Revision)
}

func (c *controller) wake() {
	if c.woken {
		return
	}
	c.woken = true
	gap := c.w.passGap
	if c.w.chaos.active && c.w.chance(20) {
		gap = 20 * time.Millisecond
	}
	c.passBy(c.w.now.Add(gap))
}

func (c *controller) passBy(at time.Time) {
	if at.Before(c.passAt) {
		c.passAt = at
	}
}

func (c *controller) pass() {
	w := c.w
	w.result.Passes++
	c.woken, c.passAt = false, w.now.Add(passInterval)
	for _, r := range c.ended {
		c.scheduler.Finish(r.ID, r.err, w.now)
	}
	c.ended = nil
	seen := c.observe()
	if c.state.Generation != c.generation || c.state.Refresh != c.refreshed {
		c.scheduler.Forgive()
	}
	c.generation, c.refreshed = c.state.Generation, c.state.Refresh

	v, err := plan.NewView(plan.Input{State: c.state, Seen: seen, Now: w.now, MaxConcurrentUpdates: w.maxUpdates, Memo: &c.memo})
	if err != nil {
		w.breaks(converges, "a file that was accepted cannot be used: %v", err)
	}
	p := op.Decide(v)
	for _, o := range p.Operations {
		w.result.Seen["planned "+o.Name]++
	}
	for _, o := range c.scheduler.Admit(p, w.now) {
		c.begin(v, o)
	}
	c.status = op.Status(v, p, c.scheduler.Describe(p), c.status.Conditions)
	w.checkStatus(v, c.status)
	if retry, pending := c.scheduler.NextRetry(w.now); pending {
		c.passBy(later(retry, w.now.Add(w.passGap)))
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// observe reads the caches, and keeps links to the stored nodes and to no others.
func (c *controller) observe() observed.Cluster {
	fresh := c.state == nil || !c.w.now.Before(c.staleUntil)
	if fresh {
		c.state = c.w.store.state
	} else {
		c.passBy(c.staleUntil)
	}
	nodes, links := map[string]observed.Node{}, map[*host]*link{}
	for _, n := range plan.Machines(c.state) {
		h := c.w.host(n.Address)
		l := c.links[h]
		if l == nil {
			l = &link{dialAt: c.w.now.Add(c.w.between(0, time.Second)), seen: observed.Node{Unknown: "connecting", Connecting: true}}
		} else if fresh {
			c.refreshNode(h)
		}
		nodes[n.Address], links[h] = l.seen, l
	}
	if c.links = links; fresh {
		c.seenEtcd, c.seenKube = c.surveyEtcd(), c.watchKube()
	}
	seen := observed.Cluster{Nodes: nodes, Etcd: c.seenEtcd, Kube: c.seenKube, Verdicts: c.verdicts()}
	c.outages = c.outages.Next(seen, queue.Unattended(c.state, c.w.now), c.w.now)
	seen.Outages = c.outages
	return seen
}

func (h *host) accepts() bool { return !h.off && !h.sshCut && !h.foreign }

// keepLinks dials in the background. Reaching a node raises its token.
func (c *controller) keepLinks() {
	for _, h := range c.w.hosts {
		l := c.links[h]
		if l == nil || c.w.now.Before(l.dialAt) {
			continue
		}
		if !l.tried || l.up != h.accepts() {
			l.tried, l.up = true, h.accepts()
			c.wake()
		}
		_ = c.enter(h) // A refusal concerns changes, not the link.
	}
}

func (c *controller) dropLink(h *host) {
	if l := c.links[h]; l != nil {
		l.up, l.dialAt = false, c.w.now.Add(c.w.between(time.Second, 3*time.Second))
	}
}

func (c *controller) connected(h *host) bool {
	l := c.links[h]
	return l != nil && l.up && h.accepts()
}

// enter is the node's fence.
func (c *controller) enter(h *host) error {
	switch {
	case !c.connected(h):
		return errNotConnected
	case c.token.Before(h.token):
		return errSuperseded
	case h.claimed:
		h.token = c.token
		c.w.ledger.reached[h] = max(c.w.ledger.reached[h], c.token.Revision)
	}
	return nil
}

// tunnels reports whether the controller can reach a control plane's ports.
func (c *controller) tunnels(h *host) bool {
	return c.connected(h) && !c.token.Before(h.token) && c.state.Roster[h.address].ControlPlane
}

func (c *controller) refreshNode(h *host) {
	switch l := c.links[h]; {
	case l == nil || !l.tried:
	case c.connected(h):
		l.seen = observed.Node{Report: h.look()}
	case h.foreign:
		l.seen = observed.Node{Unknown: "it belongs to another cluster", Foreign: true}
	default:
		l.seen = observed.Node{Unknown: "it does not answer"}
	}
}

// crash ends the controller and all that it runs.
func (c *controller) crash() {
	for _, r := range slices.Clone(c.w.runs) {
		if r.c == c {
			r.abandon()
		}
	}
	if c.w.leader == c {
		c.w.leader = nil
	}
}
