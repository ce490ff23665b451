// Package smoke checks that a running cluster can do what workloads need, with the image that every node holds.
//
// A run creates objects only in a namespace of its own, and deletes that however the run ends. It deletes
// another run's only once that run's time is up. Its requests and probes grow linearly with the nodes.
// A check counts as passed only if it was seen to pass.
package smoke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"

	"github.com/slipway-k8s/slipway"
)

const (
	// width is the most nodes that are worked on at once.
	width     = 100
	pollPause = 250 * time.Millisecond
	// requestLimit is for a request that the API server answers by itself.
	requestLimit = 20 * time.Second
)

// Client is the way to the cluster's API.
type Client interface {
	API() kubernetes.Interface
	Exec(ctx context.Context, namespace, pod, container string, command []string) (stdout []byte, err error)
}

// Options say what to test.
type Options struct {
	Cluster *slipway.Cluster
	// Image holds cke-node as its entry point.
	Image string
	// Nodes are tested even if cordoned. Without any, the cluster's nodes that match Selector are.
	Nodes []slipway.Node
	// Selector may be nil.
	Selector labels.Selector
	// Timeout bounds all but the cleanup. Zero means two minutes, and one more for every 500 nodes.
	Timeout time.Duration
	// Progress is told what the run is doing.
	Progress func(format string, args ...any)
}

// run is the state of one test.
type run struct {
	Options
	client Client
	api    kubernetes.Interface
	report *Report
	nodes  []*node
	// patience is how long a check may keep failing before it has failed.
	patience time.Duration
	// eventLooks counts the pods whose events were asked for.
	eventLooks atomic.Int64
}

// node is a node under test. One goroutine at a time works on it.
type node struct {
	Results
	name, pod string
	// maxPods is how many pods the node can hold.
	maxPods int
	// addresses are the pod's, one for each family of the cluster.
	addresses []netip.Addr
}

// Run tests a cluster. It fails only if the test could not begin. What goes wrong later, even the end of ctx, is in the report.
func Run(ctx context.Context, client Client, o Options) (*Report, error) {
	began := time.Now()
	r := &run{Options: o, client: client, api: client.API(), report: &Report{
		Namespace: namespacePrefix + rand.String(8), Cluster: newResults(Scheduler, Cleanup),
	}}
	if err := r.chooseNodes(ctx); err != nil {
		return nil, err
	}
	r.Timeout = cmp.Or(r.Timeout, 2*time.Minute+time.Duration(len(r.nodes)/500)*time.Minute)
	rounds := time.Duration(1 + len(r.nodes)/width)
	r.patience = min(max(r.Timeout/8/rounds, 10*time.Second), time.Minute)

	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	err := r.test(limited)
	switch {
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	case err != nil && limited.Err() != nil:
		err = fmt.Errorf("the time was up after %s; raise --timeout", r.Timeout)
	}
	r.cleanUp(context.WithoutCancel(ctx))

	if err != nil {
		r.report.Error = err.Error()
	}
	const cutShort = "the test was cut short"
	r.report.Cluster.skipRest(cutShort)
	for _, n := range r.nodes {
		n.skipRest(cutShort)
	}
	r.report.Passed = err == nil && r.report.Count(Failed) == 0
	r.report.Seconds = time.Since(began).Round(100 * time.Millisecond).Seconds()
	return r.report, nil
}

func (r *run) test(ctx context.Context) error {
	for _, stage := range []func(context.Context) error{r.createNamespace, r.startPods, r.checkLogs, r.checkNetwork, r.checkService} {
		if err := cmp.Or(stage(ctx), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// passing lists the nodes that have passed a check.
func (r *run) passing(check Check) (nodes []*node) {
	for _, n := range r.nodes {
		if n.passed(check) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// each works on nodes side by side, and starts on no more once ctx has ended.
func each(ctx context.Context, nodes []*node, work func(i int, n *node)) {
	var group errgroup.Group
	group.SetLimit(width)
	for i, n := range nodes {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			work(i, n)
			return nil
		})
	}
	_ = group.Wait() // None fails.
}

// spread picks at most so many nodes, evenly, since neighbours in the file tend to share a rack.
func spread(nodes []*node, most int) []*node {
	picked := make([]*node, min(most, len(nodes)))
	for i := range picked {
		picked[i] = nodes[i*len(nodes)/len(picked)]
	}
	return picked
}
