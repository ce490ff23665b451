// Package observed holds what one look at the cluster found, as plain data. Every part is known, or
// unknown with a reason, and unknown is never to be read as absent. Holders must not change the values.
package observed

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Cluster is one look at everything.
type Cluster struct {
	// AuthorityOutage says why no certificate can be had now, such as a sealed Vault, or is empty.
	AuthorityOutage string

	// Nodes has an entry for each address in the cluster file or the roster.
	Nodes map[string]Node
	Etcd  Etcd
	Kube  Kube
	// Verdicts holds the results of the queues' checks. One that has yet to run is missing, or the zero value.
	Verdicts map[string]Verdict
	Outages  Outages
	// Store is nil without a key file to seal copies with.
	Store *Store
	// UpgradeCheck is the zero value while there is nothing to check.
	UpgradeCheck UpgradeCheck
	// Sabakan is nil unless an inventory is followed.
	Sabakan *slipway.SabakanStatus
}

// Node is a machine as seen over SSH.
type Node struct {
	// Report is nil while the node is unknown.
	Report *agentapi.Report
	// Unknown says what is wrong and what to do about it, without naming the node.
	Unknown string
	// Connecting means that the first try is still under way, so Unknown is no fault yet.
	Connecting bool
	// Foreign means that the machine belongs to another cluster or has another host key. It is sent nothing.
	Foreign bool
	// Taken is set with Foreign when another cluster, installer or node is known to use the machine. A new host key does not show that.
	Taken bool
	// NoAgent means that the machine took the login, but the controller has no cke-node for it. That is no outage of the machine.
	NoAgent bool
}

// Unreachable reports whether the node was tried, and does not answer as ours. One that only lacks an agent has answered.
func (n Node) Unreachable() bool { return n.Report == nil && !n.Connecting && !n.NoAgent }

// Etcd is the managed etcd as its members describe it.
type Etcd struct {
	slipway.EtcdStatus
	// Space holds the database sizes of the members that answered, by address.
	Space map[string]EtcdSpace
}

// EtcdSpace is the size of a member's database, in bytes.
type EtcdSpace struct{ Size, InUse, Quota int64 }

// Kube is the content of the watches on the API server.
type Kube struct {
	// Unknown says why the rest is empty.
	Unknown string
	// ControlPlaneReady means that kube-system's default ServiceAccount exists.
	ControlPlaneReady bool
	// Nodes holds the Node objects by name.
	Nodes map[string]KubeNode
	// Objects holds those of the watched objects that exist, by ObjectRef.Key.
	Objects map[string]state.Object
	// Kinds holds the objects that Slipway has applied, for each kind among the user's resources.
	Kinds map[schema.GroupVersionKind]Kind
	// DNSReplicas counts the available pods of Deployment kube-system/cluster-dns.
	DNSReplicas int
	// DNSRolling means that some of them are from an older template.
	DNSRolling bool
	// DNSTrouble says what keeps one of those pods from running, if Kubernetes knows.
	DNSTrouble string
	// UpstreamDNS is the cluster IP of the Service that dns_service names, if it has one.
	UpstreamDNS string
	// APIEndpoints and EtcdEndpoints are the sorted ready addresses of the slices default/kubernetes and kube-system/cke-etcd.
	APIEndpoints, EtcdEndpoints []string
}

// KubeNode is the part of a Node object that decisions need.
type KubeNode struct {
	UID             string
	ResourceVersion string
	Ready           bool
	// BootID is the boot that its kubelet last reported from.
	BootID string
	// KubeletVersion is the one that it last reported, without a "v".
	KubeletVersion string
	// Message says why the Node is not Ready.
	Message       string
	Unschedulable bool
	PodCIDR       string
	Marks         Marks
}

// Marks are what people put on a Node.
type Marks struct {
	Labels      map[string]string
	Annotations map[string]string
	Taints      []corev1.Taint
}

// ObjectRef names a Kubernetes object.
type ObjectRef struct {
	Group, Version, Resource, Kind string
	Namespace, Name                string
}

// Key is Kind/name or Kind/namespace/name.
func (r ObjectRef) Key() string {
	if r.Namespace == "" {
		return r.Kind + "/" + r.Name
	}
	return r.Kind + "/" + r.Namespace + "/" + r.Name
}
