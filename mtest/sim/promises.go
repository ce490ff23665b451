package sim

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/plan"
)

// promise is one of the design's eight, or the rule that the user's word counts.
type promise string

const (
	createdOnce   promise = "promise 1 (etcd is created once, and its data is kept)"
	keepsServing  promise = "promise 2 (no chosen outage)"
	stopsAtFirst  promise = "promise 3 (a bad change stops at the first node)"
	fenced        promise = "promise 4 (a deposed leader changes nothing)"
	converges     promise = "promise 5 (it converges, and then rests)"
	notHeldUp     promise = "promise 6 (a dead node holds up only what depends on it)"
	needsNoLeader promise = "promise 7 (it survives without a controller)"
	sparesForeign promise = "promise 8 (a foreign host is sent nothing)"
	keepsQueues   promise = "the queues' promise (each entry is carried out once, in its turn, after a drain)"
	obeys         promise = "the user's word (the file, management_state and pause)"
)

// broken ends a run.
type broken struct {
	promise promise
	how     string
}

func (w *world) breaks(p promise, format string, args ...any) {
	panic(broken{p, fmt.Sprintf(format, args...)})
}

// verb is a kind of change that an operation makes.
type verb string

const (
	record        verb = "record"
	claim         verb = "claim"
	push          verb = "push"
	makeKeys      verb = "make keys"
	ensure        verb = "ensure"
	restart       verb = "restart"
	stop          verb = "stop"
	reboot        verb = "reboot"
	confirm       verb = "confirm"
	uninstall     verb = "uninstall"
	setDataAside  verb = "set data aside"
	deleteData    verb = "delete data"
	reset         verb = "reset"
	enableAuth    verb = "enable auth"
	addMember     verb = "add member"
	promoteMember verb = "promote member"
	removeMember  verb = "remove member"
	moveLeader    verb = "move leader"
	compact       verb = "compact"
	defragment    verb = "defragment"
	disarm        verb = "disarm"
	applyObject   verb = "apply object"
	markNode      verb = "mark Node"
	drain         verb = "drain"
	uncordon      verb = "uncordon"
	deleteNode    verb = "delete Node"
)

// action is one change, with what it acts on.
type action struct {
	verb    verb
	host    *host
	service service.Name
	node    string
	// byAgent means that the host's agent does it.
	byAgent bool
}

func (a action) String() string {
	text := string(a.verb)
	if what := string(a.service) + a.node; what != "" {
		text += " " + what
	}
	if a.host != nil {
		text += " on " + a.host.name
	}
	return text
}

// ledger is what the checks remember.
type ledger struct {
	writes int
	// upsets counts the changes that the leader did not make and cannot foresee.
	upsets int
	// lostData means that a fault has destroyed some member's data.
	lostData bool
	// reached holds the latest leader that has been at each host.
	reached map[*host]int64
	trials  []trial
	// commands counts the runs for each reboot and each step of a repair. cancelled holds indexes of reboots.
	commands  map[string]int
	cancelled map[int64]bool
}

// trial is a node's move to settings that have not worked on it.
type trial struct {
	host    *host
	service service.Name
	// A new file or a retry begins a new round.
	generation, retries int64
	flawed              bool
	version             string
}

// forget is for a host that has lost all its memory.
func (l *ledger) forget(h *host) {
	delete(l.reached, h)
	l.trials = slices.DeleteFunc(l.trials, func(t trial) bool { return t.host == h })
}

func (l *ledger) endTrial(h *host, name service.Name) {
	l.trials = slices.DeleteFunc(l.trials, func(t trial) bool { return t.host == h && t.service == name })
}

// serving says, by one bit for each host, who does what.
type serving struct {
	etcd, api uint
	leader    *member
}

func (w *world) serving() serving {
	s := serving{leader: w.etcd.leader}
	for i, h := range w.hosts {
		if m := w.etcd.memberAt(h); m != nil && m.running() != nil {
			s.etcd |= 1 << i
		}
		if h.healthy(service.APIServer) {
			s.api |= 1 << i
		}
	}
	return s
}

func (r *run) noteLook() {
	if !r.looked {
		r.looked, r.upsets = true, r.w.ledger.upsets
	}
}

// surprised tells the harm of a fault from Slipway's own. No check can cover the moment between itself
// and the act, so an operation is excused if it looked afresh and the world changed after that.
// Acting on a stale view, or colliding with another of the leader's operations, is never excused.
func (r *run) surprised() bool { return r.looked && r.upsets != r.w.ledger.upsets }

