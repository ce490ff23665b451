package state

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway"
)

func TestImagesResolve(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	own := func(spec string, policy corev1.PullPolicy) slipway.Images {
		return slipway.Images{CoreDNS: slipway.ImageSource{ImagePullSpec: spec, ImagePullPolicy: policy}}
	}
	for _, c := range []struct {
		cluster slipway.Cluster
		want    string
	}{
		{slipway.Cluster{ImagePullPolicy: corev1.PullAlways}, " "},
		{slipway.Cluster{ImagePullSpec: "r.example/s/"}, "r.example/s/coredns:1.2.3 IfNotPresent"},
		{slipway.Cluster{ImagePullSpec: "r.example", ImagePullPolicy: corev1.PullNever}, "r.example/coredns:1.2.3 Never"},
		{slipway.Cluster{ImagePullSpec: "r.example", ImagePullPolicy: corev1.PullNever, Images: own("", corev1.PullAlways)}, "r.example/coredns:1.2.3 Always"},
		{slipway.Cluster{ImagePullSpec: "r.example", Images: own("o.example/dns:9", "")}, "o.example/dns:9 IfNotPresent"},
		{slipway.Cluster{Images: own("o.example:5000/dns", "")}, "o.example:5000/dns:latest Always"},
		{slipway.Cluster{Images: own("docker.io/dns:latest", "")}, "docker.io/library/dns:latest Always"},
		{slipway.Cluster{Images: own("o.example/dns:latest", corev1.PullIfNotPresent)}, "o.example/dns:latest IfNotPresent"},
		{slipway.Cluster{Images: own("o.example/dns:9"+digest, "")}, "o.example/dns" + digest + " IfNotPresent"},
		{slipway.Cluster{Images: own("o.example/dns:latest"+digest, "")}, "o.example/dns" + digest + " Always"},
	} {
		image := ImageSettingsOf(&c.cluster).Resolve("1.2.3").CoreDNS
		if got := image.ImagePullSpec + " " + string(image.ImagePullPolicy); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
