package sim

import (
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// theme narrows a run to faults that bear on one another. Drawn evenly from all, they would seldom meet.
type theme struct {
	name string
	// fromScratch lets the faults begin with the first pass, not once the cluster is built.
	fromScratch            bool
	controlPlanes, workers []int
	services               []service.Name
	// Setups may weaken the cluster first. Openers give the controller work, and troubles get in its way.
	setups, openers, troubles []fault
}

var (
	controllerFaults = []fault{controllerCrash, leaderChange, lostAnswer, stalledCall, staleView}
	outages          = []fault{sshPartition, peerPartition, powerCut, killedUnit, stoppedUnit, sickUnit, recovery, revival}
	driftFaults      = []fault{editedFile, disabledUnit, deletedKey, deletedProgram, agedCertificates, deletedNode, strangeNode, changedObject, nodeMarks}
	nodeEdits        = []fault{addNode, removeNode, promoteNode, demoteNode, replaceNode, reshape, replaceControlPlanes}
	dataFaults       = []fault{wipedHost, deletedData, unlinkedData, unmountedData}
	settingEdits     = []fault{goodFlag, badFlag, newVersion, inPlaceUpdate, revert}
	commands         = []fault{pause, retry, clusterManagement, nodeManagement, componentManagement}
	allFaults        = slices.Concat(controllerFaults, outages, driftFaults, nodeEdits, dataFaults, settingEdits, commands,
		[]fault{foreignHost, fullDisk, blackout, strangeData, fragmentation, noSpace})

	onlyEtcd = []service.Name{service.Etcd}
)

var themes = []theme{{
	name: "bootstrap", fromScratch: true, controlPlanes: []int{1, 2, 3, 3}, workers: []int{0, 1}, services: onlyEtcd,
	openers:  []fault{foreignHost, strangeData, sshPartition, peerPartition, addNode},
	troubles: slices.Concat(controllerFaults, outages, []fault{wipedHost, deletedData, strangeData, strangeData, foreignHost, replaceNode, removeNode, reshape, reshape, pause}),
}, {
	name: "rollout", controlPlanes: []int{1, 1, 3}, workers: []int{1, 2, 3},
	services: []service.Name{service.Kubelet, service.Kubelet, service.Proxy, service.Scheduler, service.ControllerManager, service.Rivers, service.Containerd, service.NodeDNS},
	setups:   []fault{stoppedUnit, killedUnit, editedFile},
	openers:  []fault{badFlag, badFlag, goodFlag},
	troubles: slices.Concat(controllerFaults, settingEdits, []fault{sshPartition, sshPartition, powerCut, killedUnit, killedUnit, stoppedUnit, editedFile, addNode, promoteNode, pause, retry}),
}, {
	name: "etcd", controlPlanes: []int{1, 2, 3, 3, 3, 3, 5}, workers: []int{0}, services: onlyEtcd,
	setups:   []fault{sickUnit, sickUnit, peerPartition, deletedData},
	openers:  []fault{goodFlag, badFlag, unmountedData, agedCertificates, fragmentation, noSpace, sickUnit},
	troubles: slices.Concat(controllerFaults, outages, outages, dataFaults, []fault{goodFlag, fragmentation, blackout}),
}, {
	name: "small", controlPlanes: []int{1, 2, 2}, workers: []int{0}, services: onlyEtcd,
	setups:   []fault{unlinkedData, sickUnit, sickUnit},
	openers:  []fault{goodFlag, badFlag, badFlag, agedCertificates, sickUnit, editedFile, demoteNode, removeNode},
	troubles: []fault{unlinkedData, controllerCrash, staleView, killedUnit, revival, revert},
}, {
	name: "api", controlPlanes: []int{1, 2, 2, 3}, workers: []int{0}, services: []service.Name{service.APIServer, service.APIServer, service.EtcdRivers},
	setups:   []fault{sickUnit, agedCertificates, killedUnit},
	openers:  []fault{goodFlag, badFlag, agedCertificates, sickUnit, sickUnit, demoteNode},
	troubles: slices.Concat(controllerFaults, outages, []fault{sickUnit, revival, revival, deletedKey, deletedProgram, agedCertificates, goodFlag, nodeManagement}),
}, {
	name: "members", controlPlanes: []int{1, 1, 2, 3, 3}, workers: []int{0, 1}, services: []service.Name{service.Etcd, service.Etcd, service.APIServer},
	openers:  slices.Concat(nodeEdits, dataFaults),
	troubles: slices.Concat(controllerFaults, outages, dataFaults, []fault{revert, revert, revert, removeNode, demoteNode, promoteNode, pause}),
}, {
	name: "drift", controlPlanes: []int{1}, workers: []int{1, 2}, services: service.All,
	openers:  slices.Concat(driftFaults, commands),
	troubles: slices.Concat(driftFaults, commands, []fault{revert, stoppedUnit, sickUnit, foreignHost, controllerCrash}),
}, {
	name: "departure", controlPlanes: []int{1, 2}, workers: []int{1}, services: []service.Name{service.Kubelet, service.Rivers, service.EtcdRivers},
	setups:   []fault{fullDisk},
	openers:  []fault{removeNode, removeNode, replaceNode, demoteNode, demoteNode, promoteNode, reshape, strangeNode},
	troubles: []fault{revert, revert, revert, pause, deletedNode, deletedData, powerCut, sshPartition, foreignHost, staleView, lostAnswer, leaderChange},
}, {
	name: "anything", controlPlanes: []int{1, 3}, workers: []int{0, 1, 2}, services: service.All,
	openers: allFaults, troubles: allFaults,
}}

// chaos is the part of a run in which things go wrong.
type chaos struct {
	theme
	active, built bool
	// ambushRate is the chance, in percent, of a fault before a risky step. In one round it hits each kind of operation at most once.
	ambushRate int
	ambushed   map[string]bool
	scrapped   []*host
}

func (w *world) anyAim() aim {
	hosts := w.members()
	if w.chance(25) {
		hosts = filter(w.hosts, func(h *host) bool { return h.claimed || slices.Contains(hosts, h) })
	}
	return aim{pick(w, hosts...), pick(w, w.chaos.services...)}
}

// inject draws faults until one finds something to hit.
func (w *world) inject(faults []fault, draw func() aim) {
	for range 10 {
		f := pick(w, faults...)
		if hit := f.strike(w, draw()); hit != "" {
			w.logf("FAULT %s: %s", f.name, hit)
			w.result.Seen["fault "+f.name]++
			// The worst fault is one that the controller has not heard of.
			if w.chance(15) && w.leader != nil {
				w.logf("  and the view is stale %s", staleView.strike(w, aim{}))
			}
			w.upset()
			return
		}
	}
}

// ambush may inject a fault just before an operation's next call, all the more if the operation can do harm.
func (w *world) ambush(r *run) {
	risky := r.Destructive != "" || r.Queue != "" || r.Steps[0].Name == "check-wanted" || slices.Contains(r.Claims, plan.Quorum)
	if !w.chaos.active || w.chaos.ambushed[r.Name] || !w.chance(w.chaos.ambushRate) || !risky && !w.chance(5) {
		return
	}
	w.chaos.ambushed[r.Name] = true
	faults := w.chaos.troubles
	if w.chance(25) {
		// Good news can be as dangerous as bad: what was down when the plan was made is needed now.
		faults = []fault{recovery, revival}
	}
	w.after(time.Millisecond, func() {
		w.inject(faults, func() aim {
			a := w.anyAim()
			if r.Address != "" && w.chance(30) {
				a.host = w.host(r.Address)
			}
			if r.Service != "" && w.chance(60) {
				a.service = r.Service
			}
			return a
		})
	})
}
