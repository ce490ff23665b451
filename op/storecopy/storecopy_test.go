package storecopy

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/op/plan"
)

// situation starts as one control plane whose copy is current, and a second old.
type situation struct {
	plan.View
	plan.Plan
	node *plan.Node
	kept *storefile.Label
}

func newSituation() *situation {
	now, mark := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), storefile.Mark{Written: 9, Keys: 5, Vital: 3}
	s := &situation{kept: &storefile.Label{ClusterID: "ours", Epoch: 1, Revision: 12, Time: now.Add(-time.Second), Mark: mark}}
	s.node = &plan.Node{
		Node: slipway.Node{Address: "cp1", ControlPlane: true}, Enrolled: true, Member: state.Member{ControlPlane: true},
		Seen: observed.Node{Report: &agentapi.Report{Claimed: true, StoreCopy: s.kept}},
	}
	s.Now, s.Cluster, s.Nodes, s.Seen.Store = now, &slipway.Cluster{}, []*plan.Node{s.node}, &observed.Store{Epoch: 1, Mark: mark}
	s.State = &state.State{Trust: state.Trust{CAs: map[service.CA]state.CA{service.CAServer: {}}}}
	return s
}

func (s *situation) write() { s.Seen.Store.Mark.Written++ }

func (s *situation) work(queue string) {
	s.Add(plan.Operation{ID: "other", Queue: queue, Steps: []plan.Step{{}}})
}

func TestDecide(t *testing.T) {
	const changed = "store-copy: the store has changed; now"
	for name, c := range map[string]struct {
		arrange func(*situation)
		want    string
	}{
		"current":                {func(*situation) {}, ""},
		"none":                   {func(s *situation) { s.node.Report().StoreCopy = nil; s.work("") }, "store-copy: it has none; now"},
		"damaged":                {func(s *situation) { *s.kept = storefile.Label{} }, "store-copy: its copy is damaged; now"},
		"a write":                {func(s *situation) { s.write() }, changed},
		"a deletion":             {func(s *situation) { s.Seen.Store.Mark.Keys-- }, changed},
		"a new epoch":            {func(s *situation) { s.Seen.Store.Epoch++ }, changed},
		"busy":                   {func(s *situation) { s.write(); s.work("") }, "store-copy: the store has changed; a pause in the other work"},
		"busy for long":          {func(s *situation) { s.write(); s.work(""); s.Now = s.Now.Add(pace) }, changed},
		"busy, clock set back":   {func(s *situation) { s.write(); s.work(""); s.Now = s.Now.Add(-time.Hour) }, changed},
		"busy, with a new key":   {func(s *situation) { s.Seen.Store.Mark.Vital++; s.work("") }, changed},
		"busy with a queue only": {func(s *situation) { s.write(); s.work("reboot") }, changed},
		"no leader":              {func(s *situation) { s.write(); s.Seen.Store.Leaderless = true }, "store-copy: the store has changed; a controller, such as that of `ckecli wait`"},
		"off":                    {func(s *situation) { s.write(); s.node.Seen.Report = nil }, ""},
		"unmanaged":              {func(s *situation) { s.write(); s.node.ManagementState = slipway.Unmanaged }, ""},
		"paused":                 {func(s *situation) { s.write(); s.State.Paused = true }, ""},
		"no key file":            {func(s *situation) { s.node.Report().StoreCopy, s.Seen.Store = nil, nil }, ""},
		"demoted":                {func(s *situation) { s.node.ControlPlane = false }, "store-copy-delete: it is no longer a control plane; now"},
		"a worker":               {func(s *situation) { s.node.ControlPlane, s.node.Report().StoreCopy = false, nil }, ""},
	} {
		s := newSituation()
		c.arrange(s)
		others := len(s.Operations)
		Decide(&s.View, &s.Plan)
		var got []string
		for _, o := range s.Operations[others:] {
			got = append(got, o.Name+": "+o.Reason+"; "+cmp.Or(o.WaitsFor, "now"))
		}
		if got := strings.Join(got, "\n"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
