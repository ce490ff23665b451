package rotate

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestCheckKnowsSettingsThatBypassTheKey(t *testing.T) {
	for _, c := range []struct {
		kind      state.KeyKind
		arg, file string
		refused   bool
	}{
		{kind: state.KindEncryptionKey, arg: "--encryption_provider_config /etc/own.yml", refused: true},
		{kind: state.KindEncryptionKey, arg: "--etcd-servers=https://192.0.2.9", refused: true},
		{kind: state.KindEncryptionKey, arg: "--etcd-servers-overrides=/events#https://a,/secrets#https://b", refused: true},
		{kind: state.KindEncryptionKey, arg: "--etcd-servers-overrides=/events#https://a"},
		{kind: state.KindEncryptionKey, file: "/etc/kubernetes/apiserver/encryption.yml", refused: true},
		{kind: state.KindServiceAccountKey, file: "/etc/kubernetes/apiserver/encryption.yml"},
		{kind: state.KindServiceAccountKey, file: "/etc/kubernetes/pki/service-account.key", refused: true},
		{kind: state.KindServiceAccountKey, file: "/etc/kubernetes/pki/service-account.crt", refused: true},
	} {
		var cluster slipway.Cluster
		cluster.Options.APIServer.ExtraArgs, cluster.Options.APIServer.ExtraFiles = []string{c.arg}, []slipway.ExtraFile{{Path: c.file}}
		if err := Check(&cluster, state.Trust{}, c.kind, time.Time{}); (err != nil) != c.refused {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestCheckRefusesAnEndedCA(t *testing.T) {
	end := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	public, key, err := ed25519.GenerateKey(rand.Reader)
	testkit.Must(t, err)
	template := &x509.Certificate{NotAfter: end, SubjectKeyId: []byte{1}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	testkit.Must(t, err)
	trust := state.Trust{CAs: map[service.CA]state.CA{
		service.CAServer: {PEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), KeyID: "01"},
	}}
	testkit.Must(t, Check(&slipway.Cluster{}, trust, state.KindCA, end.Add(-time.Second)))
	if err := Check(&slipway.Cluster{}, trust, state.KindCA, end); err == nil || !strings.Contains(err.Error(), "ckecli ca set server") {
		t.Errorf("got %v", err)
	}
}
