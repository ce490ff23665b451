package kube

import (
	"encoding/base64"
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-k8s/slipway/internal/redact"
)

// quotedValue is the end of a complaint about a value of the wrong type, which repeats the value.
var quotedValue = regexp.MustCompile(`(?s), got .*`)

// withoutValues takes a Secret's values out of its refusal, in which an admission policy or webhook may say anything.
func withoutValues(refusal string, secret *unstructured.Unstructured) string {
	var values []string
	for _, field := range []string{"data", "stringData"} {
		entries, _ := secret.Object[field].(map[string]any)
		for _, entry := range entries {
			value, _ := entry.(string)
			if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && field == "data" {
				value = string(decoded)
			}
			values = append(values, value)
		}
	}
	return redact.Hide(quotedValue.ReplaceAllString(refusal, ""), values...)
}
