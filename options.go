package slipway

import (
	"io/fs"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/defaults"
)

// The two defaults that are filled in when a file is read, and so are stored.
const (
	DefaultEtcdVolumeName = "etcd-cke"
	DefaultCRIEndpoint    = "/run/containerd/containerd.sock"
)

// Options holds the settings of each component.
type Options struct {
	Etcd              EtcdParams      `json:"etcd"`
	Rivers            ServiceParams   `json:"rivers"`
	EtcdRivers        ServiceParams   `json:"etcd-rivers"`
	APIServer         APIServerParams `json:"kube-api"`
	ControllerManager ServiceParams   `json:"kube-controller-manager"`
	Scheduler         SchedulerParams `json:"kube-scheduler"`
	Proxy             ProxyParams     `json:"kube-proxy"`
	Kubelet           KubeletParams   `json:"kubelet"`

	Containerd ServiceParams `json:"containerd,omitzero"`
	NodeDNS    ServiceParams `json:"node-dns,omitzero"`
}

// ServiceParams holds the settings that every component takes.
type ServiceParams struct {
	// ExtraArgs is as the user wrote it. Pass a program the result of Args.
	ExtraArgs  []string          `json:"extra_args"`
	ExtraBinds []Mount           `json:"extra_binds"`
	ExtraEnv   map[string]string `json:"extra_env"`

	ExtraFiles      []ExtraFile     `json:"extra_files,omitempty"`
	ManagementState ManagementState `json:"management_state,omitempty"`
	Logging         Logging         `json:"logging,omitzero"`
}

// Args splits each entry of ExtraArgs into words as a shell would, expanding
// nothing. An entry with an open quote, which Validate refuses, stays one word.
func (p ServiceParams) Args() []string {
	var args []string
	for _, entry := range p.ExtraArgs {
		words, err := splitWords(entry)
		if err != nil {
			words = []string{entry}
		}
		args = append(args, words...)
	}
	return args
}

// Mount shows a path of the host to a component under another path.
type Mount struct {
	Source       string `json:"source"`
	Destination  string `json:"destination"`
	ReadOnly     bool   `json:"read_only"`
	Propagation  string `json:"propagation"`
	SELinuxLabel string `json:"selinux_label"`
}

// ExtraFile is a file that is written to each node that runs a component.
type ExtraFile struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	// Mode is in octal, such as "0644".
	Mode string `json:"mode,omitempty"`
}

// FileMode returns the file's permissions: 0600 unless Mode is set and valid.
func (f ExtraFile) FileMode() fs.FileMode {
	if mode, ok := parseMode(f.Mode); ok {
		return mode
	}
	return defaults.ExtraFileMode
}

func parseMode(text string) (fs.FileMode, bool) {
	mode, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 9)
	return fs.FileMode(mode), err == nil
}

// EtcdParams holds the settings of etcd.
type EtcdParams struct {
	ServiceParams
	VolumeName string `json:"volume_name"`
}

// APIServerParams holds the settings of kube-apiserver.
type APIServerParams struct {
	ServiceParams
	AuditLogEnabled bool   `json:"audit_log_enabled"`
	AuditLogPolicy  string `json:"audit_log_policy"`
	AuditLogPath    string `json:"audit_log_path"`

	OIDC []OIDCIssuer `json:"oidc,omitempty"`
}

// SchedulerParams holds the settings of kube-scheduler.
type SchedulerParams struct {
	ServiceParams
	Config ComponentConfig `json:"config,omitempty"`
}

// ProxyParams holds the settings of kube-proxy.
type ProxyParams struct {
	ServiceParams
	Disable bool            `json:"disable,omitempty"`
	Config  ComponentConfig `json:"config,omitempty"`
}

// KubeletParams holds the settings of the kubelet.
type KubeletParams struct {
	ServiceParams
	BootTaints    []corev1.Taint  `json:"boot_taints"`
	CNIConfFile   CNIConfFile     `json:"cni_conf_file"`
	Config        ComponentConfig `json:"config,omitempty"`
	CRIEndpoint   string          `json:"cri_endpoint"`
	InPlaceUpdate bool            `json:"in_place_update"`
}

// CRISocket returns the path of the container runtime's socket, without "unix://".
func (p KubeletParams) CRISocket() string {
	if p.CRIEndpoint == "" {
		return DefaultCRIEndpoint
	}
	return strings.TrimPrefix(p.CRIEndpoint, "unix://")
}

// CNIConfFile is a file for /etc/cni/net.d.
type CNIConfFile struct {
	Name    string `json:"name"`
	Content string `json:"content"`
}
