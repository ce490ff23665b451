package state

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

// Prefix begins every key that only leaders write.
const Prefix = "state/"

// Prefixes begin all keys that Apply takes.
var Prefixes = []string{Prefix, RebootFolder, RepairFolder, ResourceFolder, ResourceBatchKey, AutoRepairDisabledKey, ConstraintsKey, CredentialFolder}

// TrustKey holds the Trust. Besides leaders, `ckecli ca set`, `vault enckey` and `rotate` change it.
const TrustKey = Prefix + "trust"

// AttemptPrefix begins the key of every Attempt.
const AttemptPrefix = Prefix + "attempts/"

const (
	bootstrapKey   = Prefix + "etcd-bootstrap"
	settingsPrefix = Prefix + "settings/"
	pinPrefix      = Prefix + "pins/"
	rosterPrefix   = Prefix + "roster/"
	objectPrefix   = Prefix + "objects/"
)

// Change sets one key, or deletes it if Value is nil.
type Change struct {
	Key   string
	Value []byte
	// Revision is that of the write. It is set only for a resource that was read from the store.
	Revision int64
}

func put[T any](key string, value T) Change {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("state: %s cannot be encoded: %v", key, err))
	}
	return Change{Key: key, Value: encoded}
}

// PutTrust publishes the cluster's certificates.
func PutTrust(t Trust) Change { return put(TrustKey, t) }

// PutBootstrap records how far the creation of etcd is.
func PutBootstrap(b Bootstrap) Change { return put(bootstrapKey, b) }

// PutSettings records a generation.
func PutSettings(s Settings) Change {
	return put(settingsPrefix+strconv.FormatInt(s.Generation, 10), s)
}

// DeleteSettings forgets a generation.
func DeleteSettings(generation int64) Change {
	return Change{Key: settingsPrefix + strconv.FormatInt(generation, 10)}
}

// PutPin fixes a program's digest.
func PutPin(p release.Program, digest string) Change { return put(pinPrefix+p.String(), digest) }

// PutMember adds a node to the roster, or updates it.
func PutMember(m Member) Change { return put(rosterPrefix+m.Address, m) }

// DeleteMember forgets a node.
func DeleteMember(address string) Change { return Change{Key: rosterPrefix + address} }

// PutAttempt records a move, or its failure.
func PutAttempt(a Attempt) Change { return put(attemptKey(a.Slot), a) }

// DeleteAttempt ends a move.
func DeleteAttempt(s Slot) Change { return Change{Key: attemptKey(s)} }

// PutWritten records the apply of the object with the given key.
func PutWritten(key string, w Written) Change { return put(objectPrefix+key, w) }

func attemptKey(s Slot) string { return AttemptPrefix + string(s.Service) + "/" + s.Address }

// Apply takes a change into s. A key that this version does not know is ignored.
func (s *State) Apply(c Change) error {
	if err := s.apply(c); err != nil {
		return fmt.Errorf("the store's key %s is damaged: %w; restore it from a backup", c.Key, err)
	}
	return nil
}

func (s *State) apply(c Change) error {
	if name, found := strings.CutPrefix(c.Key, CredentialFolder); found {
		return setEntry(&s.Credentials, name, c.Value)
	}
	if !strings.HasPrefix(c.Key, Prefix) {
		return s.applyShared(c)
	}
	kind, name, _ := strings.Cut(strings.TrimPrefix(c.Key, Prefix), "/")
	switch strings.TrimSuffix(c.Key, name) {
	case TrustKey:
		s.Trust = Trust{}
		return decode(c.Value, &s.Trust)
	case bootstrapKey:
		s.Bootstrap = nil
		return decode(c.Value, &s.Bootstrap)
	case upgradeKey:
		s.Upgrade = nil
		return decode(c.Value, &s.Upgrade)
	case restoreKey:
		s.Restore, s.restoreText = nil, c.Value
		return decode(c.Value, &s.Restore)
	case restoredKey:
		s.Restored, s.restoredText = nil, c.Value
		return decode(c.Value, &s.Restored)
	case settingsPrefix:
		generation, err := strconv.ParseInt(name, 10, 64)
		if err != nil {
			return err
		}
		return setEntry(&s.Settings, generation, c.Value)
	case pinPrefix:
		parts := strings.Split(name, "/")
		if len(parts) != 3 {
			return fmt.Errorf("%s are named by program, version and architecture", kind)
		}
		return setEntry(&s.Pins, release.Program{Name: parts[0], Version: parts[1], Arch: parts[2]}, c.Value)
	case rosterPrefix:
		return setEntry(&s.Roster, name, c.Value)
	case AttemptPrefix:
		svc, address, _ := strings.Cut(name, "/")
		return setEntry(&s.Attempts, Slot{Service: service.Name(svc), Address: address}, c.Value)
	case backupPrefix:
		return setEntry(&s.Backups, BackupKind(name), c.Value)
	case backupFailureKey:
		s.BackupFailure = nil
		return decode(c.Value, &s.BackupFailure)
	case outcomePrefix:
		return setEntry(&s.Outcomes, name, c.Value)
	case objectPrefix:
		return setEntry(&s.Objects, name, c.Value)
	}
	return nil
}

func decode[T any](value []byte, into *T) error {
	if value == nil {
		return nil
	}
	return json.Unmarshal(value, into)
}

func setEntry[K comparable, V any](entries *map[K]V, key K, value []byte) error {
	if value == nil {
		delete(*entries, key)
		return nil
	}
	var v V
	if err := json.Unmarshal(value, &v); err != nil {
		return err
	}
	if *entries == nil {
		*entries = map[K]V{}
	}
	(*entries)[key] = v
	return nil
}
