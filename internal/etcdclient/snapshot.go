package etcdclient

import (
	"context"
	"errors"
	"fmt"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/snapshot"
)

// SaveSnapshot writes the database of a member that is in sync to path, with mode 0600, in the form that etcdutl restores.
// The file appears only once it has been read back and found sound.
func (c *Client) SaveSnapshot(ctx context.Context, path string) error {
	var from *answer
	err := c.change(ctx, "take a snapshot of etcd", callLimit, func(_ context.Context, v view) error {
		for _, m := range v.Members {
			if m.InSync && !m.Learner && (from == nil || m.Leader) {
				from = v.answers[m.ID]
			}
		}
		if from == nil {
			return notYet("no member that is in sync can be reached")
		}
		return nil
	})
	if err != nil {
		return err
	}
	file, err := atomicfile.Create(path, 0o600)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err = from.download(ctx, file); err == nil {
		_, err = snapshot.Verify(ctx, file.Name())
	}
	if err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("take a snapshot of etcd on %s: %w; no file was kept", from.address, err))
	}
	return file.Commit()
}

// download has no time limit, since a link may be slow. Keepalives end it if the link is dead.
func (m *member) download(ctx context.Context, to io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pb.NewMaintenanceClient(m.conn).Snapshot(ctx, &pb.SnapshotRequest{})
	for err == nil {
		var part *pb.SnapshotResponse
		if part, err = stream.Recv(); err == nil {
			_, err = to.Write(part.Blob)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
