package state

import (
	"cmp"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway"
)

// PauseName is the pause image's name and tag, in whichever registry.
const PauseName = "pause:1"

// CoreDNSName is the same for a version of CoreDNS.
func CoreDNSName(version string) string { return "coredns:" + version }

// ImageSettings are the cluster file's keys on where Slipway's images come from.
type ImageSettings struct {
	Folder string            `json:"folder,omitempty"`
	Policy corev1.PullPolicy `json:"policy,omitempty"`
	Each   slipway.Images    `json:"each,omitzero"`
}

// ImageSettingsOf picks them from a valid cluster.
func ImageSettingsOf(c *slipway.Cluster) ImageSettings {
	return ImageSettings{Folder: strings.TrimSuffix(c.ImagePullSpec, "/"), Policy: c.ImagePullPolicy, Each: c.Images}
}

// Resolve gives each image its policy, and the reference under which containerd lists it. A built-in one stays zero.
func (s ImageSettings) Resolve(coreDNSVersion string) slipway.Images {
	return slipway.Images{Pause: s.resolve(s.Each.Pause, PauseName), CoreDNS: s.resolve(s.Each.CoreDNS, CoreDNSName(coreDNSVersion))}
}

func (s ImageSettings) resolve(own slipway.ImageSource, name string) slipway.ImageSource {
	if own.ImagePullSpec == "" && s.Folder == "" {
		return slipway.ImageSource{}
	}
	spec, usual := cmp.Or(own.ImagePullSpec, s.Folder+"/"+name), corev1.PullIfNotPresent
	if full, err := reference.ParseDockerRef(spec); err == nil { // Otherwise the first node says what is wrong.
		// Beside a digest, only what was written still has the tag.
		if strings.HasSuffix(full.String(), ":latest") || strings.Contains(spec, ":latest@") {
			usual = corev1.PullAlways
		}
		spec = full.String()
	}
	return slipway.ImageSource{ImagePullSpec: spec, ImagePullPolicy: cmp.Or(own.ImagePullPolicy, s.Policy, usual)}
}

// PulledImages returns the images that nodes take from a registry at this generation.
func (s Settings) PulledImages() slipway.Images { return s.Images.Resolve(s.Versions.CoreDNS) }
