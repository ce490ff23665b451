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

// Slipway is the component of cke-node, whose version no Kubernetes version decides.
const Slipway Component = "slipway"

// NodeAgent is the name of Slipway's own program for nodes.
const NodeAgent = "cke-node"

// Components lists every component that Versions holds.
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
	case Slipway:
		return []string{NodeAgent}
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

// Path is the program's place in an artifact directory, with slashes.
func (p Program) Path() string {
	return string(p.Component()) + "/" + p.Version + "/" + p.Arch + "/" + p.Name
}

// Component returns the component that p belongs to, or "" for an unknown name.
func (p Program) Component() Component {
	if p.Name == NodeAgent {
		return Slipway
	}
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
