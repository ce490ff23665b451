package slipway

import (
	"strings"
	"testing"
)

func TestImageReferences(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	const fine, noTag, noHost, invalid = "", "no tag or digest", "must begin with a registry's host", "not a valid image reference"
	for _, c := range []struct{ text, asFolder, asImage string }{
		{"registry.example/slipway", fine, fine},
		{"localhost/a/b_c", fine, fine},
		{"[2001:db8::1]:5000/a", fine, fine},
		{"registry.example:5000", fine, noHost},
		{"registry.example/slipway/", fine, invalid},
		{"registry.example:5000/pause:3.10", noTag, fine},
		{"registry.example/pause" + digest, noTag, fine},
		{"registry.example/pause:1" + digest, noTag, fine},
		{"registry.example/pause@sha256:abc", invalid, invalid},
		{"registry.example/Pause", invalid, invalid},
		{`registry.example/a"b`, invalid, invalid},
		{"registry.example/" + strings.Repeat("a", 256), invalid, invalid},
		{"registry.example:99999/a", noHost, noHost},
		{"slipway/pause", noHost, noHost},
		{"pause:latest", noHost, noHost},
		{"/", noHost, noHost},
		{"https://registry.example/a", "no scheme", "no scheme"},
		{"me:hunter2@registry.example/a", "no user or password", "no user or password"},
		{"registry.example/a\n[grpc]", "no blank", "no blank"},
		{"registry.example/a\u200b", "no blank", "no blank"},
	} {
		for want, cluster := range map[*string]*Cluster{
			&c.asFolder: {ImagePullSpec: c.text},
			&c.asImage:  {Images: Images{Pause: ImageSource{ImagePullSpec: c.text}}},
		} {
			var v validator
			v.images(cluster)
			if got := v.errs.Error(); (got == "") != (*want == fine) || !strings.Contains(got, *want) || strings.Contains(got, "hunter2") {
				t.Errorf("%q: got %q, want %q", c.text, got, *want)
			}
		}
	}
}
