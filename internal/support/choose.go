package support

import (
	"slices"

	"github.com/slipway-k8s/slipway"
)

// Choose returns up to most nodes: the control planes, the workers in trouble, and then others.
// Among those in trouble, one that answers comes first, since it has something to tell.
func Choose(nodes []slipway.Node, status slipway.ClusterStatus, most int) []slipway.Node {
	const controlPlane, failed, unwell, silent, well = 0, 1, 2, 3, 4
	hasFailed := map[string]bool{}
	for _, d := range status.Plan {
		hasFailed[d.Node] = hasFailed[d.Node] || d.Error != "" || d.State == slipway.DifferenceFailed
	}
	ranks := map[string]int{}
	for _, n := range status.Nodes {
		switch {
		case !n.SSHConnected:
			ranks[n.Address] = silent
		case hasFailed[n.Address] || hasFailed[n.Name]:
			ranks[n.Address] = failed
		case !n.Ready && status.Kubernetes.Unknown == "" || n.Unknown != "" || slices.ContainsFunc(n.Services, func(s slipway.ServiceStatus) bool { return !s.Healthy }):
			ranks[n.Address] = unwell
		}
	}
	rank := func(n slipway.Node) int {
		if n.ControlPlane {
			return controlPlane
		} else if r, troubled := ranks[n.Address]; troubled {
			return r
		}
		return well
	}
	sorted := slices.Clone(nodes)
	slices.SortStableFunc(sorted, func(a, b slipway.Node) int { return rank(a) - rank(b) })
	return sorted[:min(most, len(sorted))]
}
