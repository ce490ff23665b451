package artifact

import (
	"net/url"
	"path"
	"strings"

	"github.com/slipway-k8s/slipway/internal/release"
)

// An asset is one official download. Locations are URLs without the scheme.
type asset struct {
	location string
	checksum string
	programs []string
	// folder is where the programs are in a gzipped tar file. It is empty if the asset is the program itself.
	folder string
}

func (a asset) name() string { return path.Base(a.location) }

func assetOf(p release.Program) asset {
	v, arch := p.Version, p.Arch
	github := func(repo, name string) string {
		return "github.com/" + repo + "/releases/download/v" + v + "/" + name
	}
	a := asset{programs: p.Component().Programs()}
	switch p.Component() {
	case release.Kubernetes:
		a.location = "dl.k8s.io/release/v" + v + "/bin/linux/" + arch + "/" + p.Name
		a.checksum = a.location + ".sha256"
		a.programs = []string{p.Name}
	case release.Etcd:
		a.folder = "etcd-v" + v + "-linux-" + arch
		a.location = github("etcd-io/etcd", a.folder+".tar.gz")
		a.checksum = github("etcd-io/etcd", "SHA256SUMS")
	case release.Containerd:
		// The default build needs a recent glibc on the node.
		a.location = github("containerd/containerd", "containerd-static-"+v+"-linux-"+arch+".tar.gz")
		a.checksum, a.folder = a.location+".sha256sum", "bin"
	case release.Runc:
		a.location = github("opencontainers/runc", "runc."+arch)
		a.checksum = github("opencontainers/runc", "runc.sha256sum")
	case release.CNI:
		a.location = github("containernetworking/plugins", "cni-plugins-linux-"+arch+"-v"+v+".tgz")
		a.checksum, a.folder = a.location+".sha256", "."
	case release.CoreDNS:
		a.location = github("coredns/coredns", "coredns_"+v+"_linux_"+arch+".tgz")
		a.checksum, a.folder = a.location+".sha256", "."
	case release.Slipway:
		// Only mirrors have it, as a copy of what `make dist` writes.
		a.location, a.checksum = "slipway/"+v+"/"+agentFileName(arch), "slipway/"+v+"/SHA256SUMS"
	}
	return a
}

// A site serves assets. Its credentials are kept out of its URLs, which errors quote.
type site struct {
	prefix string
	user   *url.Userinfo
}

func (s site) url(location string) string { return s.prefix + location }

// parseMirror returns the official sites for an empty mirror.
func parseMirror(mirror string) (site, error) {
	if mirror == "" {
		return site{prefix: "https://"}, nil
	}
	// The errors quote neither the URL nor the parser, since a password could be in them.
	if strings.Contains(mirror, "@") {
		return site{}, permanentf("the artifact mirror's URL must hold no user or password: store them with `ckecli credential set NAME`, and set artifacts.credential")
	}
	u, err := url.Parse(mirror)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(mirror, "?#") {
		return site{}, permanentf("the artifact mirror is not a URL like https://host[/path]: correct it")
	}
	return site{prefix: strings.TrimRight(u.String(), "/") + "/"}, nil
}
