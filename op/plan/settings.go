package plan

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/slipway-k8s/slipway"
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

// wantedSettings returns the newest generation if the file still asks for just that, and otherwise a new one.
func wantedSettings(s *state.State, versions release.Versions, now time.Time) state.Settings {
	c, newest := s.Cluster, Newest(s)
	wanted := state.Settings{
		Generation: newest.Generation, RecordedAt: newest.RecordedAt, Versions: versions,
		ServiceSubnet: c.ServiceSubnet, APIHost: c.APIEndpointHost(), Logging: c.Logging, Options: c.Options,
	}
	wanted.APIExtraNames, wanted.Pulls = c.APIExtraNames, s.WantedPulls()
	wanted.NodeGroups, wanted.Memberships = c.NodeGroups, memberships(c)
	wanted.Images = state.ImageSettingsOf(c)
	wanted.ImagesInUse = imagesInUse(s, newest.ImagesInUse, wanted.PulledImages())
	if c.PodNetwork != nil {
		wanted.PodSubnet = c.PodNetwork.Subnet
	}
	if !SameJSON(wanted, newest) {
		wanted.Generation, wanted.RecordedAt = max(s.Generation, newest.Generation+1), now
	}
	return wanted
}

// imagesInUse stays as it was until an operation moves it. But a new cluster has nothing to lose, and
// the way back to a built-in image, which every node keeps, must not depend on the cluster's health.
func imagesInUse(s *state.State, was, pulled slipway.Images) slipway.Images {
	if s.Bootstrap == nil {
		return pulled
	}
	if pulled.Pause.ImagePullSpec == "" {
		was.Pause = pulled.Pause
	}
	if pulled.CoreDNS.ImagePullSpec == "" {
		was.CoreDNS = pulled.CoreDNS
	}
	return was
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
