package op_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
)

// fleet drives a large cluster, without the driver's checks, which are quadratic.
type fleet struct {
	*world
	tb        testing.TB
	size      int
	memo      plan.Memo
	scheduler plan.Scheduler
}

func newFleet(tb testing.TB, size int) *fleet {
	f := &fleet{world: newWorld(), tb: tb, size: size}
	f.set(110)
	return f
}

func (f *fleet) set(maxPods int) {
	var file strings.Builder
	fmt.Fprintf(&file, "name: fleet\nservice_subnet: 10.96.0.0/16\npod_network: {subnet: 10.128.0.0/9}\n"+
		"options: {kubelet: {in_place_update: true, config: {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, maxPods: %d}}}\nnodes:\n", maxPods)
	for i := range f.size {
		fmt.Fprintf(&file, "- {address: 10.0.%d.%d, hostname: node-%d, user: ops, control_plane: %t, labels: {example.com/rack: r%d, example.com/role: compute}, annotations: {example.com/serial: s%[3]d}}\n",
			i/200, 1+i%200, i, i < 3, i/40)
	}
	cluster, _, err := clusterfile.Parse("cluster.yml", []byte(file.String()))
	testkit.Must(f.tb, err)
	f.store(cluster)
}

func (f *fleet) decide(seen observed.Cluster, memo *plan.Memo) (*plan.View, *plan.Plan) {
	v, err := plan.NewView(plan.Input{State: f.state, Seen: seen, Now: f.now, MaxConcurrentUpdates: 100, Memo: memo})
	testkit.Must(f.tb, err)
	return v, op.Decide(v)
}

// round runs all that one plan admits, with its backlog, and reports whether that was anything.
func (f *fleet) round() bool {
	_, p := f.decide(f.observe(), &f.memo)
	started := f.scheduler.Admit(p, f.now)
	for i := 0; i < len(started); i++ {
		for _, step := range started[i].Steps {
			testkit.Must(f.tb, step.Run(f.tb.Context(), f.ports()))
		}
		started = append(started, f.scheduler.Release(started[i].ID, f.now)...)
	}
	for _, o := range started {
		f.scheduler.Finish(o.ID, nil, f.now)
	}
	f.now = f.now.Add(time.Minute)
	return len(started) > 0
}

func (f *fleet) converge() (rounds int) {
	for f.round() {
		rounds++
	}
	if _, p := f.decide(f.observe(), &f.memo); len(p.Operations) > 0 {
		f.tb.Fatalf("%d differences are left, the first: %+v", len(p.Operations), p.Operations[0])
	}
	return rounds
}

// pass is all that the controller does between its look and its report.
func (f *fleet) pass(seen observed.Cluster, memo *plan.Memo) slipway.ClusterStatus {
	v, p := f.decide(seen, memo)
	var scheduler plan.Scheduler
	scheduler.Admit(p, f.now)
	return op.Status(v, p, scheduler.Describe(p), nil)
}

func TestBootstrapTakesNoMorePassesForMoreNodes(t *testing.T) {
	if few, many := newFleet(t, 10).converge(), newFleet(t, 300).converge(); many > few {
		t.Errorf("10 nodes took %d passes, and 300 took %d", few, many)
	}
}

func TestOnlyWorkOnWorkersIsThrottled(t *testing.T) {
	f := newFleet(t, 10)
	throttled := map[bool]int{}
	for moving := true; moving; moving = f.round() {
		v, p := f.decide(f.observe(), nil)
		for _, o := range p.Operations {
			if !o.Ready() {
				continue
			}
			n := v.Node(o.Address)
			onWorker := n != nil && !n.ControlPlane
			if throttled[onWorker]++; slices.Contains(o.Claims, plan.Crowd) != onWorker {
				t.Errorf("%s has the claims %v", o.Summary, o.Claims)
			}
		}
	}
	if throttled[true] == 0 || throttled[false] == 0 {
		t.Errorf("the bootstrap had %d operations on workers and %d others", throttled[true], throttled[false])
	}
}

func BenchmarkPass(b *testing.B) {
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := newFleet(b, size)
			measure := func(name string, memo *plan.Memo) {
				seen := f.observe()
				b.Run(name, func(b *testing.B) {
					b.ReportAllocs()
					differences := len(f.pass(seen, memo).Plan)
					for b.Loop() {
						f.pass(seen, memo)
					}
					b.ReportMetric(float64(differences), "differences")
				})
			}
			for range 3 {
				f.round()
			}
			measure("empty", &f.memo)
			f.converge()
			measure("converged", &f.memo)
			measure("first", nil)
			f.set(200)
			for range 10 {
				f.round()
			}
			measure("rollout", &f.memo)
		})
	}
}
