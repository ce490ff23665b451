package rollout

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/service"
)

// hideSecrets blanks the values of flags whose names end like a secret's.
func hideSecrets(args []string) []string {
	shown := slices.Clone(args)
	for i, value := range service.SecretArgs(args) {
		shown[i] = strings.TrimSuffix(args[i], value) + redact.Mark
	}
	return shown
}

// headersField is the kubelet's login to the server of its static pods, and the one secret in any component's configuration.
const headersField = "staticPodURLHeader"

// hideHeaders blanks the values under headersField in a JSON file.
func hideHeaders(content string) string {
	var fields map[string]json.RawMessage
	var headers map[string][]string
	if !strings.Contains(content, headersField) || json.Unmarshal([]byte(content), &fields) != nil || json.Unmarshal(fields[headersField], &headers) != nil {
		return content
	}
	for name := range headers {
		headers[name] = []string{redact.Mark}
	}
	// Both came from JSON.
	fields[headersField], _ = json.Marshal(headers)
	text, _ := json.MarshalIndent(fields, "", "  ")
	return string(text) + "\n"
}
