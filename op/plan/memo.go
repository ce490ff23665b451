package plan

import (
	"encoding/json"
	"maps"
	"reflect"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Memo carries from one decision to the next what is costly to work out for each node. It never changes
// a plan. The zero value is ready; it serves one decision at a time.
type Memo struct {
	cluster     *slipway.Cluster
	nodes       map[string]*notes
	pins        map[release.Program]string
	pinsEdition int
}

// PinsEdition rises whenever a View has other pins than the one before.
func (m *Memo) PinsEdition() int { return m.pinsEdition }

// notes are what subjects remember of one node, and the facts that all of them rest on.
type notes struct {
	report *agentapi.Report
	// leaver stands in for the file's entry of a node that has none.
	leaver state.Member
	kept   []note
}

type note struct {
	name  string
	value any
}

// attach gives each known node its notes, or blank ones where they no longer hold.
func (m *Memo) attach(v *View) {
	if m.cluster != v.Cluster {
		m.cluster, m.nodes = v.Cluster, make(map[string]*notes, len(v.Nodes))
	}
	if !maps.Equal(m.pins, v.State.Pins) {
		m.pins, m.pinsEdition = maps.Clone(v.State.Pins), m.pinsEdition+1
	}
	for _, n := range v.Nodes {
		if n.Report() == nil {
			continue
		}
		var leaver state.Member
		if n.Leaving {
			leaver = n.Member
		}
		old := m.nodes[n.Address]
		if n.notes = old; old == nil || old.leaver != leaver || old.report != n.Report() && !reflect.DeepEqual(&old.report.Host, &n.Report().Host) {
			n.notes = &notes{leaver: leaver}
			m.nodes[n.Address] = n.notes
		}
		n.notes.report = n.Report()
	}
}

// Note returns what a subject keeps of a node under a name. It is blank again once the cluster file or the facts
// of the node's host have changed, and always without a Memo. Whatever else it rests on, the subject must check.
func Note[T any](n *Node, name string) *T {
	if n.notes == nil {
		return new(T)
	}
	for _, kept := range n.notes.kept {
		if value, ok := kept.value.(*T); ok && kept.name == name {
			return value
		}
	}
	value := new(T)
	n.notes.kept = append(n.notes.kept, note{name, value})
	return value
}

// Stamp changes whenever the trust does, or the Settings of a generation on any node.
func (v *View) Stamp(g service.Generation) string {
	stamp, known := v.stamps[g]
	if !known {
		settings := []state.Settings{v.generation(g.Number), v.State.Settings[g.Kept]}
		// Until a generation is recorded, its time is that of the pass.
		settings[0].RecordedAt = time.Time{}
		encoded, _ := json.Marshal(struct { // Both are stored as JSON.
			Trust    state.Trust
			Settings []state.Settings
		}{v.State.Trust, settings})
		if stamp = service.Digest(encoded); v.stamps == nil {
			v.stamps = map[service.Generation]string{}
		}
		v.stamps[g] = stamp
	}
	return stamp
}
