package observed

import (
	"cmp"
	"time"

	"github.com/slipway-k8s/slipway"
)

// Verdict is the latest result of a command that says whether a machine has booted, or is healthy.
type Verdict struct {
	// Began is when that run of the command began.
	Began  time.Time
	Passed bool
	// Output is what it printed, and how it failed if it did.
	Output string
}

// Outages remembers since when things have been wrong. A new leader starts with the zero value, which only makes it wait longer.
type Outages struct {
	// Members holds, by ID, when each etcd member was first seen out of sync while the others had a quorum.
	Members map[uint64]time.Time
	// Nodes holds, by address, when each node was first seen unreachable or not Ready.
	Nodes map[string]time.Time
	// Recovered holds, by address, when each node's last outage ended.
	Recovered map[string]time.Time
}

// Next returns the outages that one more look shows, among the given nodes.
func (o Outages) Next(seen Cluster, nodes []slipway.Node, now time.Time) Outages {
	next := Outages{Members: map[uint64]time.Time{}, Nodes: map[string]time.Time{}, Recovered: map[string]time.Time{}}
	for _, m := range seen.Etcd.Members {
		if seen.Etcd.Healthy && !m.InSync {
			next.Members[m.ID] = cmp.Or(o.Members[m.ID], now)
		}
	}
	for _, n := range nodes {
		machine := seen.Nodes[n.Address]
		object, registered := seen.Kube.Nodes[n.Name()]
		if !machine.Foreign && (machine.Unreachable() || registered && !object.Ready) {
			next.Nodes[n.Address] = cmp.Or(o.Nodes[n.Address], now)
		} else if _, wasDown := o.Nodes[n.Address]; wasDown {
			next.Recovered[n.Address] = now
		} else if at, recovered := o.Recovered[n.Address]; recovered {
			next.Recovered[n.Address] = at
		}
	}
	return next
}
