package syncset

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/policy"
)

const (
	markLabel          = "fluxcd.io/sync-gc-mark"
	checksumAnnotation = "fluxcd.io/sync-checksum"
	// adoptedAnnotation is on an object that was there before its set.
	adoptedAnnotation = "cke.cybozu.com/sync-adopted"
	managerPrefix     = "cke-sync/"
)

// mark covers the ID, so a label that is copied to another object means nothing there.
func mark(set string, id manifest.ID) string {
	sum := sha256.Sum256([]byte(set + id.Flux()))
	return "sha256." + base64.RawURLEncoding.EncodeToString(sum[:])
}

func idOf(object *unstructured.Unstructured) manifest.ID {
	return manifest.ID{Group: object.GroupVersionKind().Group, Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

func marked(set string, live *unstructured.Unstructured) bool {
	return live.GetLabels()[markLabel] == mark(set, idOf(live))
}

func madeBy(set string, live *unstructured.Unstructured) bool {
	return marked(set, live) && live.GetAnnotations()[adoptedAnnotation] == ""
}

// ignorePolicy is "true", "sync_only" or empty.
func ignorePolicy(object *unstructured.Unstructured) string {
	return policy.Of(object.GetAnnotations())[policy.Ignore]
}

// claimed fails for an object that the controller or another set keeps.
func claimed(set string, live *unstructured.Unstructured) error {
	for _, entry := range live.GetManagedFields() {
		other, isSet := strings.CutPrefix(entry.Manager, managerPrefix)
		switch {
		case entry.Operation != metav1.ManagedFieldsOperationApply:
		case entry.Manager == kube.FieldManager:
			return errors.New("it is built in, or was applied by `ckecli resource`; take it out of this set, or release it as docs/sync.md describes")
		case isSet && other != set && marked(other, live):
			return fmt.Errorf("it belongs to the set %s; to move it, take it out of that set and remove its label %s", other, markLabel)
		}
	}
	return nil
}

// stamp returns what is applied for a document. live may be nil.
func stamp(set string, d manifest.Document, live *unstructured.Unstructured) (manifest.Document, error) {
	object := d.Object()
	object.SetNamespace(d.Namespace)
	labels, labelsErr := manifest.TextsAt(object, "metadata", "labels")
	annotations, annotationsErr := manifest.TextsAt(object, "metadata", "annotations")
	if err := cmp.Or(labelsErr, annotationsErr, manifest.CheckSecret(d.ID, object)); err != nil {
		return d, err
	}
	sum := sha1.Sum(d.JSON)
	labels[markLabel], annotations[checksumAnnotation] = mark(set, d.ID), hex.EncodeToString(sum[:])
	delete(annotations, adoptedAnnotation)
	if live != nil && !madeBy(set, live) {
		annotations[adoptedAnnotation] = "true"
	}
	object.SetLabels(labels)
	object.SetAnnotations(annotations)
	return d.With(object)
}
