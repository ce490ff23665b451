// Package agentwire is the protocol between the controller and a node's agent. Each call takes one
// stream of a Link: a Request, then an Answer. An agent serves only its own version of Slipway, so
// nothing here is a stored format, and only what that refusal needs must stay as it is: the Link, the
// framing, Request.Version and Error. A message over its limit is refused before it is read.
package agentwire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
)

// The largest messages, in bytes.
const (
	MaxRequest = 32 << 20
	MaxAnswer  = 1 << 20
)

// Call names what a Request asks for.
type Call string

// The calls. Those not described here are the methods of agentapi.Node.
const (
	// Hello comes first and once. If Request.Watch is set, an Answer follows on its stream for each change.
	Hello Call = "hello"
	// Send is followed by the program's packed frames, from Request.Offset on. Its Answer has no Snapshot.
	Send Call = "send"
	// Pull has the node download programs. Its Answer has no Snapshot.
	Pull Call = "pull"
	// Arrived asks what is left of transfers that were cut off. Its Answer has no Snapshot.
	Arrived Call = "arrived"
	// Look asks only for a Snapshot.
	Look Call = "look"
	// KeepStoreCopy is followed by a sealed copy of the store.
	KeepStoreCopy Call = "keep-store-copy"
	// DropStoreCopy deletes that copy.
	DropStoreCopy Call = "drop-store-copy"
	// HoldEtcd holds or releases the clients of etcd-rivers.
	HoldEtcd Call = "hold-etcd"
	// Authorize puts a login key in place.
	Authorize Call = "authorize"
	// Survey gathers facts about the host.
	Survey Call = "survey"
	// EtcdFolders describes etcd's data folders.
	EtcdFolders Call = "etcd-folders"
	// FetchEtcd has an archive of a data folder follow the Answer.
	FetchEtcd Call = "fetch-etcd"
	// StageEtcd is followed by an archive of a data folder.
	StageEtcd Call = "stage-etcd"
	// Dial turns its stream into a tunnel after the Answer.
	Dial       Call = "dial"
	Probe      Call = "probe"
	Claim      Call = "claim"
	NewKeys    Call = "new-keys"
	Ensure     Call = "ensure"
	Await      Call = "await"
	Confirm    Call = "confirm"
	Remove     Call = "remove"
	SetAside   Call = "set-aside"
	Restart    Call = "restart"
	Stop       Call = "stop"
	Reboot     Call = "reboot"
	DeleteData Call = "delete-data"
	Restore    Call = "restore"
	Reset      Call = "reset"
)

// Request holds a Call and the fields that it uses.
type Request struct {
	Call Call `json:"call"`
	// Version is that of the Slipway which says Hello.
	Version string `json:"version,omitempty"`
	// Timeout is how long the agent may work on it.
	Timeout     time.Duration      `json:"timeout"`
	Caller      agentapi.Caller    `json:"caller,omitzero"`
	Watch       bool               `json:"watch,omitempty"`
	CRISocket   string             `json:"cri_socket,omitempty"`
	Paths       []string           `json:"paths,omitempty"`
	Ensure      agentapi.Ensure    `json:"ensure,omitzero"`
	Await       agentapi.Await     `json:"await,omitzero"`
	Authorize   agentapi.Authorize `json:"authorize,omitzero"`
	Survey      agentapi.Survey    `json:"survey,omitzero"`
	Service     service.Name       `json:"service,omitempty"`
	RestartHash string             `json:"restart_hash,omitempty"`
	Volume      string             `json:"volume,omitempty"`
	Kept        string             `json:"kept,omitempty"`
	Restore     agentapi.Restore   `json:"restore,omitzero"`
	Program     agentapi.Program   `json:"program,omitzero"`
	Offset      int64              `json:"offset,omitempty"`
	Pull        agentapi.Pull      `json:"pull,omitzero"`
	Size        int64              `json:"size,omitempty"`
	BootID      string             `json:"boot_id,omitempty"`
	Hold        bool               `json:"hold,omitempty"`
	Port        int                `json:"port,omitempty"`
}

// Answer ends a call. It may hold both an Error and a Snapshot.
type Answer struct {
	Error           *Error                `json:"error,omitempty"`
	Snapshot        *Snapshot             `json:"snapshot,omitempty"`
	Facts           *agentapi.Facts       `json:"facts,omitempty"`
	SigningRequests map[string][]byte     `json:"signing_requests,omitempty"`
	EtcdFolders     []agentapi.EtcdFolder `json:"etcd_folders,omitempty"`
	Arrived         map[string]int64      `json:"arrived,omitempty"`
}

// Snapshot is a Report with its place in the order of one agent's reports.
type Snapshot struct {
	// Serial rises when, and only when, the Report differs from the one before.
	Serial uint64          `json:"serial"`
	Uptime time.Duration   `json:"uptime"`
	Report agentapi.Report `json:"report"`
}

// The refusals that a caller can tell apart.
var (
	ErrForeign      = errors.New("the node belongs to another cluster")
	ErrSuperseded   = errors.New("a later leader has reached the node")
	ErrOtherVersion = errors.New("cke-node is of another version")
)

// Error is an error in transit.
type Error struct {
	Message      string           `json:"message"`
	Foreign      bool             `json:"foreign,omitempty"`
	Superseded   bool             `json:"superseded,omitempty"`
	OtherVersion bool             `json:"other_version,omitempty"`
	Failure      *service.Failure `json:"failure,omitempty"`
}

// NewError packs err, which may be nil.
func NewError(err error) *Error {
	if err == nil {
		return nil
	}
	packed := &Error{
		Message: err.Error(), Foreign: errors.Is(err, ErrForeign), Superseded: errors.Is(err, ErrSuperseded), OtherVersion: errors.Is(err, ErrOtherVersion),
	}
	errors.As(err, &packed.Failure)
	return packed
}

func (e *Error) Error() string { return e.Message }

// Unwrap gives errors.Is and errors.As the cause that the agent had.
func (e *Error) Unwrap() error {
	switch {
	case e.Foreign:
		return ErrForeign
	case e.Superseded:
		return ErrSuperseded
	case e.OtherVersion:
		return ErrOtherVersion
	case e.Failure != nil:
		return e.Failure
	}
	return nil
}

// Write sends a message: its length in four bytes, then JSON.
func Write[M Request | Answer](w io.Writer, message M) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if err := checkSize[M](int64(len(body))); err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Read takes one message from r, and not a byte more.
func Read[M Request | Answer](r io.Reader) (message M, err error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return message, err
	}
	if err := checkSize[M](int64(length)); err != nil {
		return message, err
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(r, body); err != nil {
		return message, err
	}
	err = json.Unmarshal(body, &message)
	return message, err
}

func checkSize[M Request | Answer](size int64) error {
	limit := int64(MaxAnswer)
	if _, isRequest := any((*M)(nil)).(*Request); isRequest {
		limit = MaxRequest
	}
	if size > limit {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	return nil
}
