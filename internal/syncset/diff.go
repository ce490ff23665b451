package syncset

import (
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway/internal/manifest"
)

// difference is a unified diff, or empty. An object that does not exist is nil.
func difference(id manifest.ID, before, after *unstructured.Unstructured) string {
	unified := diff.Diff("live", render(id, before, nil), "wanted", render(id, after, before))
	if _, hunks, found := strings.Cut(string(unified), "\n@@"); found {
		return "--- " + id.Flux() + " (live)\n+++ " + id.Flux() + " (wanted)\n@@" + hunks
	}
	return ""
}

// render leaves out what the API server and the sync keep for themselves. earlier tells which hidden values have changed.
func render(id manifest.ID, object, earlier *unstructured.Unstructured) []byte {
	if object == nil {
		return nil
	}
	object = object.DeepCopy()
	delete(object.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	object.SetLabels(without(object.GetLabels(), markLabel))
	object.SetAnnotations(without(object.GetAnnotations(), checksumAnnotation, corev1.LastAppliedConfigAnnotation))
	if id.IsSecret() {
		hide(object, earlier, "data")
		hide(object, earlier, "stringData")
		hide(object, earlier, "metadata", "annotations") // Some tools keep a copy of the whole object there.
	}
	text, _ := yaml.Marshal(object.Object) // It came from JSON.
	return text
}

func without(texts map[string]string, keys ...string) map[string]string {
	for _, key := range keys {
		delete(texts, key)
	}
	if len(texts) == 0 {
		return nil
	}
	return texts
}

func hide(object, earlier *unstructured.Unstructured, path ...string) {
	values, _ := manifest.TextsAt(object, path...)
	var old map[string]string
	if earlier != nil {
		old, _ = manifest.TextsAt(earlier, path...)
	}
	for key, value := range values {
		values[key] = "(hidden)"
		if was, had := old[key]; had && was != value {
			values[key] = "(hidden, changed)"
		}
	}
	if unstructured.RemoveNestedField(object.Object, path...); len(values) > 0 {
		_ = unstructured.SetNestedStringMap(object.Object, values, path...) // The path was just read.
	}
}
