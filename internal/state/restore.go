package state

import (
	"slices"
	"time"
)

const (
	restoreKey  = Prefix + "etcd-restore"
	restoredKey = Prefix + "etcd-restored"
)

// Restore replaces the cluster's etcd with a new one, whose first member's data waits on the Seed.
// As State.Restore it has only stopped services, and can be given up. As State.Restored it is for good.
type Restore struct {
	// Revision is the one at which the new etcd begins. It rises from restore to restore, and so identifies this one.
	Revision int64 `json:"revision"`
	// Source tells people where the data came from, and Digest tells a command that is run again.
	Source  string    `json:"source"`
	Digest  string    `json:"digest"`
	Author  string    `json:"author"`
	AskedAt time.Time `json:"asked_at"`
	// Seed is the address of the first member, and MemberID its ID.
	Seed     string `json:"seed"`
	MemberID uint64 `json:"member_id"`
	// EncryptionKeys names those that its Secrets are under.
	EncryptionKeys []string `json:"encryption_keys,omitempty"`
	// NeedsLostQuorum marks a copy of a live member, which is out of date once its etcd takes writes again.
	NeedsLostQuorum bool `json:"needs_lost_quorum,omitempty"`
	// DroppedTokenSigners holds PEM certificates that are trusted no more, until no Secret has a token of theirs.
	DroppedTokenSigners string `json:"dropped_token_signers,omitempty"`

	// OldHosts may still have the data of the old etcd in place, and OldCaches may still remember its objects.
	OldHosts  []string `json:"old_hosts,omitempty"`
	OldCaches []string `json:"old_caches,omitempty"`
	// Serving means that the new etcd has answered. Finished means that only nodes which were away are left.
	Serving  bool `json:"serving,omitempty"`
	Finished bool `json:"finished,omitempty"`
}

// Restoring returns the restore that is under way, or nil.
func (s *State) Restoring() *Restore {
	if s.Restore == nil && s.Restored != nil && !s.Restored.Finished {
		return s.Restored
	}
	return s.Restore
}

// HoldsOldEtcd reports whether a node may belong to an etcd that has been replaced.
// Cleared is the last restore for which the node says that it has put its data away, or 0 if that is not known.
func (s *State) HoldsOldEtcd(address string, cleared int64) bool {
	r := s.Restored
	return r != nil && cleared < r.Revision && slices.Contains(r.OldHosts, address)
}

// AskRestore returns the Swap that records a restore, in place of any that has only been asked for.
func (s *State) AskRestore(r Restore) Swap { return Swap{put(restoreKey, r), s.restoreText} }

// DropRestore returns the Swap that takes State.Restore away.
func (s *State) DropRestore() Swap { return Swap{Change{Key: restoreKey}, s.restoreText} }

// KeepRestore returns a Swap that only makes sure that State.Restore is as it was.
func (s *State) KeepRestore() Swap {
	return Swap{Change{Key: restoreKey, Value: s.restoreText}, s.restoreText}
}

// SetRestored returns the Swap that sets State.Restored.
func (s *State) SetRestored(r Restore) Swap { return Swap{put(restoredKey, r), s.restoredText} }
