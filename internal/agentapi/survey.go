package agentapi

import (
	"net/netip"
	"time"
)

// Survey asks for the Facts of a host. It changes nothing, so anyone may ask.
type Survey struct {
	CRISocket string   `json:"cri_socket"`
	Modules   []string `json:"modules,omitempty"`
	Programs  []string `json:"programs,omitempty"`
	Folders   []string `json:"folders,omitempty"`
	// Ports are those whose Listeners are of interest.
	Ports []uint16 `json:"ports,omitempty"`
	// Peers are tried over TCP.
	Peers []netip.AddrPort `json:"peers,omitempty"`
}

// Facts say whether a host is fit to be a node. What could not be read is left zero.
type Facts struct {
	// Clock is the host's time when the Survey arrived, and Took is how long it then took.
	Clock time.Time     `json:"clock"`
	Took  time.Duration `json:"took"`

	Hostname       string       `json:"hostname"`
	Addresses      []netip.Addr `json:"addresses"`
	SystemdVersion int          `json:"systemd_version"`
	// SystemdFault says why systemd could not be asked.
	SystemdFault string `json:"systemd_fault,omitempty"`
	// Controllers are the cgroup controllers that can be used.
	Controllers     []string   `json:"controllers"`
	MissingModules  []string   `json:"missing_modules,omitempty"`
	MissingPrograms []string   `json:"missing_programs,omitempty"`
	Folders         []Folder   `json:"folders,omitempty"`
	MemoryBytes     uint64     `json:"memory_bytes"`
	Listeners       []Listener `json:"listeners,omitempty"`
	Unreached       []Miss     `json:"unreached,omitempty"`
	// Swap means that some is on, or will be after a reboot.
	Swap             bool `json:"swap,omitempty"`
	Firewalld        bool `json:"firewalld,omitempty"`
	UFW              bool `json:"ufw,omitempty"`
	SELinuxEnforcing bool `json:"selinux_enforcing,omitempty"`
	// Runtime is nil unless the host runs one of its own.
	Runtime *HostRuntime `json:"runtime,omitempty"`
}

// Folder describes the file system that holds a path, or would hold it.
type Folder struct {
	Path      string `json:"path"`
	Device    uint64 `json:"device"`
	FreeBytes uint64 `json:"free_bytes"`
	NoExec    bool   `json:"noexec,omitempty"`
	ReadOnly  bool   `json:"read_only,omitempty"`
}

// Listener is a socket that waits for clients.
type Listener struct {
	At  netip.AddrPort `json:"at"`
	UDP bool           `json:"udp,omitempty"`
	// Process is empty for a socket of the kernel's.
	Process string `json:"process,omitempty"`
	// Ours means that the process is in one of Slipway's units.
	Ours bool `json:"ours,omitempty"`
}

// Miss is a peer that neither accepted nor refused a connection.
type Miss struct {
	Peer   netip.AddrPort `json:"peer"`
	Reason string         `json:"reason"`
}

// HostRuntime is a container runtime that Slipway did not install.
type HostRuntime struct {
	// StrayPluginDir is a missing folder in which it looks for CNI plugins, instead of /opt/cni/bin.
	StrayPluginDir string `json:"stray_plugin_dir,omitempty"`

	LacksCRI bool `json:"lacks_cri,omitempty"`
	// UntoldDriver is the cgroup driver of a containerd 1, which cannot tell the kubelet.
	UntoldDriver string `json:"untold_driver,omitempty"`
}
