package controlplane

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

const (
	managerKubeconfig   = "/etc/kubernetes/controller-manager/kubeconfig"
	schedulerKubeconfig = "/etc/kubernetes/scheduler/kubeconfig"
	schedulerConfig     = "/etc/kubernetes/scheduler/config.yml"
)

// ControllerManager is kube-controller-manager.
func ControllerManager(v *plan.View) rollout.Component {
	c := controller(v, service.ControllerManager)
	c.Params = func(o slipway.Options) slipway.ServiceParams { return o.ControllerManager }
	c.Render = func(n *plan.Node, s state.Settings) service.Spec {
		spec := controllerSpec(v, n.Node, service.ControllerManager, managerKubeconfig, 10257)
		spec.Files = append(append(spec.Files, signingKey(v.State.Trust)), parts.TokenSigner(v.State.Trust)...)
		spec.Args = append(spec.Args,
			"--kubeconfig="+managerKubeconfig,
			"--cluster-name="+v.Cluster.Name,
			"--service-cluster-ip-range="+s.ServiceSubnet,
			"--root-ca-file="+parts.KubernetesCA,
			"--service-account-private-key-file="+ServiceAccountKey,
			"--use-service-account-credentials=true",
			// The default of 20 makes its start take seconds, and starves a large cluster. The API server's fairness still applies.
			"--kube-api-qps=100", "--kube-api-burst=200",
			"--profiling=false",
		)
		return spec
	}
	return c
}

// Scheduler is kube-scheduler.
func Scheduler(v *plan.View) rollout.Component {
	type defaults struct {
		parts.TypeMeta
		EnableProfiling bool `json:"enableProfiling"`
	}
	type election struct {
		LeaderElect bool `json:"leaderElect"`
	}
	type forced struct {
		ClientConnection parts.ClientConnection `json:"clientConnection"`
		LeaderElection   election               `json:"leaderElection"`
	}
	c := controller(v, service.Scheduler)
	c.ConfigPath = schedulerConfig
	c.Params = func(o slipway.Options) slipway.ServiceParams { return o.Scheduler.ServiceParams }
	c.Render = func(n *plan.Node, s state.Settings) service.Spec {
		spec := controllerSpec(v, n.Node, service.Scheduler, schedulerKubeconfig, 10259)
		spec.Args = append(spec.Args, "--config="+schedulerConfig)
		spec.Files = append(spec.Files, parts.ConfigFile(schedulerConfig,
			defaults{TypeMeta: parts.TypeMeta{APIVersion: "kubescheduler.config.k8s.io/v1", Kind: "KubeSchedulerConfiguration"}},
			s.Options.Scheduler.Config,
			forced{ClientConnection: parts.ClientConnection{Kubeconfig: schedulerKubeconfig}, LeaderElection: election{LeaderElect: true}},
		))
		return spec
	}
	return c
}

// controller describes what the controller manager and the scheduler have in common.
func controller(v *plan.View, name service.Name) rollout.Component {
	return rollout.Component{
		Name: name, Phase: slipway.PhaseK8sStart, Klog: true,
		Placement: func(n *plan.Node) rollout.Placement {
			if !n.ControlPlane && n.Has(name) && !runsOnControlPlane(v, name) {
				return rollout.Lingering
			}
			return rollout.OnControlPlanes(n)
		},
		// Started before an API server is ready, the controller manager exits holding its lease.
		Needs: func(n *plan.Node) string { return cmp.Or(v.NeedsAPI(), n.Needs(service.Rivers)) },
	}
}

func runsOnControlPlane(v *plan.View, name service.Name) bool {
	for _, n := range v.ControlPlanes {
		if n.Healthy(name) {
			return true
		}
	}
	return false
}

func controllerSpec(v *plan.View, n slipway.Node, name service.Name, kubeconfig string, port int) service.Spec {
	client := parts.ClientCertificate(fmt.Sprintf("%s/%s", parts.PKI, name), service.CAKubernetes, "system:"+string(name))
	serving := service.Certificate{Path: client.Path + "-server", CA: service.CAKubernetes, Reload: service.ReloadsAtOnce, Identity: service.Identity{
		CommonName: string(name), Server: true, Addresses: append([]netip.Addr{parts.Loopback}, n.Addresses()...),
	}}
	health := service.Probe{URL: fmt.Sprintf("https://127.0.0.1:%d/healthz", port), CAFile: parts.KubernetesCA}
	return service.Spec{
		Programs: []service.Program{{Name: string(name)}},
		Args: []string{
			"--authentication-kubeconfig=" + kubeconfig,
			"--authorization-kubeconfig=" + kubeconfig,
			"--tls-cert-file=" + serving.Path + ".crt",
			"--tls-private-key-file=" + serving.Path + ".key",
			oldestTLS,
		},
		Files:        []service.File{parts.CAFile(parts.KubernetesCA, v.State.Trust, service.CAKubernetes), parts.Kubeconfig(kubeconfig, v.Cluster.Name, client.Path)},
		Certificates: []service.Certificate{client, serving},
		After:        []service.Name{service.Rivers, service.APIServer},
		Readiness:    health,
		Liveness:     health,
	}
}
