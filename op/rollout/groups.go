package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// groupChange says, as the end of a reason, what node groups have to do with the way from one generation
// to another. It is empty if they have nothing to do with it.
func (r *rollout) groupChange(n *plan.Node, from, to service.Generation) string {
	was, now := r.shaping(n, cmp.Or(from.Kept, from.Number)), r.shaping(n, cmp.Or(to.Kept, to.Number))
	if before, after := groupNames(was), groupNames(now); before != after {
		return fmt.Sprintf("; node groups: %s, wanted %s", before, after)
	}
	var changed []slipway.NodeGroup
	for i, g := range now {
		if !plan.SameJSON(r.GroupParams(was[i]), r.GroupParams(g)) {
			changed = append(changed, g)
		}
	}
	if len(changed) == 0 {
		return ""
	}
	return "; changed node groups: " + groupNames(changed)
}

// shaping returns those of a node's groups that have settings for the component.
func (r *rollout) shaping(n *plan.Node, generation int64) []slipway.NodeGroup {
	if r.GroupParams == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Groups(n, generation)), func(g slipway.NodeGroup) bool {
		p := r.GroupParams(g)
		return len(p.ExtraArgs)+len(p.ExtraEnv)+len(p.ExtraFiles)+len(p.Config) == 0
	})
}

func groupNames(groups []slipway.NodeGroup) string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.Name
	}
	return cmp.Or(strings.Join(names, "+"), "none")
}
