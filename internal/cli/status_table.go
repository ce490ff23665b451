package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
)

// maxNodeRows is where the table stops listing every node, and lists control planes and nodes in trouble.
const maxNodeRows = 40

// renderStatus stays within a few screens, whatever the size of the cluster.
func renderStatus(status *slipway.ClusterStatus, leader string, now time.Time) *page {
	p := &page{}
	verdict := "not converged"
	if status.Converged {
		verdict = "converged"
	}
	if status.Paused {
		verdict += ", paused"
	} else if status.State != "" && status.State != slipway.Managed {
		verdict += ", " + string(status.State)
	}
	p.linef(0, "Cluster %s, generation %d: %s; %d of %s ready",
		status.Name, status.ObservedGeneration, verdict, status.Kubernetes.ReadyNodes, count(len(status.Nodes), "node"))
	p.linef(0, "Controller: %s", cmp.Or(leader, "none is running"))
	if !status.CertificatesExpire.IsZero() {
		p.linef(0, "%s", certificateOutlook(status, now))
	}
	p.backups(status.Backup)

	rows := [][]string{{"CONDITION", "STATUS", "REASON", "MESSAGE"}}
	for _, c := range status.Conditions {
		rows = append(rows, []string{string(c.Type), string(c.Status), c.Reason, c.Message})
	}
	p.blank()
	p.table(rows)
	p.nodes(status)
	p.services(status.Nodes)
	p.etcd(status)
	p.inventory(status.Sabakan)
	p.unfinished(status)
	return p
}

func (p *page) inventory(status *slipway.SabakanStatus) {
	if status == nil || len(status.Refused)+len(status.Waits)+len(status.Warnings) == 0 {
		return
	}
	p.blank()
	p.linef(0, "Inventory:")
	for _, text := range status.Refused {
		p.linef(1, "refused: %s", text)
	}
	for _, text := range slices.Concat(status.Waits, status.Warnings) {
		p.linef(1, "%s", text)
	}
}

func (p *page) nodes(status *slipway.ClusterStatus) {
	rows := [][]string{{"NODE", "ADDRESS", "ROLE", "STATUS", "KUBELET", "SERVICES"}}
	var fine, troubled int
	for _, n := range status.Nodes {
		condition := nodeCondition(n, status.Kubernetes)
		services, healthy := describeServices(n)
		if len(status.Nodes) > maxNodeRows && !n.ControlPlane {
			if healthy && condition == "Ready" {
				fine++
				continue
			} else if len(rows) > maxNodeRows {
				troubled++
				continue
			}
		}
		role, kubelet := "worker", "-"
		if n.ControlPlane {
			role = "control-plane"
		}
		if s, ok := findService(n, service.Kubelet); ok {
			kubelet = s.Version
		}
		rows = append(rows, []string{n.Name, n.Address, role, condition, kubelet, services})
	}
	p.blank()
	p.table(rows)
	if troubled > 0 {
		p.linef(0, "and %s in trouble; see `ckecli status -o full`", count(troubled, "more worker"))
	}
	if fine > 0 {
		p.linef(0, "and %s, ready and healthy", count(fine, "worker"))
	}
}

func findService(n slipway.NodeStatus, name service.Name) (slipway.ServiceStatus, bool) {
	for _, s := range n.Services {
		if s.Name == string(name) {
			return s, true
		}
	}
	return slipway.ServiceStatus{}, false
}

func nodeCondition(n slipway.NodeStatus, kube slipway.KubernetesStatus) string {
	condition := "NotReady"
	switch {
	case kube.Unknown != "":
		condition = "Unknown"
	case n.Ready:
		condition = "Ready"
	case !n.Registered:
		condition = "NotRegistered"
	}
	if n.Leaving {
		condition += ",Leaving"
	}
	if n.State != "" && n.State != slipway.Managed {
		condition += "," + string(n.State)
	}
	return condition
}

