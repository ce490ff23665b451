package dashboard

import (
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
)

// nodeDetail is fetched only for the node that somebody opens.
type nodeDetail struct {
	nodeRow
	// Checks are the ways in which the node is reached or known.
	Checks       []check           `json:"checks,omitempty"`
	Services     []serviceDetail   `json:"services,omitempty"`
	Plan         []planItem        `json:"plan,omitempty"`
	Certificates []certificate     `json:"certificates,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
}

type check struct {
	badge
	Name string `json:"name"`
}

type serviceDetail struct {
	badge
	Name       string `json:"name"`
	Version    string `json:"version"`
	Generation int64  `json:"generation"`
	Message    string `json:"message,omitempty"`
}

type certificate struct {
	badge
	Name    string    `json:"name"`
	Expires time.Time `json:"expires,omitzero"`
	RenewAt time.Time `json:"renewAt,omitzero"`
	Note    string    `json:"note,omitempty"`
	// onNodes marks the row that stands for all the nodes' certificates.
	onNodes bool
}

func (f *facts) nodeDetail(address string) (nodeDetail, bool) {
	n := f.nodes[address]
	if n == nil {
		return nodeDetail{}, false
	}
	detail := nodeDetail{nodeRow: f.row(n), Checks: f.checks(n), Labels: n.Labels}
	for _, s := range n.Services {
		detail.Services = append(detail.Services, serviceDetail{
			badge: cellBadges[f.cell(n, s.Name)], Name: s.Name, Version: s.Version, Generation: s.CurrentGeneration,
			Message: shown(joined("; ", append([]string{s.Message}, s.LastFailedErrors...)...)),
		})
		for _, c := range s.Certificates {
			detail.Certificates = append(detail.Certificates, certificate{
				badge: f.certificateState(c), Name: c.Path, Expires: c.Expires, RenewAt: c.RenewAt, Note: shown(c.Problem),
			})
		}
	}
	work := slices.Clone(f.work[address])
	slices.SortStableFunc(work, func(a, b *slipway.Difference) int { return stateRank(a.State) - stateRank(b.State) })
	for _, d := range work[:min(len(work), mostListed)] {
		detail.Plan = append(detail.Plan, newPlanItem(d))
	}
	return detail, true
}

func (f *facts) checks(n *slipway.NodeStatus) []check {
	if !f.observed {
		return nil
	}
	ssh, kube := badge{toneOK, "Connected"}, badge{toneOK, "Ready"}
	if !n.SSHConnected {
		ssh = badge{toneBad, "Not connected"}
	}
	switch {
	case f.status.Kubernetes.Unknown != "":
		kube = badge{toneUnknown, "Unknown"}
	case !n.Registered:
		kube = badge{toneBad, "Not registered"}
	case !n.Ready:
		kube = badge{toneBad, "Not Ready"}
	}
	checks := []check{{ssh, "SSH"}, {kube, "Kubernetes"}}
	for _, m := range f.status.Etcd.Members {
		if m.Address == n.Address {
			checks = append(checks, check{memberState(m), "etcd"})
		}
	}
	return checks
}
