package agentclient

import (
	"context"
	"io"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/etcdfolder"
)

// Restore implements agentapi.Node.
func (c *Client) Restore(ctx context.Context, request agentapi.Restore) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Restore, Timeout: unitCall, Restore: request})
}

// EtcdFolders describes a volume's data folders from their files: the one in use, if it has data, and then those that restores have kept.
func (c *Client) EtcdFolders(ctx context.Context, volume string) ([]agentapi.EtcdFolder, error) {
	answer, err := c.call(ctx, agentwire.Request{Call: agentwire.EtcdFolders, Timeout: quickCall, Volume: volume}, nil)
	return answer.EtcdFolders, err
}

// FetchEtcdFolder copies one of EtcdFolders into dir, and changes nothing on the node.
func (c *Client) FetchEtcdFolder(ctx context.Context, volume, kept, dir string) error {
	stream, _, err := c.begin(ctx, agentwire.Request{Call: agentwire.FetchEtcd, Timeout: quickCall, Volume: volume, Kept: kept}, nil)
	if err != nil {
		return err
	}
	defer hangUp(stream)
	defer context.AfterFunc(ctx, func() { hangUp(stream) })()
	return etcdfolder.Unpack(stream, dir)
}

// StageEtcdFolder leaves a data folder on a claimed node, for the restore with that revision. The archive is from etcdfolder.Pack.
func (c *Client) StageEtcdFolder(ctx context.Context, volume string, revision, size int64, archive io.Reader) error {
	_, err := c.call(ctx, agentwire.Request{
		Call: agentwire.StageEtcd, Timeout: resetCall + time.Duration(size/SlowestLine)*time.Second,
		Restore: agentapi.Restore{Volume: volume, Revision: revision}, Size: size,
	}, archive)
	return err
}