func describeServices(n slipway.NodeStatus) (text string, healthy bool) {
	if n.Unknown != "" {
		return "unknown: " + n.Unknown, false
	}
	if len(n.Services) == 0 {
		return "none installed", false
	}
	var sick []string
	for _, s := range n.Services {
		switch {
		case !s.Running:
			sick = append(sick, s.Name+" is not running")
		case !s.Healthy:
			sick = append(sick, s.Name+": "+cmp.Or(s.Message, "not healthy"))
		}
	}
	summary := fmt.Sprintf("%d/%d healthy", len(n.Services)-len(sick), len(n.Services))
	return strings.Join(append([]string{summary}, sick...), "; "), len(sick) == 0
}

// services sums each service up over all nodes, which shows how far a rollout is.
func (p *page) services(nodes []slipway.NodeStatus) {
	type sum struct {
		healthy, installed int
		versions           map[string]int
	}
	sums := map[string]*sum{}
	for _, n := range nodes {
		for _, s := range n.Services {
			if sums[s.Name] == nil {
				sums[s.Name] = &sum{versions: map[string]int{}}
			}
			sums[s.Name].installed++
			sums[s.Name].versions[s.Version]++
			if s.Healthy {
				sums[s.Name].healthy++
			}
		}
	}
	if len(sums) == 0 {
		return
	}
	rows := [][]string{{"SERVICE", "HEALTHY", "VERSION"}}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		s := sums[name]
		versions := slices.Sorted(maps.Keys(s.versions))
		if len(versions) > 1 {
			for i, version := range versions {
				versions[i] = fmt.Sprintf("%s on %s", version, count(s.versions[version], "node"))
			}
		}
		rows = append(rows, []string{name, fmt.Sprintf("%d/%d", s.healthy, s.installed), strings.Join(versions, ", ")})
	}
	p.blank()
	p.table(rows)
}

func (p *page) etcd(status *slipway.ClusterStatus) {
	p.blank()
	if status.Etcd.Healthy {
		p.linef(0, "etcd is healthy.")
	} else {
		p.linef(0, "etcd is not healthy: %s", cmp.Or(status.Etcd.Message, "no quorum answered"))
	}
	if len(status.Etcd.Members) == 0 {
		return
	}
	names, rows := namesOf(status), [][]string{{"MEMBER", "ROLE", "VERSION", "STATE"}}
	for _, m := range status.Etcd.Members {
		role, state := "follower", "in sync"
		if m.Leader {
			role = "leader"
		} else if m.Learner {
			role = "learner"
		}
		if !m.InSync {
			state = cmp.Or(m.Message, "not in sync")
		}
		if m.NoSpace {
			state += "; NOSPACE alarm"
		}
		rows = append(rows, []string{names.describe(m.Address), role, cmp.Or(m.Version, "-"), state})
	}
	p.table(rows)
}

func (p *page) unfinished(status *slipway.ClusterStatus) {
	in, names := byState(status.Plan), namesOf(status)
	for _, state := range statesByUrgency {
		differences := in[state]
		if len(differences) == 0 {
			continue
		}
		p.blank()
		p.linef(0, "%s%s (%d):", strings.ToUpper(string(state[:1])), state[1:], len(differences))
		entries := len(differences)
		if state == slipway.DifferenceWaiting || state == slipway.DifferenceDeferred {
			waits := groupWaits(differences)
			entries = len(waits)
			for _, wait := range waits[:min(entries, maxListed)] {
				p.linef(1, "%s", wait)
			}
		} else {
			for _, d := range differences[:min(entries, maxListed)] {
				p.linef(1, "%s: %s", d.Summary, d.Reason)
				if d.Error != "" {
					p.failure(2, d, names)
				}
			}
		}
		if entries > maxListed {
			p.linef(1, "and %d more; see `ckecli status -o full`", entries-maxListed)
		}
	}
}
