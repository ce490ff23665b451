package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

const (
	day = 24 * time.Hour
	// tampered stands for the fields of an object that someone else has edited.
	tampered = "tampered"
)

// fault is something that goes wrong, or that a person does.
type fault struct {
	name string
	// strike says what it hit, or is empty if it found nothing to hit.
	strike func(*world, aim) string
}

// aim is where a fault lands, as far as that applies.
type aim struct {
	host    *host
	service service.Name
}

func (a aim) String() string { return string(a.service) + " on " + a.host.name }

// mendLater ends a fault after a while, or when all faults end.
func (w *world) mendLater(what string, mend func()) {
	lasts := w.between(2*time.Second, pick(w, 10*time.Second, time.Minute, 4*time.Minute))
	w.after(lasts, func() {
		w.logf("MEND %s", what)
		mend()
		w.upset()
	}).mends = true
}

func (w *world) upset() {
	w.ledger.upsets++
	w.settle()
	w.wake()
}

// hostFlag is a fault that sets one of a host's flags for a while.
func hostFlag(name string, flag func(*host) *bool) fault {
	return fault{name, func(w *world, a aim) string {
		set := flag(a.host)
		if *set {
			return ""
		}
		*set = true
		w.mendLater(name+": "+a.host.name, func() { *set = false })
		return a.host.name
	}}
}

// unitFault is a fault of one installed service.
func unitFault(name string, strike func(*host, *unit) bool) fault {
	return fault{name, func(_ *world, a aim) string {
		if u := a.host.unit(a.service); u == nil || a.host.off || !strike(a.host, u) {
			return ""
		}
		a.host.changed()
		return a.String()
	}}
}

// Faults of the controller.
var (
	controllerCrash = fault{"controller crash", func(w *world, _ aim) string {
		if w.leader == nil {
			return ""
		}
		w.leader.crash()
		w.after(w.between(0, 10*time.Second), w.elect).mends = true
		return "the leader"
	}}
	// The old leader is frozen in mid-step, and goes on when it wakes.
	leaderChange = fault{"leader change", func(w *world, _ aim) string {
		if w.leader == nil {
			return ""
		}
		frozen := w.between(0, pick(w, time.Second, 20*time.Second))
		for _, r := range w.runs {
			r.wakeAt = r.wakeAt.Add(frozen)
		}
		w.elect()
		return fmt.Sprintf("the old leader sleeps for %s", frozen)
	}}
	lostAnswer = fault{"lost answer", func(w *world, a aim) string {
		r := pick(w, filter(w.runs, func(r *run) bool { return r.Address == "" || r.Address == a.host.address })...)
		if r == nil {
			return ""
		}
		r.unlucky = true
		return r.Summary
	}}
	stalledCall = fault{"stalled call", func(w *world, _ aim) string {
		r := pick(w, w.runs...)
		if r == nil {
			return ""
		}
		r.wakeAt = r.wakeAt.Add(w.between(2*time.Second, 10*time.Second))
		return r.Summary
	}}
	staleView = fault{"stale view", func(w *world, _ aim) string {
		if w.leader == nil {
			return ""
		}
		lasts := w.between(time.Second, 12*time.Second)
		w.leader.staleUntil = w.now.Add(lasts)
		return "for " + lasts.String()
	}}
	recovery = fault{"early recovery", func(w *world, _ aim) string {
		t := pick(w, filter(w.timers, func(t *timer) bool { return t.mends })...)
		if t == nil {
			return ""
		}
		w.fire(t)
		return "as above"
	}}
)

