package cli

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op/controlplane"
)

func TestARestoreNeedsSlipwaysKeysUnlessTheUserHasOthers(t *testing.T) {
	for settings, want := range map[string]int{
		"{}": 1,
		"{extra_args: [--encryption-provider-config-automatic-reload=true]}": 1,
		"{extra_args: [--encryption-provider-config=/etc/kms.yml]}":          0,
		"{extra_args: [--encryption_provider_config, /etc/kms.yml]}":         0,
		"{extra_files: [{path: " + controlplane.EncryptionFile + "}]}":       0,
	} {
		var cluster slipway.Cluster
		testkit.Must(t, yaml.Unmarshal([]byte(settings), &cluster.Options.APIServer))
		r := restorer{st: &state.State{Cluster: &cluster}}
		if keys := r.neededKeys(restoreSource{Info: snapshot.Info{EncryptionKeys: []string{"key"}}}); len(keys) != want {
			t.Errorf("%s: needs %q", settings, keys)
		}
	}
}
