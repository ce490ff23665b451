package slipway

import "time"

// NodeStatus is what is known of one machine.
type NodeStatus struct {
	Address      string `json:"address"`
	Name         string `json:"name"`
	ControlPlane bool   `json:"control_plane"`
	// Leaving means that the node is no longer in the cluster file.
	Leaving      bool `json:"leaving,omitempty"`
	SSHConnected bool `json:"ssh_connected"`
	// Unknown says why Services is not known.
	Unknown string          `json:"unknown,omitempty"`
	State   ManagementState `json:"state"`
	// Registered and Ready describe the Node object, and Labels are its labels.
	Registered bool              `json:"registered"`
	Ready      bool              `json:"ready"`
	Labels     map[string]string `json:"labels,omitempty"`
	// EtcdHasData and EtcdIsAddedMember are both true on a full member of etcd.
	EtcdHasData       bool            `json:"etcd_has_data,omitempty"`
	EtcdIsAddedMember bool            `json:"etcd_is_added_member,omitempty"`
	Services          []ServiceStatus `json:"services"`
}

// ServiceStatus is the state of one systemd unit, cke-<Name>.service.
type ServiceStatus struct {
	Name    string `json:"name"`
	Running bool   `json:"running"`
	Healthy bool   `json:"healthy"`
	// Message says why the service is not healthy.
	Message     string   `json:"message,omitempty"`
	Version     string   `json:"version"`
	Digest      string   `json:"digest"`
	BuiltInArgs []string `json:"built_in_args,omitempty"`
	// ExtraArgs are the user's arguments, with the values of those that look secret hidden.
	ExtraArgs []string `json:"extra_args,omitempty"`
	// Config is the configuration file of kubelet, kube-proxy or kube-scheduler, if it is as Slipway wrote it.
	Config ComponentConfig `json:"config,omitempty"`
	// CurrentGeneration last worked here. TargetGeneration is being applied, or is 0.
	CurrentGeneration    int64    `json:"current_generation"`
	TargetGeneration     int64    `json:"target_generation,omitempty"`
	LastFailedGeneration int64    `json:"last_failed_generation,omitempty"`
	LastFailedErrors     []string `json:"last_failed_errors,omitempty"`
	// CertificatesExpire is when the service's first certificate runs out.
	CertificatesExpire time.Time           `json:"certificates_expire,omitzero"`
	Certificates       []CertificateStatus `json:"certificates,omitempty"`
}

// CertificateStatus describes one certificate on a node.
type CertificateStatus struct {
	Path string `json:"path"`
	// CA names the authority that is meant to sign it.
	CA string `json:"ca"`
	// Problem says why it cannot be read. The rest is then empty.
	Problem    string `json:"problem,omitempty"`
	CommonName string `json:"common_name,omitempty"`
	// Names are the DNS names and addresses that it is good for.
	Names []string `json:"names,omitempty"`
	// RenewAt is zero if it ends with its CA, so that a new one would last no longer.
	RenewAt time.Time `json:"renew_at,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// EtcdStatus describes the etcd that holds Kubernetes' data.
type EtcdStatus struct {
	// Healthy means that a quorum answered. Only then is Members certain.
	Healthy bool `json:"healthy"`
	// Message says why etcd is not healthy.
	Message string       `json:"message,omitempty"`
	Members []EtcdMember `json:"members"`
}

// EtcdMember is one entry of etcd's member list.
type EtcdMember struct {
	ID uint64 `json:"id,string"`
	// Address is the host of the member's peer URL.
	Address string `json:"address"`
	// Started is false for a member that was added and has never been heard from.
	Started bool `json:"started"`
	Learner bool `json:"learner"`
	Leader  bool `json:"leader"`
	// InSync means that the member answers, follows the leader and has caught up with it.
	InSync bool `json:"in_sync"`
	// Message says why the member is not in sync.
	Message string `json:"message,omitempty"`
	Version string `json:"version,omitempty"`
	// NoSpace means that the member has raised the NOSPACE alarm, so etcd refuses writes.
	NoSpace bool `json:"no_space,omitempty"`
}

// KubernetesStatus is what the API server said.
type KubernetesStatus struct {
	// Unknown says why the rest is not known.
	Unknown string `json:"unknown,omitempty"`
	// ControlPlaneReady means that the controller manager has made kube-system's default ServiceAccount.
	ControlPlaneReady bool `json:"control_plane_ready"`
	ReadyNodes        int  `json:"ready_nodes"`
	// DNSAddress is the cluster IP of cluster DNS, and DNSReplicas counts its available pods.
	DNSAddress  string `json:"dns_address,omitempty"`
	DNSReplicas int    `json:"dns_replicas"`
	// APIEndpoints and EtcdEndpoints are the ready addresses behind the Services kubernetes and cke-etcd.
	APIEndpoints  []string         `json:"api_endpoints,omitempty"`
	EtcdEndpoints []string         `json:"etcd_endpoints,omitempty"`
	Resources     []ResourceStatus `json:"resources,omitempty"`
}

// ResourceStatus is the state of one object that Slipway keeps in Kubernetes.
type ResourceStatus struct {
	// Key is Kind/name or Kind/namespace/name.
	Key    string `json:"key"`
	Exists bool   `json:"exists"`
	// Applied means that the object is as Slipway's last server-side apply left it.
	Applied bool `json:"applied"`
	// Failed means that a resource needs a person, and Message says why it is not applied.
	Failed  bool   `json:"failed,omitempty"`
	Message string `json:"message,omitempty"`
}
