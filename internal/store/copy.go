package store

import (
	"strings"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// RosterOf returns the nodes that a copy has taken into its cluster, by address.
func RosterOf(c *storefile.Copy) (map[string]state.Member, error) {
	var st state.State
	for _, e := range c.Entries {
		if key := string(e.Key); strings.HasPrefix(key, state.Prefix) {
			if err := st.Apply(state.Change{Key: key, Value: e.Value}); err != nil {
				return nil, err
			}
		}
	}
	return st.Roster, nil
}

// HostKeysOf is HostKeys for a copy.
func HostKeysOf(c *storefile.Copy) map[string]string {
	keys := map[string]string{}
	for _, e := range c.Entries {
		if address, pinned := strings.CutPrefix(string(e.Key), hostKeyPrefix); pinned {
			keys[address] = string(e.Value)
		}
	}
	return keys
}
