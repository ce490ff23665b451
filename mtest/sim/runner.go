package sim

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

const (
	hostCount = 8
	// bootTime is enough for a host that gets its power back to start its services.
	bootTime = 10 * time.Second
	// A pass costs far more than all else, so while nothing goes wrong each one covers more.
	calmPassGap  = 3 * time.Second
	chaosPassGap = time.Second
)

// Result is what came of one seed.
type Result struct {
	// Failure names the promise that broke, and how. It is empty if all held.
	Failure string
	Trace   []Event
	// Seen counts each fault, operation and ending, by name.
	Seen   map[string]int
	Passes int
}

// Event is one line of a trace.
type Event struct {
	At   time.Duration
	Text string
}

func (e Event) String() string { return fmt.Sprintf("%8.3f %s", e.At.Seconds(), e.Text) }

// Theme names the kind of trouble that a seed is about.
func Theme(seed uint64) string { return themeOf(seed).name }

func themeOf(seed uint64) theme {
	if seed%5 == 0 {
		return queueTheme
	}
	return themes[seed%uint64(len(themes))]
}

// Run plays one seed: it builds a cluster, lets things go wrong, ends the faults, and requires a recovery.
func Run(seed uint64) (result Result) {
	w := newWorld(seed)
	defer func() {
		switch p := recover().(type) {
		case nil:
		case broken:
			w.result.Failure = fmt.Sprintf("%s: %s", p.promise, p.how)
			w.logPlan()
		default:
			w.result.Failure = fmt.Sprintf("panic: %v\n%s", p, debug.Stack())
		}
		for len(w.runs) > 0 {
			w.runs[0].abandon()
		}
		result = w.result
	}()
	w.elect()
	if !w.chaos.fromScratch {
		if !w.runUntil(patience, w.converged) {
			w.breaks(converges, "the cluster is not built, though nothing went wrong")
		}
		w.chaos.built = true
	}
	w.goWrong()
	w.heal()
	return w.result
}

func newWorld(seed uint64) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), now: epoch, nextTick: epoch, passGap: calmPassGap}
	w.chaos.theme = themeOf(seed)
	w.store.shared, w.ledger.commands, w.ledger.cancelled = map[string][]byte{}, map[string]int{}, map[int64]bool{}
	w.maxUpdates, w.etcd.lenient = pick(w, 1, 2, 10), w.chance(30)
	w.result.Seen, w.ledger.reached = map[string]int{}, map[*host]int64{}
	w.kube.objects, w.store.certificates = map[string]state.Object{}, map[string]service.CertificateStatus{}
	for i := 1; i <= hostCount; i++ {
		w.hosts = append(w.hosts, &host{w: w, address: fmt.Sprintf("10.0.0.%d", i), name: fmt.Sprintf("n%d", i), bootedAt: epoch, bringsRuntime: w.chance(20)})
	}

	c := &slipway.Cluster{Name: "sim", KubernetesVersion: "1.35.4", ServiceSubnet: "10.96.0.0/16", PodNetwork: &slipway.PodNetwork{Subnet: "10.244.0.0/16"}}
	c.Options.Etcd.VolumeName, c.Options.Kubelet.CRIEndpoint, c.Options.Kubelet.InPlaceUpdate = volume, slipway.DefaultCRIEndpoint, w.chance(80)
	controlPlanes, workers := pick(w, w.chaos.controlPlanes...), pick(w, w.chaos.workers...)
	for i, h := range w.hosts[:controlPlanes+workers] {
		c.Nodes = append(c.Nodes, h.entry(i < controlPlanes))
	}
	if w.chaos.name == queueTheme.name {
		w.configureQueues(c)
	}
	w.store.state = &state.State{Cluster: c, Generation: 1}
	w.logf("theme %s: %d control planes, %d workers, %d updates at once, in_place_update %t, lenient etcd %t",
		w.chaos.name, controlPlanes, workers, w.maxUpdates, c.Options.Kubelet.InPlaceUpdate, w.etcd.lenient)
	return w
}

// goWrong plays a few rounds, each of which gives the controller work and then gets in its way.
func (w *world) goWrong() {
	w.chaos.active, w.passGap = true, chaosPassGap
	for range 1 + w.rng.IntN(3) {
		w.chaos.ambushRate, w.chaos.ambushed = pick(w, 0, 10, 20, 30), map[string]bool{}
		if len(w.chaos.setups) > 0 && w.chance(50) {
			w.inject(w.chaos.setups, w.anyAim)
		}
		w.inject(w.chaos.openers, w.anyAim)
		for range w.rng.IntN(4) {
			w.runFor(w.between(0, pick(w, 10*time.Millisecond, 3*time.Second, 15*time.Second)))
			w.inject(w.chaos.troubles, w.anyAim)
		}
		w.runUntil(w.between(5*time.Second, time.Minute), func() bool { return w.converged() && w.queueWork() == "" })
	}
	w.chaos.active, w.passGap = false, calmPassGap
}

// heal ends the faults, does what the status would tell a person to do, and checks the outcome.
func (w *world) heal() {
	w.logf("faults stop")
	for len(w.timers) > 0 {
		w.fire(w.timers[0])
	}
	w.leader.staleUntil = w.now
	w.wake()
	w.correct(manageAll)
	w.runFor(bootTime)
	w.runUntil(patience, func() bool { return !slices.ContainsFunc(w.runs, func(r *run) bool { return r.c != w.leader }) })
	if w.etcd.doomed() && w.ledger.lostData {
		if w.checkLostQuorum(); w.etcd.doomed() {
			w.result.Seen["ending lost quorum"]++
			return
		}
	}
	w.checkRollback()
	w.correct(w.dropBadFlags)
	w.switchOffDisowned()

	// A fault may have been taken for the failure of a good change, which halts the rollout as it should.
	isHalted := func() bool {
		return slices.ContainsFunc(service.All, func(name service.Name) bool { return halted(w.store.state, name) })
	}
	for range 2 {
		if w.runUntil(patience, func() bool { return w.converged() || isHalted() && w.idle() }) && isHalted() {
			w.logf("retry %s", retry.strike(w, aim{}))
		}
	}
	w.checkConvergence()
	if w.chance(50) {
		w.checkColdStart()
		w.result.Seen["ending cold start"]++
	} else {
		w.checkDeadNode()
		w.result.Seen["ending dead node"]++
	}
}

// switchOffDisowned ends the kubelets that Slipway could not wipe, whose Nodes it reports and leaves to a person.
func (w *world) switchOffDisowned() {
	for _, h := range w.hosts {
		if _, enrolled := w.store.state.Roster[h.address]; h.disowned && h.claimed && !enrolled && !slices.Contains(w.members(), h) {
			w.logf("%s, which has left unwiped, is switched off", h.name)
			h.powerOff()
		}
	}
	w.upset()
}

func (w *world) correct(edit func(*slipway.Cluster) string) {
	if what := w.apply(edit); what != "" {
		w.logf("the file is corrected: %s", what)
	}
}

// logPlan ends the trace of a failure with the last status.
func (w *world) logPlan() {
	if w.leader == nil {
		return
	}
	for _, d := range w.leader.status.Plan {
		w.logf("status: %s (%s): %s; waits for %q; error %q", d.Summary, d.State, d.Reason, d.WaitsFor, d.Error)
	}
}
