package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/internal/observed"
)

// assignment is a step of a JSON patch. Nodes are patched, since an update would drop the fields that this client does not know.
type assignment struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func assign(path string, value any) assignment { return assignment{"add", path, value} }

// patchNode fails with a conflict if the Node is no longer at that version.
func (c *Client) patchNode(ctx context.Context, name, version string, assignments ...assignment) error {
	patch, err := json.Marshal(append(assignments, assign("/metadata/resourceVersion", version)))
	if err != nil {
		return err
	}
	node, err := c.api.CoreV1().Nodes().Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil {
		return err
	}
	return c.awaitNodes(ctx, node.ResourceVersion)
}

func (c *Client) awaitNodes(ctx context.Context, version string) error {
	return c.await(ctx, func() bool { return c.nodeFeed.reached(version) })
}

// MarkNode replaces a Node's marks, and sets its pod ranges if any are given.
// If the Node is no longer at resourceVersion, it only waits for Observe to show so.
func (c *Client) MarkNode(ctx context.Context, name, resourceVersion string, marks observed.Marks, podRanges []netip.Prefix) error {
	if resourceVersion == "" {
		return fmt.Errorf("mark Node %s: no resource version is given, so others' marks could be lost", name)
	}
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	assignments := []assignment{
		assign("/metadata/labels", marks.Labels),
		assign("/metadata/annotations", marks.Annotations),
		assign("/spec/taints", marks.Taints),
	}
	if len(podRanges) > 0 {
		assignments = append(assignments, assign("/spec/podCIDR", podRanges[0]), assign("/spec/podCIDRs", podRanges))
	}
	err := c.patchNode(ctx, name, resourceVersion, assignments...)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		err = c.await(ctx, func() bool { return c.live.Nodes[name].ResourceVersion != resourceVersion })
	}
	if err != nil {
		return fmt.Errorf("mark Node %s: %w", name, err)
	}
	return nil
}

// Uncordon lifts a cordon that Cordon made, and no other.
func (c *Client) Uncordon(ctx context.Context, name string) error {
	err := c.editNode(ctx, name, func(node *corev1.Node) []assignment {
		if node.Annotations[observed.CordonAnnotation] != "true" {
			return nil
		}
		delete(node.Annotations, observed.CordonAnnotation)
		if cordonedByOther(node) {
			return []assignment{assign("/metadata/annotations", node.Annotations)}
		}
		return []assignment{assign("/spec/unschedulable", false), assign("/metadata/annotations", node.Annotations)}
	})
	if err != nil {
		return fmt.Errorf("uncordon Node %s: %w", name, err)
	}
	return nil
}

// cordonedByOther catches a person who lifted our cordon and made their own, which leaves our annotation behind.
func cordonedByOther(node *corev1.Node) bool {
	return slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != fieldManager && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:unschedulable"`)
	})
}

// Cordon leaves a cordon that is already there as it is, and so to whoever made it.
func (c *Client) Cordon(ctx context.Context, name string) error {
	err := c.editNode(ctx, name, func(node *corev1.Node) []assignment {
		if node.Spec.Unschedulable {
			return nil
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, observed.CordonAnnotation, "true")
		return []assignment{assign("/spec/unschedulable", true), assign("/metadata/annotations", node.Annotations)}
	})
	if err != nil {
		return fmt.Errorf("cordon Node %s: %w", name, err)
	}
	return nil
}

// editNode reads the Node and patches it, again if someone else got in between. A missing Node needs no edit.
func (c *Client) editNode(ctx context.Context, name string, edit func(*corev1.Node) []assignment) error {
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	for {
		node, err := c.api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		assignments := edit(node)
		if len(assignments) == 0 {
			return c.awaitNodes(ctx, node.ResourceVersion)
		}
		if err := c.patchNode(ctx, name, node.ResourceVersion, assignments...); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
}

// DeleteNode deletes the Node, if it still has that UID.
func (c *Client) DeleteNode(ctx context.Context, name, uid string) error {
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	err := c.api.CoreV1().Nodes().Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(uid))
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		err = c.await(ctx, func() bool {
			node, exists := c.live.Nodes[name]
			return !exists || node.UID != uid
		})
	}
	if err != nil {
		return fmt.Errorf("delete Node %s: %w", name, err)
	}
	return nil
}
