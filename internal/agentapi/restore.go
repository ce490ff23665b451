package agentapi

import "github.com/slipway-k8s/slipway/internal/etcdfolder"

// RestoreMarks say how far a node has come with restores of etcd. Each holds a restore's revision, or 0.
type RestoreMarks struct {
	// Staged is the restore whose data waits here.
	Staged int64 `json:"staged,omitempty"`
	// Cleared is the last one for which the old data was put away.
	Cleared int64 `json:"cleared,omitempty"`
	// Refreshed is the last one after which the services that cache objects were restarted.
	Refreshed int64 `json:"refreshed,omitempty"`
}

// RestoreAction is a node's part in a restore.
type RestoreAction string

// The actions. The first two are refused while etcd is installed.
const (
	// KeepOldData moves etcd's data to a folder that only a person or a Reset deletes, and sets Cleared.
	KeepOldData RestoreAction = "keep-old-data"
	// PlaceNewData is KeepOldData, and puts the staged data in its place.
	PlaceNewData RestoreAction = "place-new-data"
	// DiscardNewData deletes the staged data.
	DiscardNewData RestoreAction = "discard-new-data"
	// MarkRefreshed sets Refreshed.
	MarkRefreshed RestoreAction = "mark-refreshed"
)

// Restore asks for one action of the restore with that Revision.
type Restore struct {
	Action   RestoreAction `json:"action"`
	Revision int64         `json:"revision"`
	Volume   string        `json:"volume"`
}

// EtcdFolder is a data folder of etcd, as its files describe it.
type EtcdFolder struct {
	Path string `json:"path"`
	// Kept is empty for the folder in use. For one that a restore has put away, it is that restore's time.
	Kept string `json:"kept,omitempty"`
	etcdfolder.Summary
	// Problem says why the Summary is empty.
	Problem string `json:"problem,omitempty"`
}
