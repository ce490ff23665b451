// Package kube observes and changes a cluster through its API servers.
//
// It reaches them only through the caller's Dial. Observe is served from watches and never waits;
// it is Unknown rather than incomplete or stale. A change returns only once Observe shows its effect.
// A Client is safe for concurrent use. Importing the package silences klog.
package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/slipway-k8s/slipway/internal/observed"
)

const (
	fieldManager = "cke"
	// changeLimit covers a request and the wait for the watches to show it.
	changeLimit = 20 * time.Second
)

var errNoServer = errors.New("no API server is healthy")

// client-go logs to the terminal unless told otherwise, and may be told only before its first use.
func init() { klog.SetLogger(logr.Discard()) }

// Options are a Client's ties to the rest of the program.
type Options struct {
	// Dial connects to a port on the loopback interface of the node with that address.
	Dial func(ctx context.Context, address string, port int) (net.Conn, error)
	// TLS gives the roots and an administrator's certificate. It is asked at each new connection.
	TLS func(ctx context.Context) (*tls.Config, error)
	// Wake, if set, is called when anything in Observe but a ResourceVersion has changed. It must not block.
	Wake func()
	// Objects are watched for observed.Kube's Objects.
	Objects []observed.ObjectRef
	// Blind is for a command that makes requests of its own: Observe stays unknown, and costs no watch.
	Blind bool
}

// Client talks to one healthy API server at a time.
type Client struct {
	options Options
	servers *servers
	api     kubernetes.Interface
	meta    metadata.Interface
	dynamic dynamic.Interface
	kinds   *kinds
	// grace is how long a watch may be broken before its content counts as unknown.
	grace   time.Duration
	running sync.WaitGroup
	// restarts has a lock of its own.
	restarts        restarts
	awaitedKubelets atomic.Int64

	mu         sync.Mutex
	closed     bool
	dnsService string
	// feeds is empty while there is no server. nodeFeed, dnsFeed and objectFeeds point into it.
	feeds             []*feed
	nodeFeed, dnsFeed *feed
	objectFeeds       map[string]*feed
	// kindFeeds and watches follow whole kinds. They outlast the servers, and their faults leave the rest known.
	kindFeeds map[schema.GroupVersionKind]*kindFeed
	watches   map[*Watch]bool
	// live is what the feeds have delivered, and snapshot a copy for callers, or nil if it is out of date.
	live     observed.Kube
	snapshot *observed.Kube
	unknown  string
	// progress is closed and replaced at every update.
	progress chan struct{}
}

// New returns a Client that knows no servers yet. Close it after use.
func New(options Options) *Client {
	c := &Client{
		options:   options,
		servers:   &servers{options: options},
		grace:     5 * time.Second,
		unknown:   errNoServer.Error(),
		progress:  make(chan struct{}),
		kindFeeds: map[schema.GroupVersionKind]*kindFeed{},
		watches:   map[*Watch]bool{},
	}
	config := &rest.Config{
		Host:           "https://localhost:6443",
		UserAgent:      fieldManager,
		QPS:            -1,
		WarningHandler: rest.NoWarnings{},
		ContentConfig:  rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	}
	web := &http.Client{Transport: c.servers}
	c.api = must(kubernetes.NewForConfigAndClient(config, web))
	c.meta = must(metadata.NewForConfigAndClient(config, web))
	c.dynamic = must(dynamic.NewForConfigAndClient(config, web))
	c.kinds = &kinds{api: c.api.Discovery().RESTClient()}
	return c
}

// API is a plain client of the same servers, for requests that need no cache.
func (c *Client) API() kubernetes.Interface { return c.api }

// Dynamic is like API, for any kind.
func (c *Client) Dynamic() dynamic.Interface { return c.dynamic }

// must is for constructors that fail only on a bad configuration, where ours is a constant.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// SetServers names the healthy API servers. Requests and watches leave any other at once.
func (c *Client) SetServers(addresses []string) {
	c.update(func() bool {
		if c.closed {
			return false
		}
		c.servers.set(addresses)
		if len(addresses) == 0 {
			c.stopFeeds()
		} else if len(c.feeds) == 0 && !c.options.Blind {
			c.startFeeds()
		}
		return false
	})
}

// SetDNSService names the Service behind UpstreamDNS as namespace/name, or none with "".
func (c *Client) SetDNSService(namespacedName string) {
	c.update(func() bool {
		if namespacedName == c.dnsService {
			return false
		}
		had := c.live.UpstreamDNS != ""
		c.dnsService = namespacedName
		if len(c.feeds) > 0 {
			c.restartDNSFeed()
		}
		return had
	})
}

// Close ends all watches and connections.
func (c *Client) Close() {
	c.update(func() bool {
		c.closed = true
		c.stopFeeds()
		for _, k := range c.kindFeeds {
			k.end()
		}
		for w := range c.watches {
			w.feed.end()
		}
		c.servers.set(nil)
		return false
	})
	c.running.Wait()
}

// Observe returns what the watches hold.
func (c *Client) Observe() observed.Kube {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unknown != "" {
		return observed.Kube{Unknown: c.unknown}
	}
	if c.snapshot == nil {
		snapshot := c.live
		snapshot.Nodes, snapshot.Objects = maps.Clone(c.live.Nodes), maps.Clone(c.live.Objects)
		snapshot.Kinds = c.observeKinds()
		c.snapshot = &snapshot
	}
	return *c.snapshot
}

// AwaitSync waits until Observe is known. It fails at once if there is no server.
func (c *Client) AwaitSync(ctx context.Context) error {
	return c.await(ctx, c.kindsAnswered)
}

// update runs change under the lock. change reports whether it altered something worth a Wake.
func (c *Client) update(change func() bool) {
	c.mu.Lock()
	altered := change()
	unknown := c.whyUnknown()
	wake := !c.closed && (unknown != c.unknown || altered && unknown == "")
	c.unknown, c.snapshot = unknown, nil
	close(c.progress)
	c.progress = make(chan struct{})
	c.mu.Unlock()
	if wake && c.options.Wake != nil {
		c.options.Wake()
	}
}

func (c *Client) whyUnknown() string {
	if len(c.feeds) == 0 {
		return errNoServer.Error()
	}
	why := ""
	for _, f := range c.feeds {
		switch {
		case f.current:
		case f.problem != "":
			return f.problem
		default:
			why = noAnswerYet
		}
	}
	return why
}

// await waits until Observe is known and shown, which runs under the lock, is true.
func (c *Client) await(ctx context.Context, shown func() bool) error {
	unknown, done := "", false
	err := c.awaitProgress(ctx, func() bool {
		unknown = c.unknown
		done = unknown == "" && shown()
		return done || len(c.feeds) == 0
	})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", cmp.Or(unknown, "the watch does not show the change"), err)
	case !done:
		return errNoServer
	}
	return nil
}

// awaitProgress waits until reached, which runs under the lock, is true, whether or not Observe is known.
func (c *Client) awaitProgress(ctx context.Context, reached func() bool) error {
	for {
		c.mu.Lock()
		done, progress := reached(), c.progress
		c.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
