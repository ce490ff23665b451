package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
)

// Published is what the living leader has made known.
type Published struct {
	// Leader is empty if none leads, and the rest is then zero.
	Leader string
	// PassedAt is when its last pass began, by its own clock.
	PassedAt time.Time
	// Report is nil until it has made one. It is the same pointer until it changes, and nobody may change it.
	Report *Report
}

// ReportReader is for one goroutine that asks for the report over and over. It decodes only the parts that are new.
type ReportReader struct {
	store *Store
	// written is the revision at which report was stored.
	written int64
	report  *Report
	parts   map[string][]slipway.NodeStatus
}

// NewReportReader returns a reader that has read nothing yet.
func (s *Store) NewReportReader() *ReportReader {
	return &ReportReader{store: s, parts: map[string][]slipway.NodeStatus{}}
}

// Read fails if the store does not answer, whether or not anything has changed.
func (r *ReportReader) Read(ctx context.Context) (Published, error) {
	p, err := r.read(ctx)
	if errors.Is(err, rpctypes.ErrCompacted) { // As in Store.Report.
		return r.read(ctx)
	}
	return p, err
}

func (r *ReportReader) read(ctx context.Context) (Published, error) {
	leader, done, err := r.store.readWithLeader(ctx, clientv3.OpGet(statusKey), clientv3.OpGet(reportKey))
	if errors.Is(err, ErrNoLeader) {
		return Published{}, r.store.Health(ctx) // The embedded store is not asked whether one leads.
	} else if err != nil {
		return Published{}, err
	}
	p, status, report := Published{Leader: string(leader.Value)}, oneAt(done, 1), oneAt(done, 2)
	if status.GetLease() != leader.Lease || report.GetLease() != leader.Lease || report == nil {
		return p, nil
	}
	line, err := decode[slipway.ServerStatus](status)
	if err != nil {
		return Published{}, err
	}
	if report.ModRevision != r.written {
		index, err := decode[reportIndex](report)
		if err == nil {
			err = r.unpack(ctx, index, done.Header.Revision)
		}
		if err != nil {
			return Published{}, err
		}
		r.written = report.ModRevision
	}
	p.PassedAt, p.Report = line.Timestamp, r.report
	return p, nil
}

func (r *ReportReader) unpack(ctx context.Context, index reportIndex, revision int64) error {
	report, err := unpackReport[Report](ctx, r.store, index.blob, revision)
	if err != nil {
		return err
	}
	if len(index.Parts) > 0 {
		report.Status.Nodes = report.Status.Nodes[:0]
	}
	maps.DeleteFunc(r.parts, func(id string, _ []slipway.NodeStatus) bool {
		return !slices.ContainsFunc(index.Parts, func(part blob) bool { return part.ID == id })
	})
	for _, part := range index.Parts {
		// Each is kept at once, so that a read which runs out of time leaves the next less to do.
		if r.parts[part.ID] == nil {
			nodes, err := unpackReport[[]slipway.NodeStatus](ctx, r.store, part, revision)
			if err != nil {
				return err
			}
			r.parts[part.ID] = nodes
		}
		report.Status.Nodes = append(report.Status.Nodes, r.parts[part.ID]...)
	}
	r.report = &report
	return nil
}
