// Package agentapi holds what the controller and a node's agent say to each other. Both ends are
// always the same build, since the controller installs the agent by digest, so these types are not a stored format.
package agentapi

import (
	"context"
	"net/netip"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// ClusterIDFile holds the ID of the cluster that has claimed a node. It is part of the node format.
const ClusterIDFile = service.StateRoot + "/cluster-id"

// StoreCopyFile holds a control plane's sealed copy of the store. It is part of the node format.
const StoreCopyFile = service.StateRoot + "/store.sealed"

// Token orders leaders. The zero Token belongs to an observer, who may change nothing.
type Token struct {
	Epoch    int64 `json:"epoch"`
	Revision int64 `json:"revision"`
}

// Before reports whether t belongs to an earlier leader than other.
func (t Token) Before(other Token) bool {
	return t.Epoch < other.Epoch || t.Epoch == other.Epoch && t.Revision < other.Revision
}

// Caller says who is at the controller's end of a connection.
type Caller struct {
	ClusterID string `json:"cluster_id"`
	Token     Token  `json:"token"`
	// Address is the one at which the caller has reached the node.
	Address string `json:"address"`
}

// Runtime says whose container runtime a node uses. It is settled when the node is claimed.
type Runtime string

// The owners of a runtime.
const (
	RuntimeSlipway Runtime = "slipway"
	RuntimeHost    Runtime = "host"
)

// Report is all that the agent knows of its node. Its receiver must not change it.
type Report struct {
	// Claimed means that the node belongs to the caller's cluster. A node of another cluster gives no report.
	Claimed bool    `json:"claimed"`
	Runtime Runtime `json:"runtime,omitempty"`
	// Address is the one under which the node was claimed.
	Address string `json:"address,omitempty"`
	// Occupant is the evidence that an unclaimed node belongs to another installer's cluster.
	Occupant string `json:"occupant,omitempty"`
	// ContainersOfCKE names those of an Occupant's Docker containers that CKE made.
	ContainersOfCKE []string `json:"containers_of_cke,omitempty"`
	Host            Host     `json:"host"`
	// BootedAt is on the receiver's clock, so the node's own may be wrong.
	BootedAt time.Time `json:"-"`
	// StoreCopy is nil without a copy of the store, and the zero Label if that is damaged.
	StoreCopy *storefile.Label `json:"store_copy,omitempty"`
	// Programs lists the paths (service.Program.Path) of the intact programs that were pushed here, sorted.
	Programs []string `json:"programs,omitempty"`
	// EtcdData lists the folders in service.VolumeRoot that hold a write-ahead log, sorted. Data that was set aside is left out.
	EtcdData []string                        `json:"etcd_data,omitempty"`
	Services map[service.Name]service.Status `json:"services,omitempty"`
	Restore  RestoreMarks                    `json:"restore,omitzero"`
}

// Host holds the facts about a machine that its services are rendered from.
type Host struct {
	// Arch is amd64 or arm64.
	Arch     string `json:"arch"`
	BootID   string `json:"boot_id"`
	CgroupV2 bool   `json:"cgroup_v2,omitempty"`
	// UntoldDriver is the cgroup driver of the host's own runtime, if that cannot tell the kubelet. It is known once the node is claimed.
	UntoldDriver string `json:"untold_driver,omitempty"`
	// NoHugetlb means that the kernel offers no hugetlb cgroup controller.
	NoHugetlb bool `json:"no_hugetlb,omitempty"`
	// NoSysResource means that root lacks CAP_SYS_RESOURCE, as on a host that is itself a container.
	NoSysResource bool `json:"no_sys_resource,omitempty"`
	// ResolvConf is the file that names the real name servers, not systemd-resolved's stub; empty if there is none.
	ResolvConf  string   `json:"resolv_conf,omitempty"`
	Nameservers []string `json:"nameservers,omitempty"`
	// Link has the prefix length of the node's address, and the address from which the host talks to that one: nearly
	// always the same. It is zero if no interface has the node's address.
	Link netip.Prefix `json:"link,omitzero"`
}

// Ensure asks for a service to be as its Spec says, enabled and started.
type Ensure struct {
	Spec    service.Spec              `json:"spec"`
	Secrets map[service.Secret][]byte `json:"secrets,omitempty"`
	// RetiredKeys holds the digests of the keys for Secrets that the node may lose, since the store keeps them.
	RetiredKeys []string `json:"retired_keys,omitempty"`
	// Proven asks for the Spec that was last confirmed on the node, with only the live parts of this one.
	Proven bool `json:"proven,omitempty"`
	// Issued holds PEM certificates for the keys from NewKeys, by Certificate.Path.
	Issued map[string][]byte `json:"issued,omitempty"`
	// Reloaded says that a running process takes Issued up by itself, and so does not fall behind by it.
	Reloaded bool `json:"reloaded,omitempty"`
	// Restart restarts a running service. Without it a running process is never disturbed, and
	// Status.RestartPending tells whether it has fallen behind. A service that is not running starts either way.
	Restart bool `json:"restart,omitempty"`
}

// Await asks the agent to watch a service until it has proved itself or failed.
type Await struct {
	Service service.Name `json:"service"`
	// Alive settles for the liveness probe.
	Alive bool `json:"alive,omitempty"`
	// Hold is how long the probe must pass without a break or a restart.
	Hold time.Duration `json:"hold,omitempty"`
	// Timeout is how long the service has to begin passing.
	Timeout time.Duration `json:"timeout"`
}

// Authorize asks for a key to be in a user's ~/.ssh/authorized_keys. Keys are authorized_keys text without options.
type Authorize struct {
	User string `json:"user"`
	Key  string `json:"key"`
	// Old is the key that Key replaces. Key gets the options of its lines, such as from=.
	Old string `json:"old"`
	// RemoveOld takes the lines of Old away, in the same write.
	RemoveOld bool `json:"remove_old,omitempty"`
}

// Node is what an operation can ask of a node. Every call is idempotent and has a deadline. A call
// that changes something is refused unless the node is the caller's and no later leader has reached
// it. When a call returns, whether or not it failed, the cached Report shows what it did.
type Node interface {
	// Ping fails unless the agent answers promptly. It does not look at the node.
	Ping(ctx context.Context) error
	// Probe looks at the node afresh.
	Probe(ctx context.Context) (*Report, error)
	// Claim makes an unclaimed node the caller's, and settles its Runtime by whether criSocket answers.
	Claim(ctx context.Context, criSocket string) error
	// NewKeys makes a pending key for each Certificate.Path, or finds the one made before, and returns DER signing requests by path.
	NewKeys(ctx context.Context, paths []string) (map[string][]byte, error)
	// Ensure returns once the process has been started. It fails with a *service.Failure if systemd cannot start it.
	Ensure(ctx context.Context, request Ensure) error
	// Restart restarts an installed service as it is.
	Restart(ctx context.Context, name service.Name) error
	// Stop stops a service until it is started again, or the node boots. It returns once the process has ended.
	Stop(ctx context.Context, name service.Name) error
	// Reboot has the node shut down in good order and boot, unless it has left the boot with that ID already.
	Reboot(ctx context.Context, bootID string) error
	// Await fails with a *service.Failure if the service keeps exiting or its time runs out.
	Await(ctx context.Context, request Await) error
	// Confirm records that the installed Spec works, unless its Restart hash is no longer the one given.
	Confirm(ctx context.Context, name service.Name, restartHash string) error
	// Remove stops a service, and deletes its unit, its keys and the files that no other service lists. Dirs stay.
	Remove(ctx context.Context, name service.Name) error
	// SetAsideEtcdData renames a data folder, replacing the one set aside before. It refuses while etcd is installed.
	SetAsideEtcdData(ctx context.Context, volume string) error
	// DeleteEtcdData deletes a data folder and what was set aside of it. It refuses while etcd is installed.
	DeleteEtcdData(ctx context.Context, volume string) error
	// Restore does a part of a restore of etcd.
	Restore(ctx context.Context, request Restore) error
	// Reset ends all pods and takes away all that Slipway put on the node, etcd's data too. The claim goes last.
	Reset(ctx context.Context) error
}
