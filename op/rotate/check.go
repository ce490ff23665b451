package rotate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/controlplane"
)

// Check refuses a rotation that could never end in this cluster.
func Check(c *slipway.Cluster, trust state.Trust, name state.KeyKind, now time.Time) error {
	if c.ManagementState == slipway.Unmanaged || c.ManagementState == slipway.Removed {
		return fmt.Errorf("the cluster's management_state is %s; make it Managed first", c.ManagementState)
	}
	return obstacle(c, trust, name, now)
}

// obstacle says why a rotation cannot begin or go on, or is nil. One that can neither be called off nor
// pause where it is goes on regardless, since it would hold upgrades up.
func obstacle(c *slipway.Cluster, trust state.Trust, name state.KeyKind, now time.Time) error {
	if r, underWay := trust.Rotations[name]; underWay && r.Moves() && !r.MayCancel(name) {
		return nil
	}
	switch name {
	case state.KindCA:
		return endedCA(trust, now)
	case state.KindEncryptionKey:
		if setting := override(c, []string{"--encryption-provider-config"}, controlplane.EncryptionFile); setting != "" {
			return fmt.Errorf("%s, so Slipway's key encrypts nothing; rotate the keys of that file yourself", setting)
		} else if setting := otherSecretStorage(c); setting != "" {
			return fmt.Errorf("%s, so Slipway cannot see which keys the Secrets need; `ckecli vault enckey` adds a key and keeps the old ones", setting)
		}
	case state.KindServiceAccountKey:
		flags := []string{"--service-account-signing-key-file", "--service-account-signing-endpoint"}
		if setting := override(c, flags, controlplane.ServiceAccountKey, controlplane.ServiceAccountCert); setting != "" {
			return fmt.Errorf("%s, so Slipway's key does not sign pods' tokens; rotate that signer yourself", setting)
		}
	}
	return nil
}

func endedCA(trust state.Trust, now time.Time) error {
	for _, ca := range slices.Sorted(maps.Keys(trust.CAs)) {
		if c := pki.SigningCertificate(trust.CAs[ca]); c != nil && !now.Before(c.NotAfter) {
			return fmt.Errorf("the %s CA ended at %s, and a rotation needs a working cluster; first %s", ca, c.NotAfter.UTC().Format(time.RFC3339), pki.ReviveCA(ca))
		}
	}
	return nil
}

// override names the setting that gives the API servers one of the flags or files, or is empty.
func override(c *slipway.Cluster, flags []string, files ...string) string {
	for _, flag := range flags {
		if len(apiServerFlag(c, flag)) > 0 {
			return "extra_args give the API servers another " + flag
		}
	}
	for _, f := range c.Options.APIServer.ExtraFiles {
		if slices.Contains(files, f.Path) {
			return "extra_files give the API servers another " + f.Path
		}
	}
	return ""
}

// otherSecretStorage names the setting that may keep Secrets outside Slipway's etcd, or is empty.
func otherSecretStorage(c *slipway.Cluster) string {
	for _, list := range apiServerFlag(c, "--etcd-servers-overrides") {
		if strings.Contains(list, "/secrets#") {
			return "extra_args give the API servers --etcd-servers-overrides for Secrets"
		}
	}
	return override(c, []string{"--etcd-servers"})
}

// apiServerFlag returns the values that extra_args give to a flag. Kubernetes takes underscores in its name too.
func apiServerFlag(c *slipway.Cluster, flag string) (values []string) {
	args := c.Options.APIServer.Args()
	for i, arg := range args {
		switch name, value, joined := strings.Cut(arg, "="); {
		case strings.ReplaceAll(name, "_", "-") != flag:
		case joined:
			values = append(values, value)
		case i+1 < len(args):
			values = append(values, args[i+1])
		}
	}
	return values
}
