package agent

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestNoKeyForSecretsIsDropped(t *testing.T) {
	const path = "/etc/web/encryption.yml"
	n, c, spec := installed(t)
	file := func(keys string) (text string) {
		for key := range strings.FieldsSeq(keys) {
			text += fmt.Sprintf("- name: %q\n  secret: %q\n", strings.ToLower(key), "hush-"+key)
		}
		return text
	}
	var retired []string
	send := func(keys string, proven bool) error {
		content := []byte(file(keys))
		spec.Files[2] = service.File{Path: path, Secret: service.EncryptionConfig, SecretDigest: service.Digest(content)}
		return c.Ensure(t.Context(), agentapi.Ensure{Spec: spec, Proven: proven, RetiredKeys: retired, Secrets: map[service.Secret][]byte{service.EncryptionConfig: content}})
	}
	taken := func(keys string, proven bool) {
		t.Helper()
		testkit.Must(t, send(keys, proven))
		if got := n.read(path); got != file(keys) {
			t.Fatalf("after %q, the file holds:\n%s", keys, got)
		}
	}
	refused := func(keys, lacking string) {
		t.Helper()
		before := n.read(path) + n.read(recordPath(spec.Name))
		err := send(keys, false)
		testkit.WantError(t, err, `lacks its key "`+lacking+`"`, "import an export")
		if strings.Contains(err.Error(), "hush") || n.read(path)+n.read(recordPath(spec.Name)) != before {
			t.Fatalf("the refusal shows a key or changed the node: %v", err)
		}
	}
	confirm := func() { testkit.Must(t, c.Confirm(t.Context(), spec.Name, spec.Hashes().Restart)) }

	taken("a", false)
	confirm()
	// Each step of an enckey fails once, and is rolled back.
	for _, step := range [][2]string{{"a", "a b"}, {"a b", "b a"}} {
		taken(step[1], false)
		taken(step[0], true)
		taken(step[1], false)
		confirm()
		refused("a", "b")
	}
	refused("B a", "b") // Another key of that name.

	n.put(path, file("x"))
	taken("b a", false) // An edited file is mended.

	taken("c b a", false)
	refused("b a", "c") // Not even a rollback drops the key that encrypts.

	taken("c b a", false)
	confirm()
	for _, key := range service.EncryptionKeys(file("c a")) {
		retired = append(retired, key.Digest())
	}
	refused("c", "b")
	refused("b", "c") // Nor does its retirement.
	taken("c b", false)
}

func TestTrustThatAnotherServiceWroteNeedsARestart(t *testing.T) {
	const path = "/etc/web/ca.crt"
	for _, live := range []bool{false, true} {
		n, c, spec := installed(t)
		spec.Files = append(spec.Files, service.File{Path: path, Content: "old", Current: true, Live: live})
		testkit.Must(t, c.Ensure(t.Context(), agentapi.Ensure{Spec: spec, Restart: true}))
		n.put(path, "new")
		spec.Files[len(spec.Files)-1].Content = "new"
		testkit.Must(t, c.Ensure(t.Context(), agentapi.Ensure{Spec: spec}))
		report, err := c.Probe(t.Context())
		testkit.Must(t, err)
		if status := report.Services[spec.Name]; status.RestartPending == live || len(status.Drift) > 0 {
			t.Errorf("with live %t: %+v", live, status)
		}
	}
}
