package dashboard

import (
	"slices"

	"github.com/slipway-k8s/slipway"
)

// tone says how to feel about something. The page gives each a colour and a shape.
type tone string

const (
	toneBad     tone = "bad"
	toneWarn    tone = "warn"
	toneUnknown tone = "unknown"
	toneBusy    tone = "busy"
	toneIdle    tone = "idle"
	toneOK      tone = "ok"
)

var tonesByUrgency = []tone{toneBad, toneWarn, toneUnknown, toneBusy, toneIdle, toneOK}

func byUrgency(a, b tone) int {
	return slices.Index(tonesByUrgency, a) - slices.Index(tonesByUrgency, b)
}

// badge is a state in a word or two.
type badge struct {
	Tone  tone   `json:"tone"`
	Label string `json:"label"`
}

// view is all that the page shows, but for the detail of a node. Only the nodes grow with the cluster.
// It is no API: the page that reads it comes from the same program.
type view struct {
	// Empty means that no cluster is stored.
	Empty      bool   `json:"empty,omitempty"`
	Cluster    string `json:"cluster"`
	Generation int64  `json:"generation"`
	Leader     string `json:"leader"`
	// Observed means that there is a status, and Stale that it is too old to go by.
	Observed bool `json:"observed"`
	Stale    bool `json:"stale,omitempty"`

	Verdict      verdict      `json:"verdict"`
	Conditions   []condition  `json:"conditions,omitempty"`
	Tiles        []tile       `json:"tiles,omitempty"`
	Grid         grid         `json:"grid"`
	Plan         planView     `json:"plan"`
	Rollouts     rollouts     `json:"rollouts"`
	Etcd         etcdView     `json:"etcd"`
	Reboots      queueView    `json:"reboots"`
	Repairs      queueView    `json:"repairs"`
	Certificates certificates `json:"certificates"`
	History      []record     `json:"history,omitempty"`
}

// facts are the inputs, indexed. They never change.
type facts struct {
	inputs
	// status has only the file's nodes unless observed is true.
	status   *slipway.ClusterStatus
	observed bool
	nodes    map[string]*slipway.NodeStatus
	// work holds the differences by the address of their node.
	work map[string][]*slipway.Difference
}

func gather(in inputs) *facts {
	f := &facts{inputs: in, status: &slipway.ClusterStatus{}, work: map[string][]*slipway.Difference{}}
	// The status of a cluster file that is not valid has a plan which says so, and nothing else.
	if in.report != nil && in.state.Cluster != nil {
		f.status, f.observed = new(in.report.Status), len(in.report.Status.Conditions) > 0
	}
	if !f.observed && in.state.Cluster != nil {
		f.status.Nodes = nil
		for _, n := range in.state.Cluster.Nodes {
			f.status.Nodes = append(f.status.Nodes, slipway.NodeStatus{Address: n.Address, Name: n.Name(), ControlPlane: n.ControlPlane})
		}
	}
	f.nodes = make(map[string]*slipway.NodeStatus, len(f.status.Nodes))
	for i := range f.status.Nodes {
		f.nodes[f.status.Nodes[i].Address] = &f.status.Nodes[i]
	}
	for i := range f.status.Plan {
		if d := &f.status.Plan[i]; d.Node != "" {
			f.work[d.Node] = append(f.work[d.Node], d)
		}
	}
	return f
}

func (f *facts) view() view {
	v := view{Leader: f.leader, Empty: f.state.Cluster == nil}
	if v.Empty {
		v.Verdict.badge = badge{toneIdle, "No cluster yet"}
		return v
	}
	v.Cluster, v.Generation, v.Observed, v.Stale = f.state.Cluster.Name, f.state.Generation, f.observed, f.stale
	v.Conditions, v.Grid, v.Plan, v.Rollouts, v.Etcd = f.conditions(), f.grid(), f.plan(), f.rollouts(), f.etcd()
	v.Reboots, v.Repairs, v.Certificates, v.History = f.reboots(), f.repairs(), f.certificates(), f.history()
	v.Verdict, v.Tiles = f.verdict(&v), f.tiles(&v)
	return v
}

// nameOf is the address itself for a machine that is no node.
func (f *facts) nameOf(address string) string {
	if n := f.nodes[address]; n != nil {
		return n.Name
	}
	return address
}

func (f *facts) condition(kind slipway.ConditionType) slipway.Condition {
	for _, c := range f.status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return slipway.Condition{}
}
