package state

import "github.com/slipway-k8s/slipway/internal/release"

const upgradeKey = Prefix + "upgrade"

// VersionPrefixes begin the keys that say which versions the cluster has gone to.
var VersionPrefixes = []string{settingsPrefix, upgradeKey}

// Upgrade is a change of versions that has begun. Its present step is the newest of the Settings,
// and its goal is in the cluster file.
type Upgrade struct {
	// Origin is the release of Kubernetes before the first step.
	Origin string `json:"origin"`
	// From is what ran before the present step.
	From release.Versions `json:"from"`
	// EtcdRisen means that the last member has begun to leave the minor in From, so that none may go back to it.
	EtcdRisen bool `json:"etcd_risen,omitempty"`
}

// PutUpgrade records how far an upgrade is.
func PutUpgrade(u Upgrade) Change { return put(upgradeKey, u) }

// DeleteUpgrade ends it.
func DeleteUpgrade() Change { return Change{Key: upgradeKey} }

// DrainStage says how far a node is on its way to be empty for an Attempt.
type DrainStage string

// The stages.
const (
	DrainBegun DrainStage = "begun"
	DrainDone  DrainStage = "done"
)
