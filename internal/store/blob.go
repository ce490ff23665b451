package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	maxInline = 16 << 10
	chunkSize = 512 << 10
	// maxChunks lets the chunks of two blobs be published within etcd's 128 operations.
	maxChunks   = 48
	maxBlobSize = 256 << 20
)

// blob refers to gzipped content of any size. Small content is inline. The rest is in chunks,
// which mean nothing until a key that holds the blob is written.
type blob struct {
	// ID is random, so it also lets a writer recognise a write whose answer was lost.
	ID     string `json:"id"`
	Inline []byte `json:"inline,omitempty"`
	Chunks int    `json:"chunks,omitempty"`
}

func (b blob) folder(prefix string) string { return prefix + b.ID + "/" }

func (b blob) chunkKey(prefix string, i int) string { return numbered(b.folder(prefix), int64(i)) }

// packers are reused, since making one costs more than packing a small cluster's status.
var packers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// pack returns a blob and the chunks that must be stored for it, which are none if it packs into inline bytes.
func pack(content []byte, inline int) (blob, [][]byte, error) {
	if len(content) > maxBlobSize {
		return blob{}, nil, fmt.Errorf("%d MiB is more than the store's limit of %d MiB", len(content)>>20, maxBlobSize>>20)
	}
	var packed bytes.Buffer
	w := packers.Get().(*gzip.Writer)
	w.Reset(&packed)
	_, _ = w.Write(content) // A bytes.Buffer takes all.
	_ = w.Close()
	w.Reset(nil)
	packers.Put(w)
	b := blob{ID: rand.Text()}
	if packed.Len() <= inline {
		b.Inline = packed.Bytes()
		return b, nil, nil
	}
	chunks := slices.Collect(slices.Chunk(packed.Bytes(), chunkSize))
	if b.Chunks = len(chunks); b.Chunks > maxChunks {
		return blob{}, nil, fmt.Errorf("%d MiB when compressed is more than the store's limit of %d MiB", packed.Len()>>20, maxChunks*chunkSize>>20)
	}
	return b, chunks, nil
}

// unpack reads a blob's content as of a revision of etcd.
func (s *Store) unpack(ctx context.Context, prefix string, b blob, revision int64) ([]byte, error) {
	packed := b.Inline
	if b.Chunks > 0 {
		found, err := s.get(ctx, b.folder(prefix), clientv3.WithPrefix(), clientv3.WithRev(revision))
		if err != nil {
			return nil, err
		}
		for _, kv := range found.Kvs {
			packed = append(packed, kv.Value...)
		}
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, damaged(b.folder(prefix), err)
	}
	content, err := io.ReadAll(io.LimitReader(r, maxBlobSize+1))
	if err == nil && len(content) > maxBlobSize {
		err = fmt.Errorf("it unpacks to more than %d MiB", maxBlobSize>>20)
	}
	if err != nil {
		return nil, damaged(b.folder(prefix), err)
	}
	return content, nil
}

// stagingLife is how long the chunks of a writer that died stay.
const stagingLife = 10 * time.Minute

// staging holds chunks on a lease, until the transaction that publishes their blobs takes them off it.
type staging struct {
	store *Store
	lease clientv3.LeaseID
}

// add stores the chunks of some content, and returns the operations that must go with its blob.
func (s *staging) add(ctx context.Context, prefix string, content []byte) (b blob, publish []clientv3.Op, err error) {
	b, chunks, err := pack(content, maxInline)
	if err != nil {
		return b, nil, err
	}
	if len(chunks) > 0 && s.lease == clientv3.NoLease {
		granted, err := s.store.grant(ctx, stagingLife)
		if err != nil {
			return b, nil, err
		}
		s.lease = granted.ID
	}
	for i, chunk := range chunks {
		key := b.chunkKey(prefix, i)
		if _, err := s.store.txn(ctx, nil, clientv3.OpPut(key, string(chunk), clientv3.WithLease(s.lease))); err != nil {
			return b, nil, err
		}
		publish = append(publish, clientv3.OpPut(key, "", clientv3.WithIgnoreValue()))
	}
	return b, publish, nil
}

func (s *staging) discard() {
	if s.lease != clientv3.NoLease {
		s.store.release(s.lease)
	}
}
