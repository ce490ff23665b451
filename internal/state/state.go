// Package state is the content of the store as plain data: what the user wants, and what leaders have
// recorded. It owns the format of the recorded keys and does no I/O.
package state

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

// State is one consistent reading of the store. Its holder must not change it.
type State struct {
	// Cluster is nil until a cluster file is stored. Generation rises with each change of it.
	Cluster    *slipway.Cluster
	Generation int64
	// Paused is the switch of `ckecli pause`.
	Paused bool
	// Refresh rises when someone asks the leader for a fresh look and fresh tries.
	Refresh int64

	Trust     Trust
	Settings  map[int64]Settings
	Pins      map[release.Program]string
	Bootstrap *Bootstrap
	Roster    map[string]Member
	Attempts  map[Slot]Attempt
	Objects   map[string]Written
	// Upgrade is nil unless one has begun.
	Upgrade *Upgrade

	// Restore has been asked for, and Restored is the last one that has passed the point of no return.
	Restore, Restored         *Restore
	restoreText, restoredText []byte

	// Resources may lack a part of the latest change while ResourceBatch is true. Outcomes has the same keys.
	Resources     Resources
	ResourceBatch bool
	Outcomes      map[string]Outcome

	Credentials map[string]Credential

	// Backups holds the newest of each kind.
	Backups       map[BackupKind]slipway.TakenBackup
	BackupFailure *BackupFailure

	Reboots            Queue[slipway.RebootEntry]
	Repairs            Queue[slipway.RepairEntry]
	AutoRepairDisabled bool
	// Constraints is the zero value until some are stored.
	Constraints slipway.Constraints
	runningText []byte
}

// Clone copies s far enough that Apply on the copy leaves s alone.
func (s *State) Clone() *State {
	c := *s
	c.Settings, c.Pins, c.Roster = maps.Clone(s.Settings), maps.Clone(s.Pins), maps.Clone(s.Roster)
	c.Attempts, c.Objects = maps.Clone(s.Attempts), maps.Clone(s.Objects)
	c.Resources, c.Outcomes = maps.Clone(s.Resources), maps.Clone(s.Outcomes)
	c.Credentials, c.Backups = maps.Clone(s.Credentials), maps.Clone(s.Backups)
	c.Reboots, c.Repairs = s.Reboots.clone(), s.Repairs.clone()
	return &c
}

// Trust is the public side of the cluster's keys. It is empty until they are made.
type Trust struct {
	CAs map[service.CA]CA `json:"cas"`
	// ServiceAccountCertificate verifies tokens. It is PEM, and during a rotation the new one follows the old.
	ServiceAccountCertificate string `json:"service_account_certificate"`
	// LastTokenSigner is what TokenSigner has come to by the last rotation.
	LastTokenSigner string `json:"last_token_signer,omitempty"`
	// SecretDigests holds the service.Digest of each secret.
	SecretDigests map[service.Secret]string `json:"secret_digests"`
	// RetiredKeys holds the digest of each key in service.RetiredEncryptionConfig.
	RetiredKeys []string `json:"retired_keys,omitempty"`
	// Rotations are those that are under way.
	Rotations map[KeyKind]Rotation `json:"rotations,omitempty"`
}

// Exists reports whether the keys have been made.
func (t Trust) Exists() bool { return len(t.CAs) > 0 }

// EncryptionPending reports whether the API servers have yet to be given the keys for Secrets that are wanted.
func (t Trust) EncryptionPending() bool {
	wanted := t.SecretDigests[service.WantedEncryptionConfig]
	return wanted != "" && wanted != t.SecretDigests[service.EncryptionConfig]
}

// CA is an authority's certificate.
type CA struct {
	PEM string `json:"pem"`
	// KeyID is the subject key identifier, in hex.
	KeyID string `json:"key_id"`
	// Issuer is its name in Vault's engine, once it has been rotated. Empty is the engine's default.
	Issuer string `json:"issuer,omitempty"`
}

