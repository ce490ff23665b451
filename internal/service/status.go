package service

import (
	"fmt"
	"strings"
	"time"
)

// State is what systemd says of a unit.
type State string

// The states of a unit.
const (
	// Running has a main process.
	Running State = "running"
	// Stopped has none, and systemd will not start one by itself.
	Stopped State = "stopped"
	// Crashing has exited by itself, and systemd is about to start it again.
	Crashing State = "crashing"
)

// Status is what the agent finds of an installed service. It holds nothing that changes while the service is steady.
type Status struct {
	// Generation and Hashes are those of the Spec that was last installed.
	Generation Generation `json:"generation"`
	Hashes     Hashes     `json:"hashes"`
	// Proven is the last generation that was confirmed to work here; zero if none was.
	Proven Generation `json:"proven,omitzero"`
	// ProvenHash is the Restart hash of the Spec that was last confirmed, if the node can go back to it by itself.
	ProvenHash string `json:"proven_hash,omitempty"`
	// Confirmed means that the installed Spec, by its Restart hash, was confirmed.
	Confirmed bool   `json:"confirmed,omitempty"`
	Version   string `json:"version"`
	Digest    string `json:"digest"`
	State     State  `json:"state"`
	// Healthy means running, and passing the readiness probe.
	Healthy bool `json:"healthy,omitempty"`
	// Sick means running, but failing the liveness probe for so long that a restart is due.
	Sick bool `json:"sick,omitempty"`
	// Message says why the service is not healthy.
	Message string `json:"message,omitempty"`
	// Drift lists what on the node differs from the installed Spec, as in "/etc/x was edited".
	Drift []string `json:"drift,omitempty"`
	// RestartPending means that the process is older than a change that needs a restart.
	RestartPending bool                `json:"restart_pending,omitempty"`
	Certificates   []CertificateStatus `json:"certificates,omitempty"`
}

// FaultStatus is the HTTP status by which a service of cke-node says that waiting will not make it ready.
const FaultStatus = 424

const (
	faultPrefix  = "reports: "
	longestFault = 600
)

// FaultMessage makes a Status' Message of the text that comes with FaultStatus.
func FaultMessage(text string) string {
	return faultPrefix + strings.ToValidUTF8(strings.Join(strings.Fields(text[:min(len(text), longestFault)]), " "), "")
}

// IsFault reports whether a Status' Message is from FaultMessage.
func IsFault(message string) bool { return strings.HasPrefix(message, faultPrefix) }

// CertificateStatus is a parsed key pair on the node.
type CertificateStatus struct {
	Path string `json:"path"`
	// Problem says why the pair is unusable: missing, unreadable, or a key that does not match.
	Problem  string   `json:"problem,omitempty"`
	Identity Identity `json:"identity,omitzero"`
	// AuthorityKeyID is the issuer's key identifier, in hex.
	AuthorityKeyID string    `json:"authority_key_id,omitempty"`
	NotBefore      time.Time `json:"not_before,omitzero"`
	NotAfter       time.Time `json:"not_after,omitzero"`
	// Bridged means that another certificate follows it in its file, as during a rotation of the CAs.
	Bridged bool `json:"bridged,omitempty"`
}

// Failure says that a service, not the way to it, is at fault.
type Failure struct {
	Service Name   `json:"service"`
	Reason  string `json:"reason"`
	// Log is the end of the unit's log.
	Log []string `json:"log,omitempty"`
}

func (f *Failure) Error() string { return fmt.Sprintf("%s %s", f.Service.Unit(), f.Reason) }
