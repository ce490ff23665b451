package agent

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestATemplateNeedsItsLoginOnlyToBeWritten(t *testing.T) {
	const path, filled = "/etc/web/proxy", "http://ops:hunter%40@proxy"
	n, c, spec := installed(t)
	spec.Files[2] = service.File{Path: path, Template: true, Content: "http://" + service.InURL.Of("office") + "@proxy"}
	secrets := map[service.Secret][]byte{spec.Files[2].Credentials()[0]: []byte(`{"username": "ops", "password": "hunter@"}`)}
	send := func(secrets map[service.Secret][]byte) error {
		return c.Ensure(t.Context(), agentapi.Ensure{Spec: spec, Secrets: secrets})
	}
	testkit.WantError(t, send(nil), "needs the credential office")
	testkit.Must(t, send(secrets))
	testkit.Must(t, send(nil))
	if got := n.read(path); got != filled {
		t.Fatalf("the file holds %q", got)
	}
	if kept := n.read(recordPath(spec.Name)) + n.read(specPath(spec.Name, spec.Hashes().Restart)); strings.Contains(kept, "hunter") {
		t.Fatalf("the password is in what the node remembers:\n%s", kept)
	}

	n.put(path, "edited")
	testkit.WantError(t, send(nil), "needs the credential office")
	testkit.Must(t, send(secrets))
	spec.Files[2].Content += ":3128"
	testkit.WantError(t, send(nil), "needs the credential office")
}