// Faults of hosts.
var (
	sshPartition  = hostFlag("SSH partition", func(h *host) *bool { return &h.sshCut })
	peerPartition = hostFlag("etcd peer partition", func(h *host) *bool { return &h.peerCut })
	foreignHost   = hostFlag("foreign host", func(h *host) *bool { return &h.foreign })
	fullDisk      = hostFlag("full disk", func(h *host) *bool { return &h.diskFull })
	powerCut      = fault{"power cut", func(w *world, a aim) string {
		if a.host.off {
			return ""
		}
		a.host.powerOff()
		w.mendLater("power of "+a.host.name, func() {
			if !w.scrapped(a.host) {
				a.host.powerOn()
			}
		})
		return a.host.name
	}}
	blackout = fault{"blackout", func(w *world, _ aim) string {
		on := filter(w.hosts, func(h *host) bool { return !h.off })
		for _, h := range on {
			h.powerOff()
		}
		w.mendLater("power of all hosts", func() {
			for _, h := range on {
				h.powerOn()
			}
		})
		return "all hosts"
	}}
	wipedHost = fault{"wiped host", func(w *world, a aim) string {
		if a.host.off || !w.mayLoseData(a.host) {
			return ""
		}
		a.host.powerOff()
		a.host.erase()
		if w.leader != nil {
			w.leader.dropLink(a.host)
		}
		w.mendLater("reinstall "+a.host.name, a.host.powerOn)
		return a.host.name
	}}
	agedCertificates = fault{"aged certificates", func(w *world, a aim) (hit string) {
		for _, h := range w.hosts {
			if u := h.unit(a.service); u != nil {
				for i := range u.certificates {
					u.certificates[i].NotBefore, u.certificates[i].NotAfter, hit = w.now.Add(-700*day), w.now.Add(30*day), string(a.service)
				}
				h.changed()
			}
		}
		return hit
	}}
)

// scrapped reports whether a dead host that the file has dropped, and that etcd has let go, stays dead.
func (w *world) scrapped(h *host) bool {
	_, wanted := w.file().FindNode(h.address)
	if wanted || !w.kube.used || w.etcd.memberAt(h) != nil || !w.chance(50) {
		return false
	}
	w.logf("  %s stays off for good", h.name)
	w.chaos.scrapped = append(w.chaos.scrapped, h)
	return true
}

// mayLoseData keeps most runs recoverable: it seldom lets a fault take data that the quorum needs.
func (w *world) mayLoseData(h *host) bool {
	voters := w.etcd.voters()
	left := filter(voters, func(m *member) bool { return m.host != h && m.hasData() })
	if h.data != nil && len(left) < majority(len(voters)) && !w.chance(25) {
		return false
	}
	w.ledger.lostData = w.ledger.lostData || h.data != nil || h.unmounted != nil
	return true
}

// Faults of services.
var (
	killedUnit = unitFault("killed unit", func(h *host, u *unit) bool {
		running := u.state == service.Running
		if running {
			h.exit(u)
		}
		return running
	})
	stoppedUnit = unitFault("stopped unit", func(h *host, u *unit) bool {
		h.stop(u)
		return true
	})
	// The process may have hung for a while already, and may come round by itself.
	sickUnit = unitFault("sick unit", func(h *host, u *unit) bool {
		if !u.alive() {
			return false
		}
		since := h.w.now.Add(-pick(h.w, 0, sickAfter))
		if u.hungSince = since; h.w.chance(70) {
			h.w.mendLater(fmt.Sprintf("%s on %s, if it still hangs", u.spec.Name, h.name), func() {
				if u.hungSince.Equal(since) {
					u.hungSince = time.Time{}
				}
			})
		}
		return true
	})
	revival = fault{"sick unit recovers", func(w *world, _ aim) (hit string) {
		for _, h := range w.hosts {
			for _, u := range filter(h.units, func(u *unit) bool { return u.sick }) {
				u.hungSince, u.sick, hit = time.Time{}, false, aim{h, u.spec.Name}.String()
				h.changed()
			}
		}
		return hit
	}}
	editedFile = unitFault("edited file", func(_ *host, u *unit) bool {
		u.drift, u.damaged = []string{"a file was edited"}, true
		return true
	})
	disabledUnit = unitFault("disabled unit", func(_ *host, u *unit) bool {
		u.drift, u.disabled = []string{"it is not enabled"}, true
		return true
	})
	deletedKey = unitFault("deleted key", func(_ *host, u *unit) bool {
		if len(u.certificates) == 0 {
			return false
		}
		u.certificates[0].Problem, u.damaged = "the key is missing", true
		return true
	})
	deletedProgram = unitFault("deleted program", func(h *host, u *unit) bool {
		h.programs = slices.DeleteFunc(h.programs, func(path string) bool { return path == u.spec.Programs[0].Path() })
		return !u.spec.Programs[0].Self
	})
)

