package rollout

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/service"
)

func TestDiffHidesTheKubeletsHeaders(t *testing.T) {
	spec := &service.Spec{Files: []service.File{{Content: `{"maxPods": 50, "staticPodURLHeader": {"Authorization": ["Bearer hunter2"]}}`}}}
	if text := specText(spec, spec); strings.Contains(text, "hunter2") || !strings.Contains(text, "Authorization") || !strings.Contains(text, `"maxPods": 50`) {
		t.Error(text)
	}
}
