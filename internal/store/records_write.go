package store

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
)

const (
	keptRecords   = 1000
	maxBatchBytes = 1 << 20
)

// recordQueue writes new records in the order of their IDs. Those that arrive during a write share the next one.
type recordQueue struct {
	mu      sync.Mutex
	nextID  int64
	waiting []newRecord
	writing bool
}

type newRecord struct {
	id      int64
	put     clientv3.Op
	written chan error
}

func putRecord(r slipway.Record) (clientv3.Op, error) {
	if r.Targets == nil {
		r.Targets = []string{}
	}
	encoded, err := json.Marshal(r)
	return clientv3.OpPut(numbered(recordPrefix, r.ID), string(encoded)), err
}

// batchLength is how many of the first puts, out of n, go into one transaction.
func batchLength(n int, put func(int) clientv3.Op) int {
	size := 0
	for i := range n {
		if size += len(put(i).ValueBytes()); i == maxBatch || i > 0 && size > maxBatchBytes {
			return i
		}
	}
	return n
}

// BeginRecord gives r the next ID and stores it. The newest 1000 records are kept.
func (l *Leadership) BeginRecord(ctx context.Context, r *slipway.Record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	written, err := l.enqueue(r)
	if err != nil {
		return err
	}
	// Leaving early would leave a record that nobody finishes. The write has its own time limit.
	return <-written
}

func (l *Leadership) enqueue(r *slipway.Record) (<-chan error, error) {
	q := &l.records
	q.mu.Lock()
	defer q.mu.Unlock()
	r.ID = q.nextID
	put, err := putRecord(*r)
	if err != nil {
		return nil, err
	}
	q.nextID++
	written := make(chan error, 1)
	q.waiting = append(q.waiting, newRecord{r.ID, put, written})
	if !q.writing {
		q.writing = true
		go l.writeRecords()
	}
	return written, nil
}

func (q *recordQueue) take() []newRecord {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := batchLength(len(q.waiting), func(i int) clientv3.Op { return q.waiting[i].put })
	batch := q.waiting[:n]
	q.waiting, q.writing = q.waiting[n:], n > 0
	return batch
}

func (l *Leadership) writeRecords() {
	for batch := l.records.take(); len(batch) > 0; batch = l.records.take() {
		next := batch[len(batch)-1].id + 1
		ops := []clientv3.Op{
			clientv3.OpPut(nextRecordKey, strconv.FormatInt(next, 10)),
			clientv3.OpDelete(recordPrefix, clientv3.WithRange(numbered(recordPrefix, max(0, next-keptRecords)))),
		}
		for _, r := range batch {
			ops = append(ops, r.put)
		}
		_, err := l.fenced(l.life, ops...)
		for _, r := range batch {
			r.written <- err
		}
	}
}

// UpdateRecord rewrites a record that was begun, unless newer ones have pushed it out.
func (l *Leadership) UpdateRecord(ctx context.Context, r *slipway.Record) error {
	if r.ID == 0 {
		return errors.New("update a record: it was never begun")
	}
	put, err := putRecord(*r)
	if err == nil {
		_, err = l.fenced(ctx, clientv3.OpTxn([]clientv3.Cmp{absent(numbered(recordPrefix, r.ID))}, nil, []clientv3.Op{put}))
	}
	return err
}

// takeOverRecords finds the next ID, and cancels what earlier leaders left unfinished.
// A damaged record is passed over: history must not keep a cluster from having a leader.
func (l *Leadership) takeOverRecords(ctx context.Context) error {
	done, err := l.fenced(ctx, clientv3.OpGet(nextRecordKey), clientv3.OpGet(recordPrefix, clientv3.WithPrefix()))
	if err != nil {
		return err
	}
	next, _ := strconv.ParseInt(string(oneAt(done, 0).GetValue()), 10, 64)
	var puts []clientv3.Op
	for _, kv := range rangeAt(done, 1) {
		id, _ := strconv.ParseInt(strings.TrimPrefix(string(kv.Key), recordPrefix), 16, 64)
		next = max(next, id+1)
		r, err := decode[slipway.Record](kv)
		if err != nil || r.ID != id || r.Status != slipway.RecordNew && r.Status != slipway.RecordRunning {
			continue
		}
		r.Status, r.EndAt = slipway.RecordCancelled, time.Now().UTC()
		put, err := putRecord(r)
		if err != nil {
			return err
		}
		puts = append(puts, put)
	}
	l.records.nextID = max(next, 1)
	for len(puts) > 0 {
		n := batchLength(len(puts), func(i int) clientv3.Op { return puts[i] })
		if _, err := l.fenced(ctx, puts[:n]...); err != nil {
			return err
		}
		puts = puts[n:]
	}
	return nil
}
