package slipway

import (
	_ "crypto/sha256" // for references by digest
	"strings"
	"unicode"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
)

// The messages of this file quote no reference, where a password may have been put by mistake.

func (v *validator) images(c *Cluster) {
	v.imagePullPolicy("image_pull_policy", c.ImagePullPolicy)
	if folder := c.ImagePullSpec; folder != "" {
		v.imageFolder("image_pull_spec", strings.TrimSuffix(folder, "/"))
	}
	seen := firstUses{}
	image := func(at string, source ImageSource) {
		v.imagePullPolicy(at+".image_pull_policy", source.ImagePullPolicy)
		if source.ImagePullSpec == "" {
			return
		}
		if problem := referenceProblem(source.ImagePullSpec); problem != "" {
			v.fail(at+".image_pull_spec", "%s; write it like registry.example.com/slipway/NAME:TAG", problem)
		} else {
			v.unique(at+".image_pull_spec", source.ImagePullSpec, seen)
		}
	}
	image("images.pause", c.Images.Pause)
	image("images.coredns", c.Images.CoreDNS)
}

func (v *validator) imagePullPolicy(at string, policy corev1.PullPolicy) {
	v.oneOf(at, string(policy), string(corev1.PullAlways), string(corev1.PullNever), string(corev1.PullIfNotPresent))
}

func (v *validator) imageFolder(at, folder string) {
	_, path, _ := strings.Cut(folder, "/")
	switch problem := referenceProblem(folder + "/coredns"); {
	case problem == "":
	case referenceProblem(folder) == "" && strings.ContainsAny(path, ":@"):
		v.fail(at, "must have no tag or digest, since it is the place of all images, such as registry.example.com/slipway; "+
			"to name one image, use images.pause.image_pull_spec or images.coredns.image_pull_spec")
	default:
		v.fail(at, "%s; write it like registry.example.com/slipway", problem)
	}
}

// referenceProblem is empty for a reference that names its registry. A runtime would look any other up at docker.io.
func referenceProblem(text string) string {
	host, _, hasPath := strings.Cut(text, "/")
	switch {
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }):
		return "must hold no blank, line break or invisible character"
	case strings.Contains(text, "://"):
		return "must have no scheme (for a registry without TLS, set plain_http in registries)"
	case hasPath && strings.Contains(host, "@"):
		return "must hold no user or password (store them with `ckecli credential set`, and name that credential in registries)"
	case !hasPath || host != "localhost" && !strings.ContainsAny(host, ".:") || !isServer(host):
		return "must begin with a registry's host in lower case, which has a dot or a port"
	}
	if _, err := reference.ParseDockerRef(text); err != nil {
		return "is not a valid image reference, whose path has at most 255 lower-case letters, digits, '.', '_', '-' and '/', and whose digest is sha256: and 64 hex digits"
	}
	return ""
}

// idlePullPolicies finds those that apply to no image.
func (v *validator) idlePullPolicies(c *Cluster) {
	if c.ImagePullSpec != "" {
		return
	}
	idle := func(at string, policy corev1.PullPolicy, specs string) {
		if policy != "" && specs == "" {
			v.fail(at, "has no effect without an image_pull_spec, since nodes assemble the built-in images themselves")
		}
	}
	pause, coreDNS := c.Images.Pause, c.Images.CoreDNS
	idle("image_pull_policy", c.ImagePullPolicy, pause.ImagePullSpec+coreDNS.ImagePullSpec)
	idle("images.pause.image_pull_policy", pause.ImagePullPolicy, pause.ImagePullSpec)
	idle("images.coredns.image_pull_policy", coreDNS.ImagePullPolicy, coreDNS.ImagePullSpec)
}
