package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	leasePause = 200 * time.Millisecond
	// leaseShare lengthens the pause when many kubelets are awaited, to 200 requests a second in all.
	leaseShare     = 5 * time.Millisecond
	leaseReadLimit = 5 * time.Second
	// fairChance is how long the API server must have answered before a kubelet's silence is the kubelet's fault.
	// A kubelet renews its Lease every 10 s.
	fairChance = 20 * time.Second
)

// AwaitNode waits for a Node to exist, and reports whether it does. It fails if that cannot be told.
func (c *Client) AwaitNode(ctx context.Context, name string, timeout time.Duration) (bool, error) {
	for deadline := time.Now().Add(timeout); ; {
		missing, err := c.kubeletLacks(name, true, false)
		if err == nil && missing == "" || time.Now().After(deadline) {
			return err == nil && missing == "", err
		}
		if wait.Sleep(ctx, leasePause/4) != nil {
			return false, fmt.Errorf("wait for Node %s: %w", name, ctx.Err())
		}
	}
}

// AwaitKubelet waits until the node's kubelet renews its Lease and, if ready is set, the Node is Ready.
// It fails with a *service.Failure if the API server answers and the kubelet does not show up in time.
func (c *Client) AwaitKubelet(ctx context.Context, name string, ready bool, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	c.awaitedKubelets.Add(1)
	defer c.awaitedKubelets.Add(-1)
	var (
		// first is only compared with later values, since the node's clock may differ from ours.
		first          *time.Time
		answeringSince time.Time
		outage         error
	)
	for {
		renewed, err := c.leaseRenewal(ctx, name)
		if err == nil && first == nil {
			first = &renewed
		}
		missing := ""
		if err == nil {
			missing, err = c.kubeletLacks(name, !renewed.IsZero() && !renewed.Equal(*first), ready)
		}
		switch {
		case err != nil:
			answeringSince, outage = time.Time{}, err
		case missing == "":
			return nil
		case answeringSince.IsZero():
			answeringSince = time.Now()
		}
		if ctx.Err() == nil && time.Now().After(deadline) {
			if outage != nil && (err != nil || time.Since(answeringSince) < min(fairChance, timeout/2)) {
				return fmt.Errorf("cannot tell whether the kubelet of %s works: %w", name, outage)
			}
			return &service.Failure{Service: service.Kubelet, Reason: fmt.Sprintf("runs, but after %s %s", timeout, missing)}
		}
		if wait.Sleep(ctx, max(leasePause, time.Duration(c.awaitedKubelets.Load())*leaseShare)) != nil {
			return fmt.Errorf("wait for the kubelet of %s: %w", name, ctx.Err())
		}
	}
}

// leaseRenewal is zero if the node has no Lease.
func (c *Client) leaseRenewal(ctx context.Context, name string) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseReadLimit)
	defer cancel()
	lease, err := c.api.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, err
	case lease.Spec.RenewTime == nil:
		return time.Time{}, nil
	}
	return lease.Spec.RenewTime.Time, nil
}

// kubeletLacks says what the kubelet has yet to do, if anything.
func (c *Client) kubeletLacks(name string, renewed, ready bool) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch node, registered := c.live.Nodes[name]; {
	case c.unknown != "":
		return "", errors.New(c.unknown)
	case !registered:
		return "it has not registered Node " + name, nil
	case !renewed:
		return "it has not renewed its Lease with the API server", nil
	case ready && !node.Ready:
		return fmt.Sprintf("Node %s is not Ready: %s", name, node.Message), nil
	}
	return "", nil
}
