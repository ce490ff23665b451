package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway/internal/clusterschema"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestSchemaIsCurrent(t *testing.T) {
	want, err := generate("../../..")
	testkit.Must(t, err)
	if string(want) != clusterschema.JSON {
		t.Errorf("cluster.schema.json is stale; run `go generate ./internal/clusterschema` and commit the result:\n%.2000s", cmp.Diff(clusterschema.JSON, string(want)))
	}
}

func TestProgramsDoNotLinkTheSchemaLibraries(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../../../cmd/...").Output()
	testkit.Must(t, err)
	if !strings.Contains(string(out), "/internal/clusterschema\n") {
		t.Fatalf("go list printed:\n%s", out)
	}
	for name := range strings.Lines(string(out)) {
		if strings.Contains(name, "invopop/") || strings.Contains(name, "santhosh-tekuri/") {
			t.Errorf("a program imports %s", name)
		}
	}
}
