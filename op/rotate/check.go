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
	"github.com/slipway-k8s/slipway/op/plan"
)

// Check refuses a rotation that could never end in this cluster.
func Check(c *slipway.Cluster, trust state.Trust, name state.KeyKind, now time.Time) error {
	if plan.Combined(c.ManagementState) != slipway.Managed {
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
		if setting := controlplane.OwnEncryption(c); setting != "" {
			return fmt.Errorf("%s, so Slipway's key encrypts nothing; rotate the keys of that file yourself", setting)
		} else if setting := otherSecretStorage(c); setting != "" {
			return fmt.Errorf("%s, so Slipway cannot see which keys the Secrets need; `ckecli vault enckey` adds a key and keeps the old ones", setting)
		}
	case state.KindServiceAccountKey:
		flags := []string{"--service-account-signing-key-file", "--service-account-signing-endpoint"}
		if setting := controlplane.Override(c, flags, controlplane.ServiceAccountKey, controlplane.ServiceAccountCert); setting != "" {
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

// otherSecretStorage names the setting that may keep Secrets outside Slipway's etcd, or is empty.
func otherSecretStorage(c *slipway.Cluster) string {
	for _, list := range controlplane.FlagValues(c, "--etcd-servers-overrides") {
		if strings.Contains(list, "/secrets#") {
			return "extra_args give the API servers --etcd-servers-overrides for Secrets"
		}
	}
	return controlplane.Override(c, []string{"--etcd-servers"})
}
