package release

import "slices"

// A Component is a project whose programs are released together.
type Component string

// The components. Their values name folders in an artifact directory.
const (
	Kubernetes Component = "kubernetes"
	Etcd       Component = "etcd"
	Containerd Component = "containerd"
	Runc       Component = "runc"
	CNI        Component = "cni"
	CoreDNS    Component = "coredns"
)

// Components lists every component.
var Components = []Component{Kubernetes, Etcd, Containerd, Runc, CNI, CoreDNS}

// CNIPlugins names the standard CNI plugins for Linux.
var CNIPlugins = []string{
	"bandwidth", "bridge", "dhcp", "dummy", "firewall", "host-device", "host-local", "ipvlan", "loopback",
	"macvlan", "portmap", "ptp", "sbr", "static", "tap", "tuning", "vlan", "vrf",
}

// Programs names the programs of c that Slipway uses.
func (c Component) Programs() []string {
	switch c {
	case Kubernetes:
		return []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl"}
	case Containerd:
		return []string{"containerd", "containerd-shim-runc-v2", "ctr"}
	case CNI:
		return slices.Clone(CNIPlugins)
	case Etcd, Runc, CoreDNS:
		return []string{string(c)}
	}
	return nil
}

// A Program is one executable file. Arch is spelled as in GOARCH.
type Program struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Arch    string `json:"arch"`
}

// String returns "name/version/arch".
func (p Program) String() string {
	return p.Name + "/" + p.Version + "/" + p.Arch
}

// Component returns the component that p belongs to, or "" for an unknown name.
func (p Program) Component() Component {
	for _, c := range Components {
		if slices.Contains(c.Programs(), p.Name) {
			return c
		}
	}
	return ""
}

// Of returns the version of c, or "" for an unknown component.
func (v Versions) Of(c Component) string {
	switch c {
	case Kubernetes:
		return v.Kubernetes
	case Etcd:
		return v.Etcd
	case Containerd:
		return v.Containerd
	case Runc:
		return v.Runc
	case CNI:
		return v.CNI
	case CoreDNS:
		return v.CoreDNS
	}
	return ""
}

// Program returns the named program at its version in v. An unknown name gets
// an empty Version.
func (v Versions) Program(name, arch string) Program {
	p := Program{Name: name, Arch: arch}
	p.Version = v.Of(p.Component())
	return p
}
