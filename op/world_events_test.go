package op_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// happen applies one line of a scenario's "world" section.
func (w *world) happen(line string) error {
	subject, rest, _ := strings.Cut(line, " ")
	for _, h := range w.hosts {
		if h.name == subject {
			return h.happen(rest)
		}
	}
	switch {
	case line == "pause" || line == "resume":
		w.state.Paused = line == "pause"
	case subject == "reboot" || subject == "repair":
		return w.enqueue(subject, rest)
	case line == "Vault sealed" || line == "Vault unsealed":
		w.vaultSealed = rest == "sealed"
	case line == "Vault loses its secrets":
		w.secretsLost = true
	case line == "backups fail" || line == "backups work":
		w.backupsFail = rest == "fail"
	case line == "enckey":
		return w.setSecrets(context.Background(), map[service.Secret]string{service.WantedEncryptionConfig: "the new key first"})
	case subject == "rotate":
		return w.rotate(rest)
	case line == "the first keys are imported":
		return w.Create(context.Background())
	case line == "the keys are copied":
		w.copiedKeys = w.state.Trust
	case line == "the copied keys are imported":
		return w.Record(context.Background(), state.PutTrust(w.copiedKeys))
	case line == "old Secrets come back":
		w.oldSecrets = slices.Clone(secretNames)
	case subject == "restore":
		return w.askRestore(rest)
	case line == "retry":
		for slot := range w.state.Attempts {
			if err := w.Record(context.Background(), state.DeleteAttempt(slot)); err != nil {
				return err
			}
		}
	case line == "watch broken" || line == "watch mended":
		w.kube.watchBroken = rest == "broken"
	case line == "evictions blocked" || line == "evictions allowed":
		w.kube.budgetBlocks = rest == "blocked"
	case line == "stranger registers":
		w.kube.nodes["stranger"] = observed.KubeNode{UID: "stranger"}
	case rest == "is broken by a new Slipway":
		w.brokenByThisBuild = service.Name(subject)
		for _, h := range w.hosts {
			if u := h.units[w.brokenByThisBuild]; u != nil {
				u.spec.Args = append(slices.Clone(u.spec.Args), olderFlag)
				u.hashes = u.spec.Hashes()
				u.provenHash, u.provenSpec = u.hashes.Restart, u.spec
			}
		}
	case line == "etcd fragmented":
		w.etcd.fill(500*mebibyte, 100*mebibyte)
	case line == "etcd full of history":
		w.etcd.fill(quota, 100*mebibyte)
	case line == "etcd full of live data":
		w.etcd.fill(quota, quota)
	case rest == "minutes pass":
		minutes, err := strconv.Atoi(subject)
		w.now = w.now.Add(time.Duration(minutes) * time.Minute)
		return err
	case rest == "days pass":
		days, err := strconv.Atoi(subject)
		w.now = w.now.Add(time.Duration(days) * 24 * time.Hour)
		return err
	case w.kube.objects[subject].UID != "" && rest == "deleted":
		delete(w.kube.objects, subject)
	case w.kube.objects[subject].UID != "" && rest == "edited":
		w.kube.objects[subject] = state.Object{UID: subject, Fields: "fewer"}
	default:
		return fmt.Errorf("no such event or machine: %q", line)
	}
	return nil
}

func (e *etcdCluster) fill(size, inUse int64) {
	e.noSpace = size >= quota
	for _, m := range e.members {
		e.space[m.Address] = observed.EtcdSpace{Size: size, InUse: inUse, Quota: quota}
	}
}

func (h *host) happen(event string) error {
	kube := h.world.kube
	if release, found := strings.CutPrefix(event, "cannot run "); found {
		h.cannotRun = release
		return nil
	}
	switch event {
	case "has cgroup v1":
		h.cgroupV1 = true
	case "unreachable":
		h.off = true
	case "hangs":
		h.hung = true
	case "just lapsed from etcd":
		h.world.outages.Members = map[uint64]time.Time{h.etcdData: h.world.now}
	case "cannot move data":
		h.readOnly = true
	case "unhealthy":
		h.failsChecks = true
	case "connecting":
		h.connecting = true
	case "gets no cke-node":
		h.noAgent = true
	case "foreign":
		h.foreign = true
	case "runs kubeadm":
		h.occupant = "/etc/kubernetes/kubelet.conf exists"
	case "joined under another address":
		h.claimedAs = "192.0.2.99"
	case "unknown to the store":
		delete(h.world.state.Roster, h.address)
	case "reachable":
		h.off, h.connecting, h.foreign, h.noAgent = false, false, false, false
	case "rebooted":
		h.bootedAt, h.off = h.world.now, false
		for name := range h.units {
			h.start(name)
		}
	case "wiped":
		h.erase()
	case "loses its etcd data":
		h.etcdData = 0
		h.start(service.Etcd)
	case "holds old etcd data":
		h.etcdData = 1000
	case "brings its own runtime":
		h.ownRuntime = true
	case "peer port blocked", "peer port open":
		h.peerPortBlocked = event == "peer port blocked"
	case "Node deleted":
		delete(kube.nodes, h.name)
	case "Node marked by someone else":
		return kube.changeNode(h.name, func(node *observed.KubeNode) {
			node.Marks.Labels["theirs"], node.Marks.Annotations["theirs"] = "1", "2"
			node.Marks.Taints = append(node.Marks.Taints, corev1.Taint{Key: "theirs", Effect: corev1.TaintEffectNoSchedule})
		})
	default:
		name, what, _ := strings.Cut(event, " ")
		return h.harm(service.Name(name), what)
	}
	return nil
}

func (h *host) harm(name service.Name, what string) error {
	switch u := h.units[name]; {
	case u != nil && what == "stopped":
		u.state = service.Stopped
	case u != nil && what == "crashing":
		u.state = service.Crashing
	case u != nil && what == "sick":
		u.sick = true
	case u != nil && what == "loses its certificates":
		clear(u.certificates)
	case u != nil && what == "edited":
		u.drift = []string{name.Unit() + " was edited"}
	default:
		return fmt.Errorf("no such event or service on %s: %s %s", h.name, name, what)
	}
	return nil
}
