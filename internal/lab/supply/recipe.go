package supply

import (
	_ "embed" // for the CoreDNS main package
	"strings"

	"github.com/slipway-k8s/slipway/internal/release"
)

//go:embed coredns.go.txt
var coreDNSMain string

// A recipe says how to build a component from its Go module.
type recipe struct {
	component release.Component
	module    string
	version   string
	// packages are the main packages to build.
	packages []string
	// main, when set, is the source of the only main package.
	main    string
	tags    string
	ldflags []string
	cgo     bool
}

func recipeFor(c release.Component, version string) recipe {
	r := recipe{component: c, version: version}
	commands := func() {
		for _, name := range c.Programs() {
			r.packages = append(r.packages, r.module+"/cmd/"+name)
		}
	}
	switch c {
	case release.Kubernetes:
		r.module = "k8s.io/kubernetes"
		commands()
		parts := strings.Split(version, ".")
		for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
			r.ldflags = append(r.ldflags, "-X", pkg+".gitVersion=v"+version, "-X", pkg+".gitMajor="+parts[0], "-X", pkg+".gitMinor="+parts[1])
		}
	case release.Etcd:
		r.module = "go.etcd.io/etcd/server/v3"
		r.packages = []string{r.module}
	case release.Containerd:
		r.module = "github.com/containerd/containerd/v2"
		commands()
		r.tags = "no_btrfs,no_devmapper,no_zfs"
		r.ldflags = []string{"-X", r.module + "/version.Version=v" + version}
	case release.Runc:
		r.module = "github.com/opencontainers/runc"
		r.packages = []string{r.module}
		// Static, so that it runs on hosts with another libc and no libseccomp.
		r.cgo, r.tags = true, "seccomp,netgo,osusergo"
		r.ldflags = []string{"-linkmode=external", "-extldflags=-static"}
	case release.CNI:
		r.module = "github.com/containernetworking/plugins"
		for _, name := range c.Programs() {
			r.packages = append(r.packages, r.module+"/plugins/"+cniGroup(name)+"/"+name)
		}
		r.ldflags = []string{"-X", r.module + "/pkg/utils/buildversion.BuildVersion=v" + version}
	case release.CoreDNS:
		r.module = "github.com/coredns/coredns"
		r.main, r.packages = coreDNSMain, []string{"."}
	}
	return r
}

func cniGroup(plugin string) string {
	switch plugin {
	case "dhcp", "host-local", "static":
		return "ipam"
	case "bandwidth", "firewall", "portmap", "sbr", "tuning", "vrf":
		return "meta"
	}
	return "main"
}

// stagingVersion is the version of the k8s.io libraries that go with a Kubernetes recipe.
func (r recipe) stagingVersion() string {
	return "v0" + strings.TrimPrefix(r.version, "1")
}

// shareable returns those of Slipway's own requirements that r can be built
// with. Equal library versions let Go reuse what it compiled for Slipway.
func (r recipe) shareable(product []requirement) []requirement {
	var shared []requirement
	for _, req := range product {
		switch {
		case r.component == release.Kubernetes && req.Path == "k8s.io/client-go" && req.Version != r.stagingVersion():
			return nil // Its libraries move in step with one another.
		case req.Path == r.module, r.component == release.Etcd && strings.HasPrefix(req.Path, "go.etcd.io/"):
			// These would change the version of the program itself.
		default:
			shared = append(shared, req)
		}
	}
	return shared
}
