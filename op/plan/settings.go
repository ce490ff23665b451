package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Newest returns the last recorded generation, or the zero value.
func Newest(s *state.State) state.Settings {
	var newest state.Settings
	for _, settings := range s.Settings {
		if settings.Generation > newest.Generation {
			newest = settings
		}
	}
	return newest
}

// Versions resolves kubernetes_version. As long as the recorded versions satisfy it they stay,
// so that a new Slipway with a newer table upgrades nothing by surprise.
func Versions(asked string, recorded release.Versions) (release.Versions, error) {
	if k := recorded.Kubernetes; k != "" && (asked == "" || asked == k || strings.HasPrefix(k, asked+".")) {
		return recorded, nil
	}
	versions, err := release.For(asked)
	if err != nil {
		return versions, fmt.Errorf("kubernetes_version: %w", err)
	}
	return versions, nil
}

// wantedSettings returns the newest generation if the file still asks for just that, and otherwise a new one.
func wantedSettings(s *state.State, now time.Time) (state.Settings, error) {
	c, newest := s.Cluster, Newest(s)
	versions, err := Versions(c.KubernetesVersion, newest.Versions)
	if err != nil {
		return state.Settings{}, err
	}
	wanted := state.Settings{
		Generation: newest.Generation, RecordedAt: newest.RecordedAt, Versions: versions,
		ServiceSubnet: c.ServiceSubnet, APIHost: c.APIEndpointHost(), Logging: c.Logging, Options: c.Options,
	}
	wanted.APIExtraNames, wanted.Pulls = c.APIExtraNames, s.WantedPulls()
	wanted.NodeGroups, wanted.Memberships = c.NodeGroups, memberships(c)
	if c.PodNetwork != nil {
		wanted.PodSubnet = c.PodNetwork.Subnet
	}
	if !SameJSON(wanted, newest) {
		wanted.Generation, wanted.RecordedAt = max(s.Generation, newest.Generation+1), now
	}
	return wanted, nil
}

// SameJSON reports whether two values would be stored alike.
func SameJSON[T any](a, b T) bool {
	encodedA, errA := json.Marshal(a)
	encodedB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(encodedA, encodedB)
}

// Recorded reports whether the wanted generation is in the store, so that nodes may move to it.
func (v *View) Recorded() bool {
	_, recorded := v.State.Settings[v.Wanted.Generation]
	return recorded
}
