package agentclient

import (
	"bytes"
	"context"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentwire"
)

// KeepStoreCopy puts a sealed copy of the store on a claimed node, unless the one there is later.
func (c *Client) KeepStoreCopy(ctx context.Context, sealed []byte) error {
	_, err := c.call(ctx, agentwire.Request{
		Call: agentwire.KeepStoreCopy, Timeout: quickCall + time.Duration(len(sealed)/SlowestLine)*time.Second, Size: int64(len(sealed)),
	}, bytes.NewReader(sealed))
	return err
}

// DropStoreCopy deletes the node's copy of the store.
func (c *Client) DropStoreCopy(ctx context.Context) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.DropStoreCopy, Timeout: quickCall})
}
