package plan

import (
	"context"
	"io"
	"net/netip"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/command"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// World is all that a step can touch. The controller gives it the real thing, and the simulator a model.
// When a call returns, the next observation shows what the call did.
type World struct {
	Store      Store
	Authority  Authority
	Encryption Encryption
	Rotation   Rotation
	Programs   Programs
	Nodes      Nodes
	Etcd       Etcd
	Kube       Kube
	Resources  Resources
	Unsealer   Unsealer
	Commands   Commands
	Backups    Backups
	Clock      Clock
	Copies     Copies
	// Note adds a line to the operation's record.
	Note func(string)
}

// Resources takes the user's resources from the store to the API server.
type Resources interface {
	// Finish completes a change of resources that was committed and then cut off.
	Finish(ctx context.Context) error
	// Apply applies rank after rank, as field manager cke. One that fails stops no other. The outcomes are laid out like the ranks.
	Apply(ctx context.Context, ranks [][]manifest.Document) [][]observed.Applied
}

// Unsealer opens the Secrets among the user's resources.
type Unsealer interface {
	UnsealResource(name string, sealed []byte) ([]byte, error)
}

// Backups keeps copies of etcd and the store.
type Backups interface {
	// BeforeUpgrade takes a backup, verifies it, and returns where it is: in the cluster file's place, or else in the
	// state folder. It watches its own time, so its step should have OwnDeadline.
	BeforeUpgrade(ctx context.Context) (where string, err error)
}

// Copies keeps sealed copies of the store on nodes.
type Copies interface {
	// Send gives a node a copy of the store as it is now, unless the node has a later one.
	Send(ctx context.Context, address string) error
	// Delete takes a node's copy away.
	Delete(ctx context.Context, address string) error
}

// Commands runs the operator's commands on the controller's host.
type Commands interface {
	Run(ctx context.Context, c command.Command) (command.Result, error)
}

// Clock is for steps. A decision has its time in Input.Now.
type Clock interface {
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error
}

// Store takes a leader's writes. Every call fails once the leader is deposed.
type Store interface {
	// Record writes the changes; up to 100 of them are written together or not at all.
	Record(ctx context.Context, changes ...state.Change) error
	// Swap makes all of the swaps, or none and fails with state.ErrConflict.
	Swap(ctx context.Context, swaps ...state.Swap) error
	// CheckCurrent fails if the cluster file is no longer at that generation, or the cluster is paused.
	CheckCurrent(ctx context.Context, generation int64) error
	// RecordIfCurrent is CheckCurrent and a Record of up to 100 changes, with nothing between them.
	RecordIfCurrent(ctx context.Context, generation int64, changes ...state.Change) error
}

// Authority holds the cluster's private keys.
type Authority interface {
	// Create makes the CAs and shared secrets and publishes state.Trust, unless they exist.
	Create(ctx context.Context) error
	// Sign takes only the public key from the DER request, and returns a PEM certificate.
	Sign(ctx context.Context, ca service.CA, who service.Identity, request []byte, lifetime time.Duration) ([]byte, error)
	// Secret unseals a shared secret.
	Secret(ctx context.Context, name service.Secret) ([]byte, error)
}

// Encryption holds the keys for Secrets.
type Encryption interface {
	// AdvanceEncryption takes them a step towards the wanted ones, if the API servers' file still has that digest.
	AdvanceEncryption(ctx context.Context, digest string) error
	// ReviveEncryptionKeys gives the API servers the named keys to decrypt with, though they may have been retired.
	ReviveEncryptionKeys(ctx context.Context, names []string) error
}

// Programs gets executables and brings them to nodes.
type Programs interface {
	// Fetch gets and verifies a program, and returns its digest.
	Fetch(ctx context.Context, from slipway.Artifacts, program release.Program) (string, error)
	// Deliver puts programs on a node. It tells note what a person may want to know about their way there.
	Deliver(ctx context.Context, order delivery.Order, note func(string)) error
}

// Nodes finds the agent of a node. Calls on one that is not connected fail.
type Nodes interface {
	Node(address string) agentapi.Node
}

// Etcd is the managed etcd.
type Etcd interface {
	// Observe asks the members afresh.
	Observe(ctx context.Context) observed.Etcd
	// EnableAuth makes the users root and kube-apiserver and turns authentication on.
	EnableAuth(ctx context.Context) error
	// AddLearner adds a member at that address, unless there is one.
	AddLearner(ctx context.Context, address string) error
	// Promote makes a learner a voter, through the leader.
	Promote(ctx context.Context, id uint64) error
	// Remove takes a member off the list, if it is on it.
	Remove(ctx context.Context, id uint64) error
	// MoveLeader hands leadership to that member.
	MoveLeader(ctx context.Context, to uint64) error
	// Compact drops all history.
	Compact(ctx context.Context) error
	// Defragment shrinks one member's database.
	Defragment(ctx context.Context, address string) error
	// DisarmNoSpace clears every NOSPACE alarm.
	DisarmNoSpace(ctx context.Context) error
}

// Kube is the API server.
type Kube interface {
	// Apply applies a JSON manifest on the server side, as field manager cke, forcing conflicts.
	Apply(ctx context.Context, ref observed.ObjectRef, manifest []byte) (state.Object, error)
	// MarkNode replaces a Node's marks, and sets its pod range if that is given. It does nothing if the Node is no longer at resourceVersion.
	MarkNode(ctx context.Context, name, resourceVersion string, marks observed.Marks, podRanges []netip.Prefix) error
	// AwaitNode waits for a Node to exist, and reports whether it does.
	AwaitNode(ctx context.Context, name string, timeout time.Duration) (bool, error)
	// AwaitKubelet waits until the node's kubelet renews its Lease and, if ready is set, the Node is Ready.
	// It fails with a *service.Failure if the API server answers and the kubelet does not show up in time.
	AwaitKubelet(ctx context.Context, name string, ready bool, timeout time.Duration) error
	// Cordon keeps new pods off a Node. A cordon that is there already stays its maker's.
	Cordon(ctx context.Context, name string) error
	// TryDrain is a dry run of Drain, and does not cordon.
	TryDrain(ctx context.Context, policy eviction.Policy) error
	// Drain cordons a Node and is rid of its pods and their volumes, or fails with an *eviction.Blocked.
	Drain(ctx context.Context, policy eviction.Policy) error
	// RenewDaemonPods deletes a Node's pods of DaemonSets with the strategy OnDelete.
	RenewDaemonPods(ctx context.Context, name string) error
	// Uncordon lifts a cordon that Slipway made, and no other.
	Uncordon(ctx context.Context, name string) error
	// DeleteNode deletes the Node, if it still has that UID.
	DeleteNode(ctx context.Context, name, uid string) error
	// Metrics reads those of the API server at an address.
	Metrics(ctx context.Context, address string) (io.ReadCloser, error)
}
