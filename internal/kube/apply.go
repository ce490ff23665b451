package kube

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Apply applies a JSON manifest on the server side, as field manager cke, forcing conflicts.
func (c *Client) Apply(ctx context.Context, ref observed.ObjectRef, manifest []byte) (state.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	options := metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)}
	applied, err := c.resource(ref).Patch(ctx, ref.Name, types.ApplyPatchType, manifest, options)
	if err == nil {
		err = c.await(ctx, func() bool {
			f := c.objectFeeds[ref.Key()]
			return f == nil || f.reached(applied.ResourceVersion)
		})
	}
	if err != nil {
		return state.Object{}, fmt.Errorf("apply %s: %w", ref.Key(), err)
	}
	return objectState(applied), nil
}

func (c *Client) resource(ref observed.ObjectRef) metadata.ResourceInterface {
	return c.meta.Resource(schema.GroupVersionResource{Group: ref.Group, Version: ref.Version, Resource: ref.Resource}).Namespace(ref.Namespace)
}

// objectState leaves Fields empty if Slipway manages no field of the object.
func objectState(object metav1.Object) state.Object {
	result := state.Object{UID: string(object.GetUID()), Generation: object.GetGeneration()}
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" {
			result.Fields = digestFields(entry.FieldsV1)
		}
	}
	return result
}

// digestFields is stored, so it must not depend on how a server orders or escapes the set's JSON.
func digestFields(set *metav1.FieldsV1) string {
	type tree map[string]tree
	var fields tree
	text, _ := json.Marshal(set)
	if json.Unmarshal(text, &fields) == nil {
		text, _ = json.Marshal(fields)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}
