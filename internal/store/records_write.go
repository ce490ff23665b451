package store

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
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

// recordQueue writes records in the order in which they come. Those that arrive during a write share the next one.
type recordQueue struct {
	mu      sync.Mutex
	nextID  int64
	waiting []recordWrite
	writing bool
	// storedNext is the writer's own: the ID after the last that it has sent to the store.
	storedNext int64
	// trimmed is the writer's too: no record below this ID is left. etcd would walk the deleted keys at each trim from the first.
	trimmed int64
}

type recordWrite struct {
	id      int64
	begins  bool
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
	return l.writeRecord(ctx, r, true)
}

// UpdateRecord rewrites a record that was begun, unless newer ones have pushed it out.
func (l *Leadership) UpdateRecord(ctx context.Context, r *slipway.Record) error {
	if r.ID == 0 {
		return errors.New("update a record: it was never begun")
	}
	return l.writeRecord(ctx, r, false)
}

func (l *Leadership) writeRecord(ctx context.Context, r *slipway.Record, begins bool) error {
	if err := ctx.Err(); err != nil {
		return l.orDeposed(err)
	}
	written, err := l.enqueue(r, begins)
	if err != nil {
		return err
	}
	// Leaving early would leave a record that nobody finishes. The write has its own time limit.
	return <-written
}

func (l *Leadership) enqueue(r *slipway.Record, begins bool) (<-chan error, error) {
	q := &l.records
	q.mu.Lock()
	defer q.mu.Unlock()
	if begins {
		r.ID = q.nextID
	}
	put, err := putRecord(*r)
	if err != nil {
		return nil, err
	}
	if begins {
		q.nextID++
	}
	written := make(chan error, 1)
	q.waiting = append(q.waiting, recordWrite{r.ID, begins, put, written})
	if !q.writing {
		q.writing = true
		go l.writeRecords()
	}
	return written, nil
}

func (q *recordQueue) take() []recordWrite {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := batchLength(len(q.waiting), func(i int) clientv3.Op { return q.waiting[i].put })
	batch := q.waiting[:n]
	q.waiting, q.writing = q.waiting[n:], n > 0
	return batch
}

func (l *Leadership) writeRecords() {
	for batch := l.records.take(); len(batch) > 0; batch = l.records.take() {
		_, err := l.fenced(l.life, l.records.operations(batch)...)
		if err != nil {
			l.records.trimmed = 0
		}
		for _, r := range batch {
			r.written <- err
		}
	}
}

// operations may be none, and the transaction then only asks whether this is still the leader.
func (q *recordQueue) operations(batch []recordWrite) (ops []clientv3.Op) {
	before := q.storedNext
	puts := make(map[int64]clientv3.Op, len(batch)) // etcd refuses a transaction that names a key twice.
	for _, r := range batch {
		if puts[r.id] = r.put; r.begins {
			q.storedNext = r.id + 1
		}
	}
	oldest := max(0, q.storedNext-keptRecords)
	if q.storedNext != before {
		ops = append(ops,
			clientv3.OpPut(nextRecordKey, strconv.FormatInt(q.storedNext, 10)),
			clientv3.OpDelete(numbered(recordPrefix, q.trimmed), clientv3.WithRange(numbered(recordPrefix, oldest))))
		q.trimmed = oldest
	}
	for _, id := range slices.Sorted(maps.Keys(puts)) {
		if id >= oldest && id < q.storedNext {
			ops = append(ops, puts[id])
		}
	}
	return ops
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
	l.records.nextID, l.records.storedNext = max(next, 1), max(next, 1)
	for len(puts) > 0 {
		n := batchLength(len(puts), func(i int) clientv3.Op { return puts[i] })
		if _, err := l.fenced(ctx, puts[:n]...); err != nil {
			return err
		}
		puts = puts[n:]
	}
	return nil
}
