package support

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/service"
)

// SecretsOf lists what may be secret in a cluster file, for redact.Scrubber's Learn.
func SecretsOf(c *slipway.Cluster) (secrets []string) {
	for _, e := range extrasOf(c) {
		secrets = slices.AppendSeq(append(secrets, secretsAmong(e.words())...), maps.Values(e.env))
		for _, f := range e.files {
			secrets = append(secrets, f.Content)
		}
	}
	for _, command := range commandsOf(c) {
		secrets = append(secrets, secretsOfCommand(command)...)
	}
	for _, config := range kubeletConfigsOf(c) {
		var fields struct {
			Headers map[string][]string `json:"staticPodURLHeader"`
		}
		_ = json.Unmarshal(*config, &fields) // Most are empty.
		for _, values := range fields.Headers {
			secrets = append(secrets, values...)
		}
	}
	// Older files could have logins in their URLs.
	texts := []string{c.Artifacts.Mirror, c.Options.Kubelet.CNIConfFile.Content}
	if c.HTTPProxy != nil {
		texts = append(texts, c.HTTPProxy.URL)
	}
	return append(secrets, redact.Suspects(strings.Join(texts, "\n"))...)
}

func secretsAmong(args []string) (secrets []string) {
	for _, value := range service.SecretArgs(args) {
		secrets = append(secrets, value)
	}
	for i, arg := range args {
		if i > 0 && redact.SecretAfter(args[i-1], arg) {
			secrets = append(secrets, arg)
		}
		secrets = append(secrets, redact.Suspects(arg)...)
	}
	return secrets
}

// shortFlag is how ipmitool, sshpass, racadm and curl take a password.
var shortFlag = regexp.MustCompile(`(?:^|[\s\x00])(?:-[Pp][\s\x00]*|(?:-u|--user)[\s\x00=]*['"]?[^\s\x00:]+:)(?:'([^']*)'|"([^"]*)"|([^\s\x00'"/][^\s\x00'"]*))`)

// secretsOfCommand also looks into an argument that is a script. It cannot take them all, or "reboot" would vanish from every log.
func secretsOfCommand(command []string) []string {
	secrets := secretsAmong(command)
	for i, arg := range command {
		if i > 0 && (command[i-1] == "-P" || command[i-1] == "-p") {
			secrets = append(secrets, arg)
		}
		secrets = slices.AppendSeq(secrets, redact.RandomWords(arg))
	}
	for _, match := range shortFlag.FindAllStringSubmatch(strings.Join(command, "\x00"), -1) {
		secrets = append(secrets, match[1]+match[2]+match[3])
	}
	return secrets
}

// ValuesOf lists the values of a Secret.
func ValuesOf(secret manifest.Document) (values []string) {
	var fields struct{ Data, StringData map[string]string }
	_ = json.Unmarshal(secret.JSON, &fields) // A value of the wrong type is skipped, and the others are read.
	for _, encoded := range fields.Data {
		if value, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			encoded = string(value)
		}
		values = append(values, encoded)
	}
	return slices.AppendSeq(values, maps.Values(fields.StringData))
}
