// Package service describes a service on a node as plain data. The controller renders a Spec, the
// node's agent makes it so, and the same value tells both of them when the node has drifted.
// A Spec holds no private key. The package does no I/O and imports only the standard library.
package service

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"time"
)

// Name identifies a service on a node.
type Name string

// The services that Slipway runs.
const (
	Containerd        Name = "containerd"
	Images            Name = "images"
	Rivers            Name = "rivers"
	EtcdRivers        Name = "etcd-rivers"
	Etcd              Name = "etcd"
	APIServer         Name = "kube-apiserver"
	ControllerManager Name = "kube-controller-manager"
	Scheduler         Name = "kube-scheduler"
	Kubelet           Name = "kubelet"
	Proxy             Name = "kube-proxy"
	PodNetwork        Name = "pod-network"
	NodeDNS           Name = "node-dns"
)

// All lists every service.
var All = []Name{Containerd, Images, Rivers, EtcdRivers, Etcd, APIServer, ControllerManager, Scheduler, Kubelet, Proxy, PodNetwork, NodeDNS}

// Unit is the service's systemd unit.
func (n Name) Unit() string { return "cke-" + string(n) + ".service" }

// Where Slipway keeps things on a node. These paths are part of the node format.
const (
	ProgramRoot = "/opt/slipway"
	StateRoot   = "/var/lib/slipway"
	// RunRoot holds health sockets.
	RunRoot = "/run/slipway"
	// LinkDir holds a stable link to each program that others find by path.
	LinkDir = ProgramRoot + "/bin"
	// VolumeRoot holds etcd's data folders, named by volume_name.
	VolumeRoot = StateRoot + "/volumes"
)

// Generation says which stored settings a Spec was rendered from.
type Generation struct {
	Number int64 `json:"number"`
	// Kept, if not 0, is the older generation whose kubelet settings stay in force (in_place_update: false).
	Kept int64 `json:"kept,omitempty"`
}