// Settings is a generation: the programs and the user's settings, which a node can go back to.
// Keys, trust and member lists are not part of it, since they must always be current.
type Settings struct {
	Generation    int64            `json:"generation"`
	RecordedAt    time.Time        `json:"recorded_at"`
	Versions      release.Versions `json:"versions"`
	ServiceSubnet string           `json:"service_subnet"`
	PodSubnet     string           `json:"pod_subnet,omitempty"`
	APIHost       string           `json:"api_host,omitempty"`
	APIExtraNames []string         `json:"api_extra_names,omitempty"`
	Pulls         Pulls            `json:"pulls,omitzero"`
	Logging       slipway.Logging  `json:"logging,omitzero"`
	Options       slipway.Options  `json:"options"`
	// Images is what nodes pull. ImagesInUse is what pods run from, and follows it once the nodes have proved it.
	Images      ImageSettings  `json:"images,omitzero"`
	ImagesInUse slipway.Images `json:"images_in_use,omitzero"`
	// Memberships are recorded beside the groups, so that a node can also go back from a new label.
	NodeGroups  []slipway.NodeGroup `json:"node_groups,omitempty"`
	Memberships []Membership        `json:"memberships,omitempty"`
}

// Membership lists the nodes that are in just these groups.
type Membership struct {
	// Groups holds rising indexes into Settings.NodeGroups.
	Groups    []int    `json:"groups"`
	Addresses []string `json:"addresses"`
}

// Bootstrap is the one creation of the cluster's etcd. No API server starts before it is Done.
type Bootstrap struct {
	Members []string `json:"members"`
	Volume  string   `json:"volume"`
	Done    bool     `json:"done"`
}

// Member is a node that Slipway has taken in. It outlasts the node's entry in the cluster file,
// so that the node can still be reached and cleaned.
type Member struct {
	Address   string          `json:"address"`
	Hostname  string          `json:"hostname,omitempty"`
	User      string          `json:"user"`
	SSH       slipway.NodeSSH `json:"ssh,omitzero"`
	PodSubnet netip.Prefix    `json:"pod_subnet,omitzero"`
	// SecondaryAddress and SecondaryPodSubnet are of the second family of a dual-stack cluster.
	SecondaryAddress   string       `json:"secondary_address,omitempty"`
	SecondaryPodSubnet netip.Prefix `json:"secondary_pod_subnet,omitzero"`
	// ControlPlane stays true until the node has been seen without etcd and an API server.
	ControlPlane bool `json:"control_plane,omitempty"`
	// DefragmentedAt is when its etcd was last defragmented for tidiness.
	DefragmentedAt time.Time `json:"defragmented_at,omitzero"`
	// DetachedAt is set once a node that left the cluster file has lost its Node object, and only cleaning it remains.
	DetachedAt time.Time `json:"detached_at,omitzero"`
}

// Node is the member as a worker's entry in a cluster file.
func (m Member) Node() slipway.Node {
	return slipway.Node{Address: m.Address, SecondaryAddress: m.SecondaryAddress, Hostname: m.Hostname, User: m.User, SSH: m.SSH}
}

// PodSubnets returns the pod ranges that the member has been given, that of the primary family first.
func (m Member) PodSubnets() []netip.Prefix {
	return slices.DeleteFunc([]netip.Prefix{m.PodSubnet, m.SecondaryPodSubnet}, func(p netip.Prefix) bool { return !p.IsValid() })
}

// Slot is one service on one node.
type Slot struct {
	Service service.Name `json:"service"`
	Address string       `json:"address"`
}

// Attempt is a move of one Slot to a new generation. It is stored before the node is touched and
// deleted on success, so a node that the change takes off the network still holds the rollout up.
type Attempt struct {
	Slot   Slot  `json:"slot"`
	Target int64 `json:"target"`
	// Fallback is the generation that worked before.
	Fallback int64 `json:"fallback"`
	// ClusterGeneration is that of the file at the time. A failure halts the rollout only for that file.
	ClusterGeneration int64 `json:"cluster_generation"`
	// Drain is set if the node is emptied first, and Obstacle says what last held that up.
	Drain    DrainStage `json:"drain,omitempty"`
	Obstacle string     `json:"obstacle,omitempty"`
	// Error is set once the attempt has failed.
	Error string   `json:"error,omitempty"`
	Log   []string `json:"log,omitempty"`
}

// Written is what Slipway's last apply of a Kubernetes object sent and produced.
type Written struct {
	// Manifest is the digest of what was sent.
	Manifest string `json:"manifest"`
	Result   Object `json:"result"`
}

// Object tells one state of a live Kubernetes object from another, as far as Slipway's fields go.
type Object struct {
	UID        string `json:"uid"`
	Generation int64  `json:"generation,omitempty"`
	// Fields is a digest of the set of fields that Slipway manages. Whoever edits or removes one takes it out of that set.
	Fields string `json:"fields"`
}

// Matches reports whether Slipway's fields are the same in both, whatever others did to the rest.
func (o Object) Matches(other Object) bool { return o.UID == other.UID && o.Fields == other.Fields }
