package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/support"
)

const supportRecords = 1000

// supportCollector fills a bundle from the store, the nodes and Kubernetes.
type supportCollector struct {
	*session
	options  supportOptions
	st       *state.State
	scrubber *redact.Scrubber
	bundle   *support.Bundle
}

// collect fails only if a named node is not the cluster's.
func (c *supportCollector) collect(ctx context.Context) error {
	nodes, err := c.namedNodes()
	if err != nil {
		return err
	}
	defer c.setLive("")
	c.setLive("reading the store")
	history, err := c.store.ClusterHistory(ctx)
	unknown := errors.Join(err, c.learnSecrets(ctx, history))
	if ctx.Err() != nil {
		c.bundle.Miss("everything", context.Cause(ctx)) // Too little is known to scrub by.
		return nil
	}
	logLines := c.options.lines
	if unknown != nil {
		// Slipway keeps secrets out of what it writes itself. Other programs do not.
		logLines = 0
		c.bundle.Miss("logs of nodes and pods", fmt.Errorf("they may hold secrets that cannot be read to search for: %w", unknown))
	}
	c.addStored(ctx, history)
	c.bundle.AddDaemon(ctx, c.options.daemonUnit, c.options.lines)

	// A look at a fleet that does not answer must leave time for the nodes that do.
	looking, cancel := context.WithTimeoutCause(ctx, c.options.timeout/2, errors.New("it took more than half of --timeout"))
	defer cancel()
	status, leader, err := c.clusterStatus(looking)
	c.bundle.Miss("the status, the plan and the certificates", support.Cause(looking, err))
	if len(nodes) == 0 {
		all := allNodes(c.st)
		if nodes = support.Choose(all, status, c.options.maxNodes); len(nodes) < len(all) {
			c.bundle.Miss(count(len(all)-len(nodes), "more node"), fmt.Errorf("--max-nodes is %d; raise it, or name them with --node", c.options.maxNodes))
		}
	}
	if err == nil {
		c.addStatus(status, leader, nodes)
	}

	c.setLive("collecting from Kubernetes and " + count(len(nodes), "node"))
	var work sync.WaitGroup
	work.Go(func() {
		c.bundle.Miss("kubernetes", support.Cause(ctx, c.withAPI(ctx, func(client *kube.Client, _ *state.State) error {
			c.bundle.AddKubernetes(ctx, client.API(), logLines)
			return nil
		})))
	})
	dialer, clusterID, err := c.nodeAccess(ctx, c.st)
	if c.bundle.Miss("nodes", support.Cause(ctx, err)); err == nil {
		c.bundle.AddNodes(ctx, support.Visit{Dialer: dialer, ClusterID: clusterID, Lines: logLines}, nodes)
	}
	work.Wait()
	return nil
}

func (c *supportCollector) namedNodes() (nodes []slipway.Node, err error) {
	named := map[string]bool{}
	for _, name := range c.options.nodes {
		node, err := pickNode(c.st, name)
		if err != nil {
			return nil, fmt.Errorf("--node: %w", err)
		}
		if !named[node.Address] {
			nodes, named[node.Address] = append(nodes, node), true
		}
	}
	return nodes, nil
}

// storeFacts is store.json.
type storeFacts struct {
	Embedded   bool                `json:"embedded"`
	Generation int64               `json:"generation"`
	Paused     bool                `json:"paused"`
	Versions   []storedVersions    `json:"versions"`
	Limits     slipway.Constraints `json:"constraints"`
}

type storedVersions struct {
	Generation int64            `json:"generation"`
	RecordedAt time.Time        `json:"recorded_at"`
	Programs   release.Versions `json:"programs"`
}

// storedQueues is queues.json.
type storedQueues struct {
	Reboot slipway.QueueStatus[slipway.RebootEntry] `json:"reboot"`
	Repair slipway.QueueStatus[slipway.RepairEntry] `json:"repair"`
}

func queueAsStored[E slipway.RebootEntry | slipway.RepairEntry](queue state.Queue[E]) slipway.QueueStatus[E] {
	status := slipway.QueueStatus[E]{Enabled: !queue.Disabled}
	for _, stored := range queue.Entries() {
		status.Entries = append(status.Entries, stored.Entry)
	}
	return status
}

func (c *supportCollector) addStored(ctx context.Context, history []store.Revision) {
	c.bundle.AddCluster(c.st.Cluster)
	facts := storeFacts{Embedded: c.config.Embedded(), Generation: c.st.Generation, Paused: c.st.Paused, Limits: c.st.Constraints}
	for _, generation := range slices.Sorted(maps.Keys(c.st.Settings)) {
		settings := c.st.Settings[generation]
		facts.Versions = append(facts.Versions, storedVersions{generation, settings.RecordedAt, settings.Versions})
	}
	support.AddJSON(c.bundle, "store.json", facts)
	support.AddJSON(c.bundle, "queues.json", storedQueues{queueAsStored(c.st.Reboots), queueAsStored(c.st.Repairs)})
	generations, err := renderGenerations(history)
	if c.bundle.Miss("generations.txt", err); err == nil {
		c.bundle.AddText("generations.txt", generations.String())
	}
	records, err := c.store.Records(ctx, supportRecords)
	if c.bundle.Miss("history.json", support.Cause(ctx, err)); err == nil {
		support.AddJSON(c.bundle, "history.json", records)
	}
}

// addStatus keeps arguments and configurations, which are most of a fleet's status, only for the chosen nodes.
func (c *supportCollector) addStatus(status slipway.ClusterStatus, leader string, chosen []slipway.Node) {
	now := time.Now()
	var plan page
	plan.plan(&status)
	c.bundle.AddText("status.txt", renderStatus(&status, leader, now).String())
	c.bundle.AddText("plan.txt", plan.String())
	c.bundle.AddText("certificates.txt", listCertificates(c.st.Trust, status.Nodes).render(now).String())
	isChosen := map[string]bool{}
	for _, n := range chosen {
		isChosen[n.Address] = true
	}
	for _, n := range status.Nodes {
		for i := range n.Services {
			if s := &n.Services[i]; !isChosen[n.Address] {
				s.BuiltInArgs, s.ExtraArgs, s.Config, s.Certificates = nil, nil, nil, nil
			}
		}
	}
	support.AddJSON(c.bundle, "status.json", status)
}
