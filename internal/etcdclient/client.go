// Package etcdclient observes and changes the etcd that holds Kubernetes' data.
//
// It reaches members only through the caller's Dial. Observing writes nothing, not even to the raft log.
// Every change may be cut off and made again, and Latest shows its effect once it has returned.
// A Client is safe for concurrent use.
package etcdclient

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	healthyInterval = 5 * time.Second
	firstInterval   = 200 * time.Millisecond
	longestInterval = 2 * time.Second
)

// Options are a Client's ties to the rest of the program.
type Options struct {
	// Dial connects to a port on the loopback interface of the node with that address.
	Dial func(ctx context.Context, address string, port int) (net.Conn, error)
	// TLS gives the roots and a client certificate for the user root. It is asked at each new connection.
	TLS func(ctx context.Context) (*tls.Config, error)
	// Hold, if set, has the etcd-rivers on a node hold or release its clients.
	Hold func(ctx context.Context, address string, hold bool) error
	// ClusterID, if set, is written to a new etcd, so that every snapshot of it says whose it is.
	ClusterID string
	// Wake, if set, is called when the EtcdStatus in Latest has changed. It must not block.
	Wake func()
}

// Client keeps one connection to each member.
type Client struct {
	options Options
	// patience is how long a change is tried again while etcd refuses it for a passing reason.
	patience time.Duration
	stop     context.CancelFunc
	stopped  chan struct{}

	mu      sync.Mutex
	members map[string]*member
	closed  bool
	// interrupt makes the background loop drop what it is doing and look again.
	interrupt context.CancelFunc
	latest    observed.Etcd
	// Observations are numbered as they begin; shown is the number of latest.
	begun, shown uint64
}

// New returns a Client that knows no members yet. Close it after use.
func New(options Options) *Client {
	ctx, stop := context.WithCancel(context.Background())
	c := &Client{
		options:   options,
		patience:  15 * time.Second,
		stop:      stop,
		stopped:   make(chan struct{}),
		members:   map[string]*member{},
		interrupt: func() {},
		latest:    summarize(nil).Etcd,
	}
	go c.keepObserving(ctx)
	return c
}

// SetMembers names the reachable nodes where etcd runs.
func (c *Client) SetMembers(addresses []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	for address, m := range c.members {
		if !slices.Contains(addresses, address) {
			c.interrupt()
			delete(c.members, address)
			// Closing writes to the tunnel, which may be the very thing that has stalled.
			go m.close()
		}
	}
	for _, address := range addresses {
		if c.members[address] == nil {
			c.interrupt()
			c.members[address] = connect(address, c.options)
		}
	}
}

// Close ends the background loop and all connections.
func (c *Client) Close() {
	c.stop()
	<-c.stopped
	c.mu.Lock()
	members := c.members
	c.members, c.closed = nil, true
	c.mu.Unlock()
	for _, m := range members {
		m.close()
	}
}

// Latest returns the newest observation without waiting.
func (c *Client) Latest() observed.Etcd {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest
}

// Observe asks the members afresh.
func (c *Client) Observe(ctx context.Context) observed.Etcd { return c.look(ctx).Etcd }

func (c *Client) look(ctx context.Context) view {
	c.mu.Lock()
	c.begun++
	number, members := c.begun, slices.Collect(maps.Values(c.members))
	c.mu.Unlock()

	v := survey(ctx, members)
	// What was cut short says nothing about the members.
	if deadline, ok := ctx.Deadline(); ctx.Err() == nil && (!ok || time.Now().Before(deadline)) {
		c.publish(number, v.Etcd)
	}
	return v
}

func (c *Client) publish(number uint64, etcd observed.Etcd) {
	c.mu.Lock()
	changed := false
	if number > c.shown {
		changed = !reflect.DeepEqual(c.latest.EtcdStatus, etcd.EtcdStatus)
		c.latest, c.shown = etcd, number
	}
	if changed {
		// The loop may be in a long sleep that the new state does not warrant.
		c.interrupt()
	}
	c.mu.Unlock()
	if changed && c.options.Wake != nil {
		c.options.Wake()
	}
}

// keepObserving looks often after a change, and less often the longer nothing changes.
func (c *Client) keepObserving(ctx context.Context) {
	defer close(c.stopped)
	const quickLooks = 25
	unchanged, interval := 0, firstInterval
	for ctx.Err() == nil {
		round, interrupt := context.WithCancel(ctx)
		c.mu.Lock()
		c.interrupt = interrupt
		c.mu.Unlock()

		pause := interval
		if allWell(c.look(round).EtcdStatus) {
			pause = healthyInterval
		}
		if wait.Sleep(round, pause) != nil {
			unchanged, interval = 0, firstInterval
		} else if unchanged++; unchanged >= quickLooks {
			interval = min(interval*3/2, longestInterval)
		}
		interrupt()
		// However fast the state changes, the members get a rest.
		_ = wait.Sleep(ctx, 10*time.Millisecond)
	}
}

func allWell(status slipway.EtcdStatus) bool {
	return status.Healthy && !slices.ContainsFunc(status.Members, func(m slipway.EtcdMember) bool { return !m.InSync })
}
