package pki

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"maps"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
)

// addTokenKey makes the next key for service accounts' tokens, and has it trusted. Kubernetes takes only the
// public key from its certificate, so that signs itself, and a rotation of the CAs need not be minded.
func (t *turn) addTokenKey(ctx context.Context) error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "service-account"},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(caLifetime), KeyUsage: x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	t.rotation.TokenCertificate = string(encodePEM("CERTIFICATE", der))
	t.change.Trust.ServiceAccountCertificate = strings.TrimSpace(t.change.Trust.ServiceAccountCertificate) + "\n" + t.rotation.TokenCertificate
	return t.putSecret(ctx, t.backend, &t.change, service.NextServiceAccountKey, encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)))
}

// useNewTokenKey puts it in the place of the old one, which is gone from the store from then on.
func (t *turn) useNewTokenKey(ctx context.Context) error {
	key, err := t.Secret(ctx, service.NextServiceAccountKey)
	if err != nil {
		return err
	}
	digests := maps.Clone(t.change.Trust.SecretDigests)
	delete(digests, service.NextServiceAccountKey)
	digests[service.ServiceAccountKey] = service.Digest(key)
	t.change.Trust.SecretDigests, t.change.Sealed[secretName(service.NextServiceAccountKey)] = digests, nil
	t.change.ServiceAccountCertificate = []byte(t.rotation.TokenCertificate)
	if t.backend.vault != nil {
		t.change.ServiceAccountKey = key // That is where CKE keeps it.
		return nil
	}
	return t.putSecret(ctx, t.backend, &t.change, service.ServiceAccountKey, key)
}

// keepTokenSigner lets the name of the new key outlast the rotation, or those who hold tokens would restart again.
func (t *turn) keepTokenSigner(context.Context) error {
	t.change.Trust.LastTokenSigner = t.backend.Trust.TokenSigner()
	return nil
}

func (t *turn) dropOldTokenKey(context.Context) error {
	t.change.Trust.ServiceAccountCertificate = t.rotation.TokenCertificate
	return nil
}
