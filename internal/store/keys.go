package store

import (
	"encoding/json"
	"fmt"
	"strconv"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
)

// The formats number the layouts in docs/store.md.
const (
	firstFormat = 1
	// imagesFormat keeps out a Slipway that would skip the cluster file's image_pull_spec, and move every pod to other images.
	imagesFormat = 2
	newestFormat = imagesFormat
)

// ConfigVersion is CKE's number for the layout on nodes. CKE works only with this value.
const ConfigVersion = "2"

// CKE's keys.
const (
	clusterKey           = "cluster"
	constraintsKey       = state.ConstraintsKey
	configVersionKey     = "config-version"
	healthKey            = "health"
	leaderPrefix         = "leader/"
	statusKey            = "status"
	nextRecordKey        = "records"
	recordPrefix         = "records/"
	caPrefix             = "ca/"
	serviceAccountPrefix = "service-account/"
)

// Slipway's keys. Package state owns those under state/.
const (
	formatKey          = "format-version"
	identityKey        = "identity"
	headKey            = "cluster-head"
	historyPrefix      = "cluster-history/"
	clusterChunkPrefix = "cluster-chunks/"
	pausedKey          = "paused"
	refreshKey         = "refresh"
	hostKeyPrefix      = "host-keys/"
	sshKeyKey          = "ssh-key"
	sealedPrefix       = "sealed/"
	syncPrefix         = "sync/"
	reportKey          = "report"
	reportChunkPrefix  = "report-chunks/"
)

// numbered makes keys that sort as their numbers do.
func numbered(prefix string, n int64) string { return fmt.Sprintf("%s%016x", prefix, n) }

func absent(key string) clientv3.Cmp { return clientv3.Compare(clientv3.CreateRevision(key), "=", 0) }

func putIfAbsent(key, value string) clientv3.Op {
	return clientv3.OpTxn([]clientv3.Cmp{absent(key)}, []clientv3.Op{clientv3.OpPut(key, value)}, nil)
}

// stampVersions goes with the writes that can be a store's first, so that mere reading leaves CKE's store as it is.
func stampVersions() []clientv3.Op {
	return []clientv3.Op{putIfAbsent(formatKey, strconv.Itoa(firstFormat)), putIfAbsent(configVersionKey, ConfigVersion)}
}

// stampVersionsFor takes its place beside a cluster file, or nil for none. The store gets the lowest format
// that holds the file, so that an older Slipway can return. It never replaces a format that is not known here.
func stampVersionsFor(c *slipway.Cluster) []clientv3.Op {
	format, other := firstFormat, imagesFormat
	if c != nil && state.ImageSettingsOf(c) != (state.ImageSettings{}) {
		format, other = other, format
	}
	put := []clientv3.Op{clientv3.OpPut(formatKey, strconv.Itoa(format))}
	replace := clientv3.OpTxn([]clientv3.Cmp{clientv3.Compare(clientv3.Value(formatKey), "=", strconv.Itoa(other))}, put, nil)
	return []clientv3.Op{clientv3.OpTxn([]clientv3.Cmp{absent(formatKey)}, put, []clientv3.Op{replace}), putIfAbsent(configVersionKey, ConfigVersion)}
}

func decode[T any](kv *mvccpb.KeyValue) (T, error) {
	var value T
	if kv == nil {
		return value, ErrNotFound
	}
	if err := json.Unmarshal(kv.Value, &value); err != nil {
		return value, damaged(string(kv.Key), err)
	}
	return value, nil
}

// damageError is a stored value that reading again will not mend.
type damageError struct {
	key   string
	cause error
}

func damaged(key string, cause error) error { return &damageError{key, cause} }

func (e *damageError) Error() string {
	return fmt.Sprintf("the store's key %s is damaged: %v; write it again, or restore it from a backup", e.key, e.cause)
}
