package server

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// maxUnhealthyNamed bounds the workers that are named for each component, so that an outage does not also flood Prometheus.
const maxUnhealthyNamed = 50

var (
	readyMetric       = gauge("cke_cluster_ready", "1 if the control plane and more than half of the nodes are ready.")
	convergedMetric   = gauge("cke_cluster_converged", "1 if the cluster is as its file describes it.")
	pausedMetric      = gauge("cke_cluster_paused", "1 between ckecli pause and ckecli resume.")
	differencesMetric = gauge("cke_differences", "Differences between the cluster and its file, by state.", "state")

	reachableMetric = gauge("cke_node_reachable", "1 if the node answers over SSH.", "node", "address", "role")
	componentMetric = gauge("cke_component_nodes", "Reachable nodes that have the component, by its health there.", "component", "health")
	unhealthyMetric = gauge("cke_component_unhealthy", "1 where a component is unhealthy: on every control plane, and on up to 50 workers.", "component", "node")

	etcdHealthyMetric = gauge("cke_etcd_healthy", "1 if a quorum of the cluster's etcd answers.")
	etcdInSyncMetric  = gauge("cke_etcd_member_in_sync", "1 if the member answers and has caught up with the leader.", "address")
	etcdLeaderMetric  = gauge("cke_etcd_member_leader", "1 if the member leads.", "address")
	etcdNoSpaceMetric = gauge("cke_etcd_member_no_space", "1 if the member has raised the NOSPACE alarm.", "address")

	certificateMetric = gauge("cke_certificate_expiry_timestamp_seconds", "Unix time at which the component's first certificate on a reachable node runs out.", "component")
	renewalMetric     = gauge("cke_certificate_renewal_timestamp_seconds", "Unix time at which the component's first certificate on a reachable node is to be renewed.", "component")
	authorityMetric   = gauge("cke_ca_expiry_timestamp_seconds", "Unix time at which the authority's certificate runs out.", "ca")
)

func collectCluster(out chan<- prometheus.Metric, status *slipway.ClusterStatus) {
	out <- flagMetric(readyMetric, status.Ready)
	out <- flagMetric(convergedMetric, status.Converged)
	out <- flagMetric(pausedMetric, status.Paused)
	differences := map[slipway.DifferenceState]int{
		slipway.DifferenceReady: 0, slipway.DifferenceRunning: 0, slipway.DifferenceWaiting: 0,
		slipway.DifferenceRetrying: 0, slipway.DifferenceFailed: 0, slipway.DifferenceDeferred: 0,
	}
	for _, d := range status.Plan {
		differences[d.State]++
	}
	for name, count := range differences {
		out <- numberMetric(differencesMetric, count, string(name))
	}

	for _, n := range status.Nodes {
		out <- flagMetric(reachableMetric, n.SSHConnected, n.Name, n.Address, role(n))
	}
	collectComponents(out, status.Nodes)
	collectBackups(out, status.Backup)

	out <- flagMetric(etcdHealthyMetric, status.Etcd.Healthy)
	for _, m := range status.Etcd.Members {
		out <- flagMetric(etcdInSyncMetric, m.InSync, m.Address)
		out <- flagMetric(etcdLeaderMetric, m.Leader, m.Address)
		out <- flagMetric(etcdNoSpaceMetric, m.NoSpace, m.Address)
	}
}

func role(n slipway.NodeStatus) string {
	switch {
	case n.Leaving:
		return "leaving"
	case n.ControlPlane:
		return "control-plane"
	}
	return "worker"
}

func collectComponents(out chan<- prometheus.Metric, nodes []slipway.NodeStatus) {
	type summary struct {
		healthy, unhealthy, named int
		expires, due              time.Time
	}
	components := map[string]summary{}
	for _, n := range nodes {
		for _, s := range n.Services {
			sum := components[s.Name]
			if s.Healthy {
				sum.healthy++
			} else {
				sum.unhealthy++
			}
			if !s.Healthy && (n.ControlPlane || sum.named < maxUnhealthyNamed) {
				out <- flagMetric(unhealthyMetric, true, s.Name, n.Name)
				if !n.ControlPlane {
					sum.named++
				}
			}
			sum.expires = plan.Earlier(sum.expires, s.CertificatesExpire)
			for _, c := range s.Certificates {
				sum.due = plan.Earlier(sum.due, c.RenewAt)
			}
			components[s.Name] = sum
		}
	}
	for name, sum := range components {
		out <- numberMetric(componentMetric, sum.healthy, name, "healthy")
		out <- numberMetric(componentMetric, sum.unhealthy, name, "unhealthy")
		if !sum.expires.IsZero() {
			out <- numberMetric(certificateMetric, sum.expires.Unix(), name)
		}
		if !sum.due.IsZero() {
			out <- numberMetric(renewalMetric, sum.due.Unix(), name)
		}
	}
}

func collectAuthorities(out chan<- prometheus.Metric, trust state.Trust) {
	for name, ca := range trust.CAs {
		if certificate := pki.SigningCertificate(ca); certificate != nil {
			out <- numberMetric(authorityMetric, certificate.NotAfter.Unix(), string(name))
		}
	}
}