// Faults of etcd.
var (
	deletedData = fault{"deleted etcd data", func(w *world, a aim) string {
		h := a.host
		if h.data == nil || h.off || !w.mayLoseData(h) {
			return ""
		}
		h.data = nil
		if u := h.unit(service.Etcd); u != nil && u.state == service.Running {
			h.exit(u)
		}
		h.changed()
		return h.name
	}}
	// The process goes on with the files that it has open.
	unlinkedData = fault{"etcd data deleted under its process", func(w *world, a aim) string {
		if a.host.data == nil || !w.etcd.serves(a.host) {
			return ""
		}
		a.host.data, w.ledger.lostData = nil, true
		a.host.changed()
		return a.host.name
	}}
	unmountedData = fault{"unmounted etcd disk", func(w *world, a aim) string {
		h, u := a.host, a.host.unit(service.Etcd)
		if h.data == nil || h.data.id == 0 || h.off || u == nil || !w.kube.used {
			return ""
		}
		h.data, h.unmounted = nil, h.data
		h.exit(u)
		h.changed()
		w.mendLater("disk of "+h.name, func() {
			// Once the host has been cleaned or has joined anew, it has another disk.
			m := w.etcd.memberAt(h)
			if _, stays := w.store.state.Roster[h.address]; stays && h.data == nil && (m == nil || !m.started || h.unmounted != nil && m.id == h.unmounted.id) {
				h.data = h.unmounted
			}
			h.unmounted = nil
			h.changed()
		})
		return h.name
	}}
	strangeData = fault{"data of another etcd", func(w *world, a aim) string {
		h := a.host
		if h.data != nil || w.store.state.Bootstrap != nil {
			return ""
		}
		h.data = &etcdData{}
		h.changed()
		w.mendLater("erase the strange data on "+h.name, func() {
			if h.data != nil && h.data.id == 0 {
				h.data = nil
				h.changed()
			}
		})
		return h.name
	}}
	fragmentation = fault{"fragmentation", func(w *world, _ aim) string { return w.growDatabases(400 * mebibyte) }}
	noSpace       = fault{"NOSPACE", func(w *world, _ aim) string {
		hit := w.growDatabases(quota)
		if hit != "" {
			w.etcd.noSpace, w.etcd.history = true, quota-liveSize
		}
		return hit
	}}
)

func (w *world) growDatabases(size int64) (hit string) {
	for _, m := range w.etcd.members {
		if m.inSync && w.kube.used {
			data := m.running().member
			data.size, hit = max(data.size, size), "etcd"
		}
	}
	return hit
}

// Faults in Kubernetes.
var (
	deletedNode = fault{"deleted Node", func(w *world, _ aim) string {
		n := pick(w, w.kube.nodes...)
		if n == nil {
			return ""
		}
		w.deleteNode(n)
		return n.name
	}}
	strangeNode = fault{"Node of a stranger", func(w *world, _ aim) string {
		if !w.kube.used || w.kube.node("stranger") != nil {
			return ""
		}
		w.createNode("stranger")
		return "stranger"
	}}
	changedObject = fault{"deleted or edited object", func(w *world, _ aim) string {
		key := pick(w, slices.Sorted(maps.Keys(w.kube.objects))...)
		if object, exists := w.kube.objects[key]; exists && w.chance(50) {
			w.kube.objects[key] = state.Object{UID: object.UID, Generation: object.Generation + 1, Fields: tampered}
		} else {
			delete(w.kube.objects, key)
		}
		return key
	}}
)