// act makes a change, and judges it.
func (r *run) act(a action, effect func() error) error {
	w := r.w
	w.ledger.writes++
	if a.verb != push && a.verb != makeKeys {
		w.logf("  %v, to %s", a, r.Summary)
	}
	r.checkFence(a)
	r.checkManaged(a)
	r.checkWanted(a)
	r.checkOrder(a)
	before := w.serving()
	var served []*host
	if a.verb == uninstall && a.service == service.APIServer {
		served = filter(w.hosts, (*host).reachesAPI)
	}
	err := effect()
	w.settle()
	if !r.surprised() {
		r.checkOutage(a, before, served)
	}
	if r.c != w.leader {
		w.ledger.upsets++
	}
	return err
}

func (r *run) checkOutage(a action, before serving, served []*host) {
	w, v := r.w, r.view
	after := w.serving()
	if a.byAgent && before.leader != nil && after.leader == nil && w.etcd.doomed() && !etcd.HasData(v, v.Node(a.host.address)) && a.verb == ensure {
		w.breaks(createdOnce, "%q ends the process that held what was left of the data", a)
	}
	announced := r.Outage != "" && (len(v.ControlPlanes) < 3 || a.verb == defragment && slices.ContainsFunc(v.Seen.Etcd.Members, func(m slipway.EtcdMember) bool { return m.NoSpace }))
	if announced || !v.Built() || v.Management(nil, v.Cluster.Options.Etcd.ManagementState) == slipway.Removed {
		return
	}
	switch {
	case before.leader != nil && after.leader == nil:
		w.breaks(keepsServing, "%q costs etcd its quorum", a)
	case before.leader != nil && before.leader != after.leader && a.verb != moveLeader:
		w.breaks(keepsServing, "%q stops etcd's leader, so requests fail during an election", a)
	case !v.ServesAPI():
		return
	case before.api != 0 && after.api == 0:
		w.breaks(keepsServing, "%q costs the cluster its last API server", a)
	}
	for i, h := range w.hosts {
		n := v.Node(h.address)
		if a.verb == removeMember && (before.api&^after.api)&(1<<i) != 0 && n != nil && n.Has(service.EtcdRivers) && v.Manages(n, v.Cluster.Options.EtcdRivers.ManagementState) && a.host.seenInSync(v) {
			w.breaks(keepsServing, "%q takes away the last member that the API server on %s knows", a, h.name)
		}
	}
	for _, h := range served {
		if n := v.Node(h.address); !h.reachesAPI() && n != nil && n.Has(service.Rivers) && v.Manages(n, v.Cluster.Options.Rivers.ManagementState) {
			w.breaks(keepsServing, "%q takes away the last API server that %s knows", a, h.name)
		}
	}
}

func (r *run) checkFence(a action) {
	if a.verb == record && r.c != r.w.leader {
		r.w.breaks(fenced, "controller %d writes to the store", r.c.token.Revision)
	}
	if a.byAgent && r.w.ledger.reached[a.host] > r.c.token.Revision {
		r.w.breaks(fenced, "controller %d does %q after its successor was there", r.c.token.Revision, a)
	}
}

func (r *run) checkNotForeign(h *host) {
	if n := r.view.Node(h.address); n != nil && n.Seen.Foreign && h.foreign {
		r.w.breaks(sparesForeign, "%q calls on %s", r.Summary, h.name)
	}
}

func (r *run) checkAdmission() {
	if r.view.State.Paused {
		r.w.breaks(obeys, "%q begins during a pause", r.Summary)
	}
}

func (r *run) checkManaged(a action) {
	c := r.view.Cluster
	states := []slipway.ManagementState{c.ManagementState}
	if params := paramsOf(c, a.service); params != nil {
		states = append(states, params.ManagementState)
	}
	for _, n := range c.Nodes {
		if a.host != nil && n.Address == a.host.address {
			states = append(states, n.ManagementState)
		}
	}
	if slices.Contains(states, slipway.Unmanaged) {
		r.w.breaks(obeys, "%q touches what is Unmanaged", a)
	}
}

// checkWanted holds what cannot be undone to the file as it is now.
func (r *run) checkWanted(a action) {
	switch a.verb {
	case drain, reset, deleteNode, uninstall, deleteData:
		// A queue's drain answers to its entry, and not to the file.
		if r.Queue == "" {
			r.checkFileIsCurrent(a.String())
		}
	}
}

