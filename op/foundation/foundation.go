// Package foundation decides what must be in place before any service: the cluster's keys, the
// record of its settings, and each node's entry in the roster and its claim.
package foundation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// Decide adds the operations that all others depend on.
func Decide(v *plan.View, p *plan.Plan) {
	if !v.State.Trust.Exists() {
		p.Add(plan.Operation{
			ID: "trust", Name: "pki-create", Summary: "create the certificate authorities and keys", Reason: "the cluster has none", Phase: slipway.PhaseRivers,
			WaitsFor: v.Seen.AuthorityOutage,
			Steps:    []plan.Step{{Name: "create-keys", Run: func(ctx context.Context, w plan.World) error { return w.Authority.Create(ctx) }}},
		})
	}
	if !v.Recorded() {
		p.Add(plan.Operation{
			ID: "generation", Name: "generation-record", Summary: fmt.Sprintf("record generation %d", v.Wanted.Generation),
			Reason: "the settings are new, with Kubernetes " + v.Wanted.Versions.Kubernetes, Phase: slipway.PhaseRivers,
			Claims: []plan.Claim{plan.Generations}, Steps: []plan.Step{plan.Record("record-settings", state.PutSettings(v.Wanted))},
		})
	}
	pruneGenerations(v, p)
	doubt := doubtfulFile(v)
	keepRoster(v, p, doubt)
	for _, n := range v.Nodes {
		switch {
		case n.Leaving && !neededFounder(v, n) || v.Management(n, "") == slipway.Unmanaged:
		case n.Report() == nil:
			p.Add(connect(n))
		case !n.Claimed() && v.Manages(n, ""):
			p.Add(claim(v, n, doubt))
		}
	}
}

// neededFounder reports whether a machine that answers is one of etcd's first members, which must all be
// set up before any can leave.
func neededFounder(v *plan.View, n *plan.Node) bool {
	b := v.State.Bootstrap
	return b != nil && !b.Done && n.Report() != nil && slices.Contains(b.Members, n.Address)
}

// doubtfulFile names what keeps a new cluster from touching any host, or is empty. A file with a wrong
// control plane, or a store that is not the one behind these hosts, should leave no trace.
func doubtfulFile(v *plan.View) string {
	if v.State.Bootstrap != nil {
		return ""
	}
	for _, n := range v.Nodes {
		if !n.Leaving && v.Manages(n, "") && (n.Seen.Foreign || n.ControlPlane && n.Report() == nil) {
			return "a connection to " + n.Name()
		}
	}
	return ""
}

func connect(n *plan.Node) plan.Operation {
	o := plan.Operation{
		ID: "connect/" + n.Address, Name: "node-connect", Summary: "connect to " + n.Name(), Address: n.Address,
		Reason: "nothing is known of it, and nothing is done to it",
	}
	if n.Name() != n.Address {
		o.Summary += " (" + n.Address + ")"
	}
	if n.Seen.Connecting {
		o.WaitsFor, o.Settling = "SSH", true
	} else {
		o.Problem = cmp.Or(n.Seen.Unknown, "it was not observed")
	}
	return o
}

func claim(v *plan.View, n *plan.Node, doubt string) plan.Operation {
	address, socket := n.Address, v.Cluster.Options.Kubelet.CRISocket()
	o := plan.Operation{
		ID: "claim/" + address, Name: "node-claim", Summary: "take " + n.Name() + " into the cluster", Reason: "it belongs to no cluster",
		Address: address, Phase: slipway.PhaseRivers, WaitsFor: doubt, Claims: []plan.Claim{plan.NodeClaim(address)},
		Steps: []plan.Step{{Name: "claim", Run: func(ctx context.Context, w plan.World) error { return w.Nodes.Node(address).Claim(ctx, socket) }}},
	}
	// The roster comes first, so that no host is ever changed and then forgotten.
	if !n.Enrolled {
		o.WaitsFor = cmp.Or(doubt, "its entry in the roster")
	}
	return o
}
