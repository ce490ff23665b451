package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	// leastPart is the fewest nodes in a part of a report, and so the most in a report of one piece.
	leastPart = 100
	// maxParts lets one transaction check all parts and delete what lies between them.
	maxParts = 50
)

// reportIndex is the value of reportKey. With Parts, its own content lacks the nodes' labels and services.
type reportIndex struct {
	blob
	// Parts hold the nodes in full, in order. They are never inline.
	Parts []blob `json:"parts,omitempty"`
}

// publishedReport is what the store has, so that only what changes is encoded and written again.
type publishedReport struct {
	sync.Mutex
	digest string
	parts  []reportPart
}

type reportPart struct {
	blob
	nodes []slipway.NodeStatus
}

// InParts reports whether the report is so large that it is stored in parts, and costly to write and read.
func (r Report) InParts() bool { return len(r.Status.Nodes) > leastPart }

// split returns the report as BriefReport gives it, and the parts that complete it.
func (r Report) split() (Report, [][]slipway.NodeStatus) {
	if !r.InParts() {
		return r, nil
	}
	whole := r.Status.Nodes
	r.Status.Nodes = slices.Clone(whole)
	for i := range r.Status.Nodes {
		r.Status.Nodes[i].Labels, r.Status.Nodes[i].Services = nil, nil
	}
	return r, slices.Collect(slices.Chunk(whole, leastPart*(1+(len(whole)-1)/(leastPart*maxParts))))
}

// PublishStatus writes the status, and what has changed of the report. Both go when the leadership does.
// Nobody may change the report's nodes afterwards.
func (l *Leadership) PublishStatus(ctx context.Context, status slipway.ServerStatus, report Report) error {
	brief, pieces := report.split()
	line, lineErr := json.Marshal(status)
	content, contentErr := json.Marshal(brief)
	if err := errors.Join(lineErr, contentErr); err != nil {
		return fmt.Errorf("publish the status: %w", err)
	}
	putStatus := clientv3.OpPut(statusKey, string(line), clientv3.WithLease(l.lease))
	digest := service.Digest(content)

	last := &l.published
	last.Lock()
	defer last.Unlock()
	parts, unchanged := make([]reportPart, len(pieces)), digest == last.digest
	for i, nodes := range pieces {
		if parts[i].nodes = nodes; i < len(last.parts) && reflect.DeepEqual(nodes, last.parts[i].nodes) {
			parts[i].blob = last.parts[i].blob
		} else {
			unchanged = false
		}
	}
	if unchanged {
		done, err := l.fenced(ctx, putStatus, clientv3.OpGet(reportKey, clientv3.WithKeysOnly()))
		if err != nil || oneAt(done, 1) != nil { // ForgetCluster may have deleted it.
			return err
		}
	}
	last.digest, last.parts = "", nil
	written, err := l.writeReport(ctx, content, parts, putStatus)
	if err == nil && !written {
		// The parts that were to be kept have gone with ForgetCluster.
		for i := range parts {
			parts[i].blob = blob{}
		}
		written, err = l.writeReport(ctx, content, parts, putStatus)
	}
	if written {
		last.digest, last.parts = digest, parts
	}
	return err
}

// writeReport gives a blob to each part that has none. It publishes nothing if ForgetCluster takes chunks from under it.
func (l *Leadership) writeReport(ctx context.Context, content []byte, parts []reportPart, putStatus clientv3.Op) (written bool, err error) {
	var index reportIndex
	if index.blob, err = l.stage(ctx, content, maxInline); err != nil {
		return false, err
	}
	for i := range parts {
		if parts[i].ID == "" {
			if content, err = json.Marshal(parts[i].nodes); err == nil {
				parts[i].blob, err = l.stage(ctx, content, 0)
			}
			if err != nil {
				return false, err
			}
		}
		index.Parts = append(index.Parts, parts[i].blob)
	}
	encoded, err := json.Marshal(index)
	if err != nil {
		return false, err
	}

	var staged []clientv3.Cmp
	var folders []string
	for _, b := range append(index.Parts, index.blob) {
		if b.Chunks > 0 { // All chunks are deleted at once, so the first vouches for those that were written after it.
			staged = append(staged, clientv3.Compare(clientv3.CreateRevision(b.chunkKey(reportChunkPrefix, 0)), ">", 0))
			folders = append(folders, b.folder(reportChunkPrefix))
		}
	}
	publish, from := []clientv3.Op{clientv3.OpPut(reportKey, string(encoded), clientv3.WithLease(l.lease))}, reportChunkPrefix
	slices.Sort(folders)
	for _, folder := range folders {
		publish, from = append(publish, clientv3.OpDelete(from, clientv3.WithRange(folder))), clientv3.GetPrefixRangeEnd(folder)
	}
	publish = append(publish, clientv3.OpDelete(from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(reportChunkPrefix))))
	done, err := l.fenced(ctx, putStatus, clientv3.OpTxn(staged, publish, nil))
	return err == nil && done.Responses[1].GetResponseTxn().GetSucceeded(), err
}

// stage writes the chunks of some content of the report.
func (l *Leadership) stage(ctx context.Context, content []byte, inline int) (blob, error) {
	b, chunks, err := pack(content, inline)
	if err != nil {
		return b, fmt.Errorf("publish the status: %w", err)
	}
	for i, chunk := range chunks {
		if _, err := l.fenced(ctx, clientv3.OpPut(b.chunkKey(reportChunkPrefix, i), string(chunk), clientv3.WithLease(l.lease))); err != nil {
			return b, err
		}
	}
	return b, nil
}