func (r *run) checkFileIsCurrent(deed string) {
	if now := r.w.store.state; !r.confirmedFile && (now.Paused || now.Generation != r.view.State.Generation) {
		r.w.breaks(obeys, "%q goes ahead though the file has changed, or the cluster was paused", deed)
	}
}

// checkOrder holds the taking in and the sending away of hosts to their order.
func (r *run) checkOrder(a action) {
	w, v := r.w, r.view
	switch a.verb {
	case claim:
		if _, enrolled := w.store.state.Roster[a.host.address]; !enrolled && v.State.Generation == w.store.state.Generation {
			w.breaks(converges, "%s is claimed without an entry in the roster, so it could be forgotten", a.host.name)
		}
		for _, n := range v.Nodes {
			if v.State.Bootstrap == nil && n.Seen.Foreign && !n.Leaving && v.Manages(n, "") {
				w.breaks(sparesForeign, "a new cluster claims %s, though %s in its file belongs to another", a.host.name, n.Name())
			}
		}
	case reset:
		n := v.Node(a.host.address)
		if _, registered := v.Seen.Kube.Nodes[n.Name()]; registered && n.Member.DetachedAt.IsZero() && !r.drained {
			w.breaks(obeys, "%s is wiped without a drain", a.host.name)
		}
	}
}

func (r *run) checkRecord(before, after *state.State) {
	w, was, is := r.w, before.Bootstrap, after.Bootstrap
	if n := r.view.Node(r.Address); n != nil && n.Leaving && n.Seen.Foreign {
		w.host(n.Address).disowned = true
	}
	switch {
	case was == is:
	case was == nil:
		r.checkFileIsCurrent("choose etcd's first members")
		for _, h := range w.hosts {
			n := r.view.Node(h.address)
			known := n != nil && n.Report() != nil && len(n.Report().EtcdData) > 0
			if known || h.data != nil && slices.Contains(is.Members, h.address) && !r.surprised() {
				w.breaks(createdOnce, "a new etcd is begun, though %s holds the data of one", h.name)
			}
		}
	case is == nil || !slices.Equal(was.Members, is.Members) || was.Done && !is.Done:
		w.breaks(createdOnce, "the record of etcd's creation changes from %v to %v", was, is)
	case is.Done && !was.Done && !w.ledger.lostData:
		founders := filter(w.hosts, func(h *host) bool { u := h.unit(service.Etcd); return u != nil && w.memberEnv(u).founds })
		if !w.etcd.auth || len(founders) >= majority(len(is.Members)) {
			w.breaks(createdOnce, "etcd counts as created, with authentication %t and %d members that would found it again", w.etcd.auth, len(founders))
		}
	}
}

// checkFirstQuorum is for a quorum none of whose members remembers anything.
func (w *world) checkFirstQuorum() {
	if w.kube.used {
		w.breaks(createdOnce, "an empty etcd takes the place of the one that held the cluster")
	}
}

func (r *run) checkMemberEnv(h *host, u *unit) {
	env := r.w.memberEnv(u)
	started := slices.ContainsFunc(r.view.Seen.Etcd.Members, func(m slipway.EtcdMember) bool { return m.Address == h.address && m.Started })
	if r.view.Built() && (env.founds || started && len(env.peers) > 1) {
		r.w.breaks(createdOnce, "etcd on %s is told how to start without the data that it is trusted to have", h.name)
	}
}

func (r *run) checkDataIsSpare(h *host, how verb) {
	if h.data == nil || h.data.id == 0 || r.surprised() {
		return
	}
	if m := r.w.etcd.memberAt(h); m != nil && m.hasData() {
		r.w.breaks(createdOnce, "%q destroys the data of a member", r.Summary)
	}
	if how != setDataAside && !slices.ContainsFunc(r.w.hosts, func(other *host) bool {
		return other != h && (other.data != nil && other.data.id != 0 || other.unmounted != nil)
	}) {
		r.w.breaks(createdOnce, "%q destroys the last copy of etcd's data", r.Summary)
	}
}

// seenInSync reports whether a plan took the host for a working voter.
func (h *host) seenInSync(v *plan.View) bool {
	return slices.ContainsFunc(v.Seen.Etcd.Members, func(m slipway.EtcdMember) bool { return m.Address == h.address && m.InSync && !m.Learner })
}

