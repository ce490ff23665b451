package kube

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestRefusalOfASecretLosesItsValues(t *testing.T) {
	secret := &unstructured.Unstructured{Object: map[string]any{
		"data":       map[string]any{"a": "aHVudGVyMg==", "b": "not base64!", "c": nil},
		"stringData": map[string]any{"d": "swordfish", "pin": int64(271828)},
	}}
	for refusal, want := range map[string]string{
		"denied: hunter2 (aHVudGVyMg==) is weak":                "denied: (hidden) ((hidden)) is weak",
		"denied: not base64! and swordfish":                     "denied: (hidden) and (hidden)",
		".stringData.pin: expected string, got &{Value:271828}": ".stringData.pin: expected string",
	} {
		if got := withoutValues(refusal, secret); got != want {
			t.Errorf("%q became %q, not %q", refusal, got, want)
		}
	}
}