// Spec is everything that a service needs on its node.
type Spec struct {
	Name       Name       `json:"name"`
	Generation Generation `json:"generation"`
	// Programs[0] is the one that runs.
	Programs  []Program         `json:"programs"`
	Args      []string          `json:"args,omitempty"`
	ExtraArgs []string          `json:"extra_args,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	// LiveEnvFile is a Live file that systemd reads as further environment at each start.
	LiveEnvFile  string        `json:"live_env_file,omitempty"`
	Binds        []Bind        `json:"binds,omitempty"`
	Dirs         []Dir         `json:"dirs,omitempty"`
	Files        []File        `json:"files,omitempty"`
	Certificates []Certificate `json:"certificates,omitempty"`
	// User is a system account, made if need be, that runs the service and owns its Dirs, Files and keys. Empty is root.
	User string `json:"user,omitempty"`
	// After lists the services that start before this one at boot, and so stop after it.
	After []Name `json:"after,omitempty"`
	// Mounts are further folders that may be disks of their own. The service waits for them at boot, as for its Dirs.
	Mounts []string `json:"mounts,omitempty"`
	// RunsPods marks the container runtime: its children outlive a restart, and are ended when it is removed.
	RunsPods bool `json:"runs_pods,omitempty"`
	// Modules and Sysctls are set now and at every boot.
	Modules []string          `json:"modules,omitempty"`
	Sysctls map[string]string `json:"sysctls,omitempty"`
	// Readiness says whether the service does its job; Liveness whether a restart could help.
	Readiness Probe `json:"readiness"`
	Liveness  Probe `json:"liveness"`
	// CleanupArgs, given to the program after the service is stopped for good, undo what it did to the host.
	CleanupArgs []string `json:"cleanup_args,omitempty"`
}

// Program is an executable, kept on the node by digest.
type Program struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Digest is the hex SHA-256. It is empty if Self is set, or while the controller has not fetched the program.
	Digest string `json:"digest,omitempty"`
	// Self is a copy of the agent, which is kept until Version changes, so that a new Slipway restarts nothing.
	Self bool `json:"self,omitempty"`
	// Link also makes the program reachable as LinkDir/Name.
	Link bool `json:"link,omitempty"`
	// CopyTo is a path that gets a copy, unless someone else's file is there.
	CopyTo string `json:"copy_to,omitempty"`
}

// Path is where the program lives on a node.
func (p Program) Path() string {
	if p.Self {
		return path.Join(ProgramRoot, "self", p.Version, p.Name)
	}
	return path.Join(ProgramRoot, "programs", p.Digest, p.Name)
}

// IsAmong reports whether a program that is not Self has one of the paths. It is for loops that cannot afford Path.
func (p Program) IsAmong(paths []string) bool {
	return slices.Contains(paths, ProgramRoot+"/programs/"+p.Digest+"/"+p.Name)
}

// Bind shows a host path at another path, to this service alone. With equal paths it only makes the folder.
type Bind struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
	ReadOnly    bool   `json:"read_only,omitempty"`
}

// Dir is a folder that must exist. It stays when the service is removed.
type Dir struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
}

// Secret names content that only the controller's authority can unseal.
type Secret string

// The cluster's shared secrets.
const (
	ServiceAccountKey Secret = "service-account-key"
	EncryptionConfig  Secret = "encryption-config"
	// NextServiceAccountKey is trusted but does not sign yet. No node is sent it.
	NextServiceAccountKey Secret = "next-service-account-key"
	// WantedEncryptionConfig is what EncryptionConfig becomes, step by step. No node is sent it.
	WantedEncryptionConfig Secret = "wanted-encryption-config"
	// PreviousEncryptionConfig is what EncryptionConfig was before the last step.
	PreviousEncryptionConfig Secret = "previous-encryption-config"
	// RetiredEncryptionConfig holds the keys that rotations have taken from the API servers, which older snapshots need.
	RetiredEncryptionConfig Secret = "retired-encryption-config"
)

// File is a file that the service reads.
type File struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	// Content is empty if Secret is set: the content then travels beside the Spec.
	Content string `json:"content,omitempty"`
	// ContentDigest, if set, is the Digest of Content, which spares hashing a large file for every node that has it.
	ContentDigest string `json:"-"`
	Secret        Secret `json:"secret,omitempty"`
	// SecretDigest is the Digest of the secret's content.
	SecretDigest string `json:"secret_digest,omitempty"`
	// Live files are picked up without a restart, or matter only at the next start.
	Live bool `json:"live,omitempty"`
	// Current files hold trust, which belongs to no generation. As with a certificate, a change is written at once, even
	// for a service that waits for its turn or goes back, and a restart follows. So several services may share one.
	Current bool `json:"current,omitempty"`
	// Private content comes from the user and may be secret, so diffs leave it out.
	Private bool `json:"private,omitempty"`
	// Template content has placeholders for logins, which travel beside the Spec. See Fill.
	Template bool `json:"template,omitempty"`
}

// largeFile is the size above which a file enters the Hashes by its digest.
const largeFile = 16 << 10

// WithContent returns the file with that content and its ContentDigest.
func (f File) WithContent(content string) File {
	f.Content, f.ContentDigest = content, Digest([]byte(content))
	return f
}

// Timeless reports whether the file is no part of a generation, and so counts towards the Live hash.
func (f File) Timeless() bool { return f.Live || f.Current }

// CA names a certificate authority.
type CA string

// The cluster's certificate authorities, by CKE's names.
const (
	CAServer      CA = "server"
	CAEtcdPeer    CA = "etcd-peer"
	CAEtcdClient  CA = "etcd-client"
	CAKubernetes  CA = "kubernetes"
	CAAggregation CA = "kubernetes-aggregation"
	CAWebhook     CA = "kubernetes-webhook"
)

// Identity is what a certificate says of its holder.
type Identity struct {
	CommonName   string       `json:"common_name"`
	Organization []string     `json:"organization,omitempty"`
	DNSNames     []string     `json:"dns_names,omitempty"`
	Addresses    []netip.Addr `json:"addresses,omitempty"`
	Server       bool         `json:"server,omitempty"`
	Client       bool         `json:"client,omitempty"`
}

// Certificate asks for a key pair at Path+".crt" and Path+".key". The key is made on the node.
type Certificate struct {
	Path     string   `json:"path"`
	CA       CA       `json:"ca"`
	Identity Identity `json:"identity"`
	// Reload matters to the controller alone, and is no part of the Hashes.
	Reload Reload `json:"-"`
}

// Reload says how a running program comes to use a renewed certificate.
type Reload int

// The ways to reload.
const (
	// NeedsRestart programs read it only as they start.
	NeedsRestart Reload = iota
	// ReloadsSlowly is the way of Kubernetes' clients, which look every five minutes.
	ReloadsSlowly
	// ReloadsAtOnce programs watch the file, or read it for each connection.
	ReloadsAtOnce
)

// Backdating is how long before it was signed a certificate is valid, for clocks that are behind.
const Backdating = time.Hour

// Probe is a health check that the agent runs on the node. With only Socket set it is a connect.
type Probe struct {
	// URL must answer 200. With Socket set, it is asked over that Unix socket.
	URL    string `json:"url,omitempty"`
	Socket string `json:"socket,omitempty"`
	// CAFile verifies an https URL.
	CAFile string `json:"ca_file,omitempty"`
}

// Hashes identify a Spec. A change of Restart needs a restart; a change of Live alone does not, unless it is in a Current file.
type Hashes struct {
	Restart string `json:"restart"`
	Live    string `json:"live"`
}

// Hashes leaves the generation out, so that a generation that changes nothing here touches nothing here.
func (s Spec) Hashes() Hashes {
	live := Spec{Readiness: s.Readiness, Liveness: s.Liveness, CleanupArgs: s.CleanupArgs}
	files := s.Files
	s.Generation, s.Files, s.Readiness, s.Liveness, s.CleanupArgs = Generation{}, nil, Probe{}, Probe{}, nil
	for _, f := range files {
		if len(f.Content) > largeFile {
			if f.ContentDigest == "" {
				f = f.WithContent(f.Content)
			}
			// No file with content has a SecretDigest, so this passes for no other.
			f.Content, f.SecretDigest = "", f.ContentDigest
		}
		if f.Timeless() {
			live.Files = append(live.Files, f)
		} else {
			s.Files = append(s.Files, f)
		}
	}
	return Hashes{Restart: s.digest(), Live: live.digest()}
}

// WithLivePartsOf returns a Spec that has the Restart hash of s, and the Live hash and generation of now.
func (s Spec) WithLivePartsOf(now Spec) Spec {
	s.Generation, s.Readiness, s.Liveness, s.CleanupArgs = now.Generation, now.Readiness, now.Liveness, now.CleanupArgs
	s.Files = slices.DeleteFunc(slices.Clone(s.Files), File.Timeless)
	for _, f := range now.Files {
		if f.Timeless() {
			s.Files = append(s.Files, f)
		}
	}
	return s
}

// TimeForDatabase is how long etcd may be busy opening, checking or defragmenting a database of that many bytes, on a slow disk.
func TimeForDatabase(size int64) time.Duration { return time.Duration(size/(2<<20)) * time.Second }

func (s Spec) digest() string {
	encoded, _ := json.Marshal(s) // A Spec has no field that can fail to encode.
	return Digest(encoded)
}

// Digest is the hex SHA-256 of content.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
