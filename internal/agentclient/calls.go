package agentclient

import (
	"context"
	"errors"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/service"
)

// How long the agent may work on a call.
const (
	quickCall = time.Minute
	// unitCall covers a slow stop, and a start that waits two minutes for network-online.target.
	unitCall  = 3 * time.Minute
	resetCall = 10 * time.Minute
)

func (c *Client) do(ctx context.Context, request agentwire.Request) error {
	_, err := c.call(ctx, request, nil)
	return err
}

// Ping implements agentapi.Node.
func (c *Client) Ping(ctx context.Context) error { return c.link.Ping(ctx) }

// Probe implements agentapi.Node.
func (c *Client) Probe(ctx context.Context) (*agentapi.Report, error) {
	if err := c.do(ctx, agentwire.Request{Call: agentwire.Probe, Timeout: quickCall}); err != nil {
		return nil, err
	}
	return c.Report(), nil
}

// Claim implements agentapi.Node.
func (c *Client) Claim(ctx context.Context, criSocket string) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Claim, Timeout: quickCall, CRISocket: criSocket})
}

// NewKeys implements agentapi.Node.
func (c *Client) NewKeys(ctx context.Context, paths []string) (map[string][]byte, error) {
	answer, err := c.call(ctx, agentwire.Request{Call: agentwire.NewKeys, Timeout: quickCall, Paths: paths}, nil)
	return answer.SigningRequests, err
}

// Ensure implements agentapi.Node.
func (c *Client) Ensure(ctx context.Context, request agentapi.Ensure) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Ensure, Timeout: unitCall, Ensure: request})
}

// Await implements agentapi.Node.
func (c *Client) Await(ctx context.Context, request agentapi.Await) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Await, Timeout: request.Timeout + request.Hold + quickCall, Await: request})
}

// Confirm implements agentapi.Node. It fails if the hash is no longer the installed one.
func (c *Client) Confirm(ctx context.Context, name service.Name, restartHash string) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Confirm, Timeout: quickCall, Service: name, RestartHash: restartHash})
}

// Remove implements agentapi.Node.
func (c *Client) Remove(ctx context.Context, name service.Name) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Remove, Timeout: unitCall, Service: name})
}

// SetAsideEtcdData implements agentapi.Node.
func (c *Client) SetAsideEtcdData(ctx context.Context, volume string) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.SetAside, Timeout: quickCall, Volume: volume})
}

// DeleteEtcdData implements agentapi.Node.
func (c *Client) DeleteEtcdData(ctx context.Context, volume string) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.DeleteData, Timeout: resetCall, Volume: volume})
}

// Restart implements agentapi.Node.
func (c *Client) Restart(ctx context.Context, name service.Name) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Restart, Timeout: unitCall, Service: name})
}

// Stop implements agentapi.Node.
func (c *Client) Stop(ctx context.Context, name service.Name) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Stop, Timeout: unitCall, Service: name})
}

// Reboot implements agentapi.Node.
func (c *Client) Reboot(ctx context.Context, bootID string) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Reboot, Timeout: quickCall, BootID: bootID})
}

// Reset implements agentapi.Node.
func (c *Client) Reset(ctx context.Context) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Reset, Timeout: resetCall})
}

// HoldEtcdClients has etcd-rivers hold or release its clients.
func (c *Client) HoldEtcdClients(ctx context.Context, hold bool) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.HoldEtcd, Timeout: quickCall, Hold: hold})
}

// Authorize puts a login key in place. The node need not be claimed.
func (c *Client) Authorize(ctx context.Context, request agentapi.Authorize) error {
	return c.do(ctx, agentwire.Request{Call: agentwire.Authorize, Timeout: quickCall, Authorize: request})
}

// Survey gathers facts about the host. The node need not be claimed.
func (c *Client) Survey(ctx context.Context, request agentapi.Survey) (*agentapi.Facts, error) {
	answer, err := c.call(ctx, agentwire.Request{Call: agentwire.Survey, Timeout: quickCall, Survey: request}, nil)
	if err == nil && answer.Facts == nil {
		err = errors.New("cke-node answered without any facts")
	}
	return answer.Facts, err
}
