package state

import (
	"maps"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
)

// KeyKind names what a rotation replaces, as `ckecli rotate` does.
type KeyKind string

// The kinds of keys.
const (
	KindCA                KeyKind = "ca"
	KindServiceAccountKey KeyKind = "service-account-key"
	KindEncryptionKey     KeyKind = "encryption-key"
)

// Stage is how far a rotation has come. The keys change as a stage begins, and it ends once all who use them have followed.
type Stage string

// The stages, in order.
const (
	// StageRequested has changed nothing yet.
	StageRequested Stage = "requested"
	// StageTrusting spreads the new key beside the old one.
	StageTrusting Stage = "trusting"
	// StageSwitching makes anew what the old key made.
	StageSwitching Stage = "switching"
	// StageWaiting lasts until `ckecli rotate finish`.
	StageWaiting Stage = "waiting"
	// StageRetiring takes the old key away.
	StageRetiring Stage = "retiring"
	// StageOver is never stored: the rotation is forgotten.
	StageOver Stage = ""
)

// Next is the stage after s.
func (s Stage) Next() Stage {
	return map[Stage]Stage{
		StageRequested: StageTrusting, StageTrusting: StageSwitching, StageSwitching: StageWaiting, StageWaiting: StageRetiring,
	}[s]
}

// Rotation is the replacement of one kind of key. It is part of the Trust, so that it moves together with the keys.
type Rotation struct {
	Stage       Stage     `json:"stage"`
	RequestedAt time.Time `json:"requested_at"`
	// Finish lets it go past StageWaiting, and RestartPods has the pods that may hold the old key evicted first.
	Finish      bool `json:"finish,omitempty"`
	RestartPods bool `json:"restart_pods,omitempty"`

	Progress RotationProgress `json:"progress,omitzero"`

	// CAs is set for KindCA.
	CAs map[service.CA]Succession `json:"cas,omitempty"`
	// TokenCertificate is the PEM certificate of the new key of KindServiceAccountKey.
	TokenCertificate string `json:"token_certificate,omitempty"`
	// EncryptionKey names the new key of KindEncryptionKey.
	EncryptionKey string `json:"encryption_key,omitempty"`
}

// RotationProgress is what leaders note within a stage.
type RotationProgress struct {
	// Secrets counts those that are known to be under the new key, of which LastSecret, as namespace/name, is the last in order.
	Secrets    int    `json:"secrets,omitempty"`
	LastSecret string `json:"last_secret,omitempty"`
	// SwitchedAt is by an API server's clock. No pod that was made later holds the old key.
	SwitchedAt time.Time `json:"switched_at,omitzero"`
	// SparedPods names pods that may hold it and were not evicted, since nothing would make them again.
	SparedPods string `json:"spared_pods,omitempty"`
}

// Succession is the replacement of one CA.
type Succession struct {
	OldKeyID string `json:"old_key_id"`
	// New has only the new certificate as its PEM.
	New CA `json:"new"`
	// Bridge is the new CA's certificate signed by the old one, in PEM. With it, whoever knows only the old CA
	// accepts what the new one signs. It is empty if the old one may not vouch for another CA.
	Bridge string `json:"bridge,omitempty"`
}

// Moves reports whether the rotation is restarting services, rather than waiting to begin or to be finished.
func (r Rotation) Moves() bool { return r.Stage != StageRequested && r.Stage != StageWaiting }

// MayCancel reports whether the rotation can be forgotten as it stands. A new key for Secrets just stays beside the old ones.
func (r Rotation) MayCancel(kind KeyKind) bool {
	return r.Stage == StageRequested || kind == KindEncryptionKey && r.Stage != StageRetiring
}

// Bridges reports whether new certificates come with their CA's Bridge.
func (t Trust) Bridges() bool {
	stage := t.Rotations[KindCA].Stage
	return stage == StageSwitching || stage == StageWaiting
}

// RotationMoves reports whether any rotation Moves.
func (t Trust) RotationMoves() bool {
	for _, r := range t.Rotations {
		if r.Moves() {
			return true
		}
	}
	return false
}

// WithRotation returns a Trust that has r, or has forgotten it if it is over.
func (t Trust) WithRotation(kind KeyKind, r Rotation) Trust {
	rotations := map[KeyKind]Rotation{}
	maps.Copy(rotations, t.Rotations)
	if rotations[kind] = r; r.Stage == StageOver {
		delete(rotations, kind)
	}
	t.Rotations = rotations
	return t
}
