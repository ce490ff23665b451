package op

import (
	"cmp"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/backup"
	"github.com/slipway-k8s/slipway/op/dns"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/resource"
)

// configVersion is CKE's number for its layout, which programs that read the status expect.
const configVersion = "2"

var phaseOrder = []slipway.Phase{
	slipway.PhaseRivers, slipway.PhaseEtcdBootAborted, slipway.PhaseEtcdBoot, slipway.PhaseEtcdStart, slipway.PhaseEtcdWait,
	slipway.PhaseK8sStart, slipway.PhaseEtcdMaintain, slipway.PhaseK8sMaintain, slipway.PhaseStopCP,
	slipway.PhaseUncordonNodes, slipway.PhaseRepairMachines, slipway.PhaseRebootNodes,
}

// Status describes a pass. The differences are the plan as the Scheduler describes it, and
// earlier holds the conditions of the pass before, whose times carry over.
func Status(v *plan.View, p *plan.Plan, differences []slipway.Difference, earlier []slipway.Condition) slipway.ClusterStatus {
	status := slipway.ClusterStatus{
		ConfigVersion: configVersion, Name: v.Cluster.Name, ObservedGeneration: v.State.Generation,
		State: v.Management(nil, ""), Paused: v.State.Paused, Plan: differences,
		Converged: !slices.ContainsFunc(differences, slipway.Difference.Outstanding),
		Etcd:      v.Seen.Etcd.EtcdStatus, Kubernetes: kubernetesStatus(v, p), Sabakan: v.Seen.Sabakan,
		UpgradeFindings: v.Seen.UpgradeCheck.Findings,
	}
	if status.Paused {
		status.State = slipway.Unmanaged
	}
	status.Nodes = slices.Grow(status.Nodes, len(v.Nodes))
	for _, n := range v.Nodes {
		node := nodeStatus(v, n, p.Services[n.Address])
		status.Nodes = append(status.Nodes, node)
		if node.Ready && !n.Leaving {
			status.Kubernetes.ReadyNodes++
		}
		for _, s := range node.Services {
			status.CertificatesExpire = plan.Earlier(status.CertificatesExpire, s.CertificatesExpire)
			for _, c := range s.Certificates {
				status.CertificatesDue = plan.Earlier(status.CertificatesDue, c.RenewAt)
			}
		}
	}
	status.Ready = status.Kubernetes.ControlPlaneReady && status.Kubernetes.ReadyNodes > len(v.Cluster.Nodes)/2
	status.Phase = phase(p, status.Converged)
	if status.State == slipway.Managed {
		status.CurrentVersion, status.TargetVersion = versionAvailability(v, status)
	}
	describeQueues(v, p, &status)
	status.Backup = backup.Status(v)
	status.TaskSummary = taskSummary(status)
	status.Conditions = conditions(v, p, status, earlier)
	return status
}

// phase is the most urgent one among the differences. Unlike CKE's, it is "completed" only when nothing is wrong.
func phase(p *plan.Plan, converged bool) slipway.Phase {
	present := map[slipway.Phase]bool{}
	for _, o := range p.Operations {
		present[o.Phase] = present[o.Phase] || !o.Deferred
	}
	if present[slipway.PhaseEtcdBootAborted] {
		return slipway.PhaseEtcdBootAborted
	}
	for _, phase := range phaseOrder {
		if present[phase] {
			return phase
		}
	}
	if converged {
		return slipway.PhaseCompleted
	}
	return slipway.PhaseK8sMaintain
}

func nodeStatus(v *plan.View, n *plan.Node, services []slipway.ServiceStatus) slipway.NodeStatus {
	object, registered := v.Seen.Kube.Nodes[n.Name()]
	return slipway.NodeStatus{
		Address: n.Address, Name: n.Name(), ControlPlane: n.ControlPlane, Leaving: n.Leaving,
		SSHConnected: n.Report() != nil, Unknown: n.Seen.Unknown, State: v.Management(&plan.Node{Node: n.Node}, ""),
		Registered: registered, Ready: object.Ready, Labels: object.Marks.Labels, Services: services,
		EtcdHasData: etcd.HasData(v, n),
		EtcdIsAddedMember: slices.ContainsFunc(v.Seen.Etcd.Members, func(m slipway.EtcdMember) bool {
			return m.Address == n.Address && m.Started && !m.Learner
		}),
	}
}

func kubernetesStatus(v *plan.View, p *plan.Plan) slipway.KubernetesStatus {
	kube := v.Seen.Kube
	status := slipway.KubernetesStatus{
		Unknown: kube.Unknown, ControlPlaneReady: kube.ControlPlaneReady, DNSReplicas: kube.DNSReplicas,
		APIEndpoints: kube.APIEndpoints, EtcdEndpoints: kube.EtcdEndpoints, Resources: p.Resources,
	}
	if _, exists := kube.Objects["Service/kube-system/cluster-dns"]; exists {
		status.DNSAddress = dns.ClusterAddress(v.Cluster).String()
	}
	return status
}

// versionAvailability counts nodes by their kubelet's version. There is a target only while some run another than the wanted one.
func versionAvailability(v *plan.View, status slipway.ClusterStatus) (current, target *slipway.VersionAvailability) {
	wanted := v.Course.Goal().Kubernetes
	versions := map[string]*slipway.VersionAvailability{wanted: {Version: wanted}}
	pending := map[string]bool{}
	for _, d := range status.Plan {
		pending[d.Node] = pending[d.Node] || d.Service != "" && d.State != slipway.DifferenceDeferred
		if d.State == slipway.DifferenceFailed && len(versions[wanted].Errors) < mostErrors {
			versions[wanted].Errors = append(versions[wanted].Errors, d.Summary+": "+d.Error)
		}
	}
	for _, n := range status.Nodes {
		for _, s := range n.Services {
			if n.Leaving || s.Name != string(service.Kubelet) && s.Name != string(service.APIServer) {
				continue
			}
			count := cmp.Or(versions[s.Version], &slipway.VersionAvailability{Version: s.Version})
			versions[s.Version] = count
			if s.Name == string(service.Kubelet) && (s.Version != wanted || !pending[n.Address]) {
				count.UpdatedReplicas++
				if n.Ready {
					count.ReadyReplicas++
				}
			}
		}
	}
	for _, ref := range resource.Refs() {
		if written, ok := v.State.Objects[ref.Key()]; ok {
			versions[wanted].Generations = append(versions[wanted].Generations, slipway.ObjectGeneration{
				Group: ref.Group, Resource: ref.Resource, Namespace: ref.Namespace, Name: ref.Name, LastGeneration: written.Result.Generation,
			})
		}
	}
	for _, version := range slices.Sorted(maps.Keys(versions)) {
		if version != wanted {
			return versions[version], versions[wanted]
		}
	}
	return versions[wanted], nil
}