func (r *run) checkDismissal(m *member) {
	// A trial that loses its node before any verdict says nothing, and another node must be the first.
	if !halted(r.view.State, service.Etcd) {
		r.w.ledger.endTrial(m.host, service.Etcd)
	}
	n := r.view.Node(m.host.address)
	switch {
	case n == nil || !n.ControlPlane:
		r.checkFileIsCurrent("remove etcd member " + m.host.name)
		wanted := filter(r.view.ControlPlanes, func(n *plan.Node) bool { return r.view.Manages(n, "") })
		if m.host.seenInSync(r.view) && len(r.w.etcd.voters()) <= len(wanted) && !r.surprised() {
			r.w.breaks(keepsServing, "%s leaves etcd before its successor has joined, so etcd can bear fewer faults than the file asks", m.host.name)
		}
	case !m.learner && m.hasData() && !r.surprised():
		r.w.breaks(createdOnce, "%s is thrown out of etcd, though it is wanted and has its data", m.host.name)
	}
}

// checkMove is for a Spec that is about to replace a unit's.
func (r *run) checkMove(h *host, u *unit, spec service.Spec, hashes service.Hashes) {
	w, l, v := r.w, &r.w.ledger, r.view
	if hashes.Restart == u.hashes.Restart {
		return
	}
	l.trials = slices.DeleteFunc(l.trials, func(t trial) bool { return t.host == h && t.service == spec.Name && !t.flawed })
	if hashes.Restart == u.provenHash {
		return
	}
	f := flawOf(spec.ExtraArgs)
	// Where a flaw has passed for good, nothing tells it from a good change.
	flawed := f != "" && !slices.ContainsFunc(w.hosts, func(other *host) bool { o := other.unit(spec.Name); return o != nil && o.provenFlaw != "" })
	if u.proven.Number == 0 {
		if flawed && halted(v.State, spec.Name) {
			w.breaks(stopsAtFirst, "%s is installed on %s with settings that are known to fail", spec.Name, h.name)
		}
		return
	}
	r.checkFileIsCurrent(fmt.Sprintf("update %s on %s", spec.Name, h.name))
	others := filter(l.trials, func(t trial) bool {
		return t.service == spec.Name && t.generation == v.State.Generation && t.retries == v.State.Refresh
	})
	// Without a quorum, no member can prove new settings alone. Those that do not work as they are may all try them.
	seen, _ := v.Node(h.address).Service(spec.Name)
	lastResort := spec.Name == service.Etcd && !v.Seen.Etcd.Healthy && (seen.State == service.Crashing || seen.Sick || !seen.Confirmed)
	for _, t := range others {
		switch {
		case lastResort && t.host != h:
		case t.host == h && t.version != spec.Programs[0].Version && !halted(v.State, spec.Name):
			// A patch upgrade cut the trial short before its verdict, and may be the cure. This is still the first node.
		case flawed && t.flawed:
			w.breaks(stopsAtFirst, "the bad flag for %s reaches %s after %s", spec.Name, h.name, t.host.name)
		case !t.flawed && (v.Node(h.address).ControlPlane || v.Node(t.host.address).ControlPlane || len(others) >= w.maxUpdates):
			w.breaks(stopsAtFirst, "%s on %s is updated before that on %s has proved itself", spec.Name, h.name, t.host.name)
		}
	}
	l.trials = append(l.trials, trial{
		host: h, service: spec.Name, generation: v.State.Generation, retries: v.State.Refresh, flawed: flawed, version: spec.Programs[0].Version,
	})
}

func halted(s *state.State, name service.Name) bool {
	for _, a := range s.Attempts {
		if a.Slot.Service == name && a.Error != "" && a.ClusterGeneration == s.Generation {
			return true
		}
	}
	return false
}

// checkProof is for a Spec that is about to be recorded as working.
func (r *run) checkProof(h *host, u *unit) {
	f := flawOf(u.spec.ExtraArgs)
	if f != "" && u.proven.Number != 0 && u.provenFlaw == "" {
		r.w.breaks(stopsAtFirst, "%s on %s counts as working with %s, so there is no way back", u.spec.Name, h.name, f)
	}
	r.w.ledger.endTrial(h, u.spec.Name)
}

func (w *world) checkStatus(v *plan.View, status slipway.ClusterStatus) {
	for _, n := range v.Nodes {
		named := func(d slipway.Difference) bool { return d.Node == n.Address }
		if n.Report() == nil && v.Manages(n, "") && !slices.ContainsFunc(status.Plan, named) {
			w.breaks(notHeldUp, "%s does not answer, and the status does not say so", n.Name())
		}
	}
}
