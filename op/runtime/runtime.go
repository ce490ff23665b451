// Package runtime describes containerd, on the nodes that brought no runtime of their own, and the
// images that every node assembles from programs, so that none needs a registry, or pulls from the user's.
package runtime

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

const containerdConfig = parts.ConfigDir + "/containerd.toml"

// Own reports whether Slipway runs the node's container runtime.
func Own(n *plan.Node) bool { return n.Report().Runtime != agentapi.RuntimeHost }

// Needs names the node's containerd if that is Slipway's and not healthy, or is empty.
func Needs(n *plan.Node) string {
	if !Own(n) {
		return ""
	}
	return n.Needs(service.Containerd)
}

// CgroupDriver is the user's choice, or that of the host's own containerd 1, or else systemd on cgroup v2.
// On v1, cgroupfs starts pods more reliably.
func CgroupDriver(host agentapi.Host, kubelet slipway.KubeletParams) string {
	if host.CgroupV2 {
		return cmp.Or(ChosenCgroupDriver(kubelet), host.UntoldDriver, "systemd")
	}
	return cmp.Or(ChosenCgroupDriver(kubelet), host.UntoldDriver, "cgroupfs")
}

// ChosenCgroupDriver is empty unless the user's kubelet configuration names one.
func ChosenCgroupDriver(kubelet slipway.KubeletParams) string {
	return parts.Peek(kubelet.Config, struct {
		CgroupDriver string `json:"cgroupDriver"`
	}{}).CgroupDriver
}

// Containerd is the container runtime.
func Containerd(*plan.View) rollout.Component {
	return rollout.Component{
		Name: service.Containerd, Phase: slipway.PhaseK8sStart, Steady: true,
		Params: func(o slipway.Options) slipway.ServiceParams { return o.Containerd },
		GroupParams: func(g slipway.NodeGroup) slipway.GroupKubeletParams {
			return slipway.GroupKubeletParams{GroupParams: g.Containerd}
		},
		Render: func(n *plan.Node, s state.Settings) service.Spec {
			return containerdSpec(n.Report().Host, s.Options.Kubelet, cmp.Or(s.ImagesInUse.Pause.ImagePullSpec, PauseImage))
		},
		Placement: func(n *plan.Node) rollout.Placement {
			if !Own(n) {
				return rollout.Absent
			}
			return rollout.Everywhere(n)
		},
		Keeps: func(n *plan.Node) string { return n.Outlives(service.Kubelet) },
	}
}

func containerdSpec(host agentapi.Host, kubelet slipway.KubeletParams, sandbox string) service.Spec {
	socket, _ := json.Marshal(kubelet.CRISocket()) // A JSON string is a TOML string.
	config := fmt.Sprintf(`version = 3
imports = ["/etc/containerd/conf.d/*.toml"]
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = %s

[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = %q

[plugins."io.containerd.cri.v1.images".registry]
config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = %t
disable_hugetlb_controller = %t

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
SystemdCgroup = %t
`, socket, sandbox, host.NoSysResource, host.NoHugetlb, CgroupDriver(host, kubelet) == "systemd")
	answers := service.Probe{Socket: kubelet.CRISocket()}
	return service.Spec{
		Programs: []service.Program{
			{Name: "containerd"}, {Name: "containerd-shim-runc-v2", Link: true}, {Name: "runc", Link: true},
		},
		Args:     []string{"--config=" + containerdConfig},
		Files:    []service.File{{Path: containerdConfig, Mode: 0o644, Content: config}},
		Dirs:     []service.Dir{{Path: "/etc/cni/net.d", Mode: 0o755}},
		Mounts:   []string{"/var/lib/containerd"},
		Modules:  []string{"overlay"},
		RunsPods: true, Readiness: answers, Liveness: answers,
	}
}
