package slipway

import (
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Cluster is the wanted state of a cluster: the content of cluster.yml.
type Cluster struct {
	Name                    string               `json:"name"`
	Nodes                   []Node               `json:"nodes"`
	TaintControlPlane       bool                 `json:"taint_control_plane"`
	ControlPlaneTolerations []string             `json:"control_plane_tolerations"`
	ServiceSubnet           string               `json:"service_subnet"`
	DNSServers              []string             `json:"dns_servers"`
	DNSService              string               `json:"dns_service"`
	Reboot                  Reboot               `json:"reboot"`
	Repair                  Repair               `json:"repair"`
	Sabakan                 Sabakan              `json:"sabakan"`
	Options                 Options              `json:"options"`
	TrustedRESTMappings     []TrustedRESTMapping `json:"trusted_rest_mappings,omitempty"`

	// KubernetesVersion is a minor (1.35) or a release (1.35.4), without a "v".
	KubernetesVersion string `json:"kubernetes_version,omitempty"`
	// PodNetwork is nil when the user brings a CNI plugin.
	PodNetwork *PodNetwork `json:"pod_network,omitempty"`
	Artifacts  Artifacts   `json:"artifacts,omitzero"`
	SSH        SSH         `json:"ssh,omitzero"`
	// APIEndpoint is a host, host:port or https URL that leads to the API servers.
	APIEndpoint     string          `json:"api_endpoint,omitempty"`
	ManagementState ManagementState `json:"management_state,omitempty"`
	Logging         Logging         `json:"logging,omitzero"`
	Handover        Handover        `json:"handover,omitzero"`
	// NodeGroups are laid over Options in order, each on the nodes that it matches.
	NodeGroups []NodeGroup `json:"node_groups,omitempty"`
	// AllowedNamespaces binds sync, workloads and export. An empty list allows all.
	AllowedNamespaces []string `json:"allowed_namespaces,omitempty"`
	// APIExtraNames are further DNS names and addresses for the API servers' certificates.
	APIExtraNames []string   `json:"api_extra_names,omitempty"`
	HTTPProxy     *HTTPProxy `json:"http_proxy,omitempty"`
	Registries    []Registry `json:"registries,omitempty"`

	// ImagePullSpec is the place in a registry, such as registry.example.com/slipway, from which nodes pull
	// pause:1 and coredns:VERSION. Without it, they use the images that they assemble themselves.
	ImagePullSpec string `json:"image_pull_spec,omitempty"`
	// ImagePullPolicy says when a node pulls those images. Unset, it is Always for the tag latest or no tag, and otherwise IfNotPresent.
	ImagePullPolicy corev1.PullPolicy `json:"image_pull_policy,omitempty"`
	// Images sets the same for one image at a time.
	Images Images `json:"images,omitzero"`

	// DNSClients are addresses and subnets that node DNS answers beside the node and the pods.
	DNSClients []string `json:"dns_clients,omitempty"`

	Certificates Certificates `json:"certificates,omitzero"`
	// Backup is nil if none are scheduled.
	Backup *Backup `json:"backup,omitempty"`
}

// AllowsNamespace reports whether allowed_namespaces is empty or holds the name.
func (c *Cluster) AllowsNamespace(name string) bool {
	return len(c.AllowedNamespaces) == 0 || slices.Contains(c.AllowedNamespaces, name)
}

// ControlPlanes returns the control-plane nodes, in the order of the file.
func (c *Cluster) ControlPlanes() []Node {
	var nodes []Node
	for _, n := range c.Nodes {
		if n.ControlPlane {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// FindNode returns the node with the given name, in any letter case, or either address, in any spelling.
func (c *Cluster) FindNode(addressOrName string) (Node, bool) {
	address := CanonicalAddress(addressOrName)
	for _, n := range c.Nodes {
		if n.Address == address || address != "" && n.SecondaryAddress == address || strings.EqualFold(n.Name(), addressOrName) {
			return n, true
		}
	}
	return Node{}, false
}

// ClusterDomain returns the kubelet config's clusterDomain, or "cluster.local".
func (c *Cluster) ClusterDomain() string {
	if domain := c.Options.Kubelet.Config.text("clusterDomain"); domain != "" {
		return domain
	}
	return "cluster.local"
}

// APIEndpointURL returns api_endpoint as https://host:port, or "" when it is unset.
func (c *Cluster) APIEndpointURL() string {
	if c.APIEndpoint == "" {
		return ""
	}
	return "https://" + net.JoinHostPort(splitEndpoint(c.APIEndpoint))
}

// APIEndpointHost returns the name or address in api_endpoint, or "" when it is unset.
func (c *Cluster) APIEndpointHost() string {
	host, _ := splitEndpoint(c.APIEndpoint)
	return host
}

func splitEndpoint(endpoint string) (host, port string) {
	endpoint = strings.ToLower(endpoint)
	endpoint = strings.TrimSuffix(strings.TrimPrefix(endpoint, "https://"), "/")
	if host, port, err := net.SplitHostPort(endpoint); err == nil {
		return host, port
	}
	return CanonicalAddress(endpoint), "6443"
}

// Node is one machine of the cluster.
type Node struct {
	Address      string            `json:"address"`
	Hostname     string            `json:"hostname"`
	User         string            `json:"user"`
	ControlPlane bool              `json:"control_plane"`
	Annotations  map[string]string `json:"annotations"`
	Labels       map[string]string `json:"labels"`
	Taints       []corev1.Taint    `json:"taints"`

	// SecondaryAddress is the node's address in the second family of a dual-stack cluster.
	SecondaryAddress string          `json:"secondary_address,omitempty"`
	ManagementState  ManagementState `json:"management_state,omitempty"`
	SSH              NodeSSH         `json:"ssh,omitzero"`
}

// NodeSSH says how the controller reaches one node, where that differs from the others.
type NodeSSH struct {
	// Host is dialled in place of the node's address. It may be a Host of ssh_config.
	Host    string `json:"host,omitempty"`
	Port    int    `json:"port,omitempty"`
	KeyFile string `json:"key_file,omitempty"`
}

// Name returns the name of the Kubernetes Node: the hostname, or else the address, with dashes for colons.
func (n Node) Name() string {
	if n.Hostname != "" {
		return n.Hostname
	}
	return addressAsName(n.Address)
}

// ManagementState says whether Slipway acts on a cluster, a node or a component.
// The empty value means Managed.
type ManagementState string

const (
	// Managed services are kept as cluster.yml describes them.
	Managed ManagementState = "Managed"
	// Unmanaged services are left as they are.
	Unmanaged ManagementState = "Unmanaged"
	// Removed services are stopped and removed. The data of etcd is kept.
	Removed ManagementState = "Removed"
)

// PodNetwork configures the built-in pod network.
type PodNetwork struct {
	// Subnet has the families of the cluster's ServiceSubnet, in the same order.
	Subnet               string `json:"subnet"`
	NodePrefixLength     int    `json:"node_prefix_length,omitempty"`
	NodePrefixLengthIPv6 int    `json:"node_prefix_length_ipv6,omitempty"`
}

// SSH says how the controller reaches nodes. The paths are on the controller's host.
type SSH struct {
	Port            int      `json:"port,omitempty"`
	KeyFiles        []string `json:"key_files,omitempty"`
	KnownHostsFiles []string `json:"known_hosts_files,omitempty"`
	StrictHostKeys  bool     `json:"strict_host_keys,omitempty"`
	// ConfigFiles are in the format of ssh_config. Without any, ~/.ssh/config is read.
	ConfigFiles []string `json:"config_files,omitempty"`
	Bastion     Bastion  `json:"bastion,omitzero"`
}

// Bastion is a host through which the controller reaches every node.
type Bastion struct {
	// Host may be a Host of ssh_config.
	Host    string `json:"host,omitempty"`
	User    string `json:"user,omitempty"`
	Port    int    `json:"port,omitempty"`
	KeyFile string `json:"key_file,omitempty"`
}

// Logging sets the klog flags --v and --vmodule.
type Logging struct {
	Level   *int   `json:"level,omitempty"`
	VModule string `json:"vmodule,omitempty"`
}

// Handover configures the kinds Handover and ClusterHandover.
type Handover struct {
	// Enabled installs their CRDs and has the leader carry them out. Switching it off deletes nothing.
	Enabled bool `json:"enabled"`
}

// Sabakan configures the choice of machines from a sabakan inventory.
type Sabakan struct {
	SpareNodeTaintKey string `json:"spare_node_taint_key"`
	// ReplaceControlPlaneAfterSeconds, if set, is how long a control plane may be unhealthy, unreachable or retiring.
	ReplaceControlPlaneAfterSeconds *int `json:"replace_control_plane_after_seconds,omitempty"`
}

// TrustedRESTMapping names the resource of a kind that API discovery does not know yet.
type TrustedRESTMapping struct {
	Group      string `json:"group"`
	Version    string `json:"version"`
	Kind       string `json:"kind"`
	Resource   string `json:"resource"`
	Namespaced bool   `json:"namespaced"`
}
