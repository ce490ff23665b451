package smoke

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/smoke/probe"
)

// path is a try by one node's pod to reach another's, in one family.
type path struct {
	from, to *node
	probe.Result
}

// peersOf are the next node in the ring, and the one opposite, which is likely in another rack.
func peersOf(ring []*node, i int) []*node {
	if len(ring) < 2 {
		return nil
	}
	return slices.Compact([]*node{ring[(i+1)%len(ring)], ring[(i+(len(ring)+1)/2)%len(ring)]})
}

func (r *run) checkNetwork(ctx context.Context) error {
	ring := r.passing(Pod)
	tried := make([][]path, len(ring))
	each(ctx, ring, func(i int, n *node) {
		var paths []path
		var probes []probe.Probe
		for _, peer := range peersOf(ring, i) {
			for _, address := range peer.addresses {
				paths = append(paths, path{from: n, to: peer})
				probes = append(probes, probe.Probe{Fetch: netip.AddrPortFrom(address, probe.Port), Servers: []string{r.serverName(peer)}})
			}
		}
		if results, ran := r.probeFrom(ctx, n, probes); ran {
			for j := range paths {
				paths[j].Result = results[j]
			}
			tried[i] = paths
		}
	})
	// Half of the paths would put the blame on the wrong nodes.
	if ctx.Err() == nil {
		paths := slices.DeleteFunc(slices.Concat(tried...), func(p path) bool { return !p.to.passed(Pod) })
		judgeNetwork(r.passing(Pod), paths, r.networkRemedy())
	}
	return nil
}

// judgeNetwork blames each failed path on the end that has the greater share of failed paths, or on both if neither has.
// So one broken node fails alone, and not with all that tried to reach it.
func judgeNetwork(ring []*node, paths []path, remedy string) {
	all, failed, reaches := map[*node]int{}, map[*node]int{}, map[*node]bool{}
	for _, p := range paths {
		reaches[p.from] = reaches[p.from] || p.Passed
		for _, end := range []*node{p.from, p.to} {
			all[end]++
			if !p.Passed {
				failed[end]++
			}
		}
	}
	blamed := map[*node][]path{}
	for _, p := range paths {
		if p.Passed {
			continue
		}
		from, to := failed[p.from]*all[p.to], failed[p.to]*all[p.from]
		if from >= to {
			blamed[p.from] = append(blamed[p.from], p)
		}
		if to >= from {
			blamed[p.to] = append(blamed[p.to], p)
		}
	}
	for _, n := range ring {
		switch {
		case len(blamed[n]) > 0:
			n.fail(Network, describePaths(blamed[n]), remedy)
		case reaches[n]:
			n.pass(Network)
		case !n.passed(Exec):
		case len(ring) == 1:
			n.skip(Network, "it needs a pod on a second node")
		default:
			n.skip(Network, "the nodes that it tried have failed")
		}
	}
}

func describePaths(failed []path) string {
	var ways []string
	for _, p := range failed {
		ways = append(ways, "from "+p.from.name+" to "+p.to.name)
	}
	return fmt.Sprintf("pods get no traffic through %s: %s", strings.Join(slices.Compact(ways), ", "), failed[0].Error)
}
