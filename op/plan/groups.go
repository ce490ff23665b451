package plan

import (
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// memberships sorts the nodes that are in a group by the groups that they are in. The order of the file's nodes does not matter.
func memberships(c *slipway.Cluster) (all []state.Membership) {
	index := map[string]int{}
	var key []byte // Validation allows fewer groups than a byte can count.
	for _, n := range c.Nodes {
		key = key[:0]
		for i, g := range c.NodeGroups {
			if g.Matches(n) {
				key = append(key, byte(i))
			}
		}
		if len(key) == 0 {
			continue
		}
		at, known := index[string(key)]
		if !known {
			var m state.Membership
			for _, i := range key {
				m.Groups = append(m.Groups, int(i))
			}
			at, index[string(key)] = len(all), len(all)
			all = append(all, m)
		}
		all[at].Addresses = append(all[at].Addresses, n.Address)
	}
	for _, m := range all {
		slices.Sort(m.Addresses)
	}
	slices.SortFunc(all, func(a, b state.Membership) int { return slices.Compare(a.Groups, b.Groups) })
	return all
}

// grouping is what the nodes of one Membership share.
type grouping struct {
	groups  []slipway.NodeGroup
	options slipway.Options
}

// groupingOf is nil for a node in no group. It merges options once for each Membership, however many nodes that has.
func (v *View) groupingOf(n *Node, s state.Settings) *grouping {
	if len(s.Memberships) == 0 {
		return nil
	}
	byAddress, known := v.groupings[s.Generation]
	if !known {
		byAddress = map[string]*grouping{}
		for _, m := range s.Memberships {
			shared := &grouping{options: s.Options}
			for _, i := range m.Groups {
				shared.groups, shared.options = append(shared.groups, s.NodeGroups[i]), s.NodeGroups[i].Over(shared.options)
			}
			for _, address := range m.Addresses {
				byAddress[address] = shared
			}
		}
		if v.groupings == nil {
			v.groupings = map[int64]map[string]*grouping{}
		}
		v.groupings[s.Generation] = byAddress
	}
	return byAddress[n.Address]
}

// generation returns the recorded settings. One that the store lacks, as after a restore, counts as the wanted one.
func (v *View) generation(number int64) state.Settings {
	if settings, known := v.State.Settings[number]; known {
		return settings
	}
	return v.Wanted
}

// Groups returns the groups that a node was in at a generation, in the order of the file.
func (v *View) Groups(n *Node, generation int64) []slipway.NodeGroup {
	if shared := v.groupingOf(n, v.generation(generation)); shared != nil {
		return shared.groups
	}
	return nil
}

// Settings returns what a generation stands for on a node: the options have the node's groups of that time laid over them.
func (v *View) Settings(n *Node, g service.Generation) state.Settings {
	onNode := func(s state.Settings) state.Settings {
		if shared := v.groupingOf(n, s); shared != nil {
			s.Options = shared.options
		}
		return s
	}
	settings := onNode(v.generation(g.Number))
	if kept, known := v.State.Settings[g.Kept]; known {
		settings.Options.Kubelet, settings.Logging = onNode(kept).Options.Kubelet, kept.Logging
	}
	return settings
}
