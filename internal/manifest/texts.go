package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// CheckSecret forestalls the API server, which would quote a value that is not text in its refusal and in its log.
func CheckSecret(id ID, object *unstructured.Unstructured) error {
	if !id.IsSecret() {
		return nil
	}
	_, dataErr := TextsAt(object, "data")
	_, plainErr := TextsAt(object, "stringData")
	return cmp.Or(dataErr, plainErr)
}

// TextsAt copies a mapping of strings, in which null is the empty string. Its errors quote no value.
func TextsAt(object *unstructured.Unstructured, path ...string) (map[string]string, error) {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	values, isMapping := field.(map[string]any)
	if field != nil && !isMapping {
		return nil, fmt.Errorf("%s must be a mapping", strings.Join(path, "."))
	}
	texts := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		text, isText := values[key].(string)
		if values[key] != nil && !isText {
			return nil, fmt.Errorf("%s[%s] must be text; put it in quotes", strings.Join(path, "."), key)
		}
		texts[key] = text
	}
	return texts, nil
}
