package pki

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

const caLifetime = 876000 * time.Hour

// commonNames are CKE's.
var commonNames = map[service.CA]string{
	service.CAServer:      "server CA",
	service.CAEtcdPeer:    "etcd peer CA",
	service.CAEtcdClient:  "etcd client CA",
	service.CAKubernetes:  "kubernetes CA",
	service.CAAggregation: "kubernetes aggregation CA",
	service.CAWebhook:     "kubernetes webhook CA",
}

// Create makes the CAs and shared secrets and publishes state.Trust, all at once, unless they exist.
// With Vault it takes up those that are there. It returns store.ErrForeignKeys if the store holds CKE's, and no Vault.
func (a Leading) Create(ctx context.Context) error {
	b, err := a.backend(ctx)
	if err != nil {
		return err
	}
	if b.vault != nil && !b.Trust.Exists() {
		return a.adopt(ctx, b)
	}
	if exist, err := a.leader.HasKeys(ctx); exist || err != nil {
		return err
	}
	trust, sealed, err := a.generate(time.Now())
	if err != nil {
		return fmt.Errorf("make the cluster's keys: %w", err)
	}
	return a.leader.CreateKeys(ctx, trust, sealed)
}

func (a *Authority) generate(now time.Time) (state.Trust, map[string][]byte, error) {
	trust := state.Trust{CAs: map[service.CA]state.CA{}, SecretDigests: map[service.Secret]string{}}
	sealed := map[string][]byte{}
	var kubernetes *signer
	for ca, commonName := range commonNames {
		pair, err := newCA(commonName, now)
		if err != nil {
			return trust, nil, err
		}
		// The certificate is sealed with its key, so that signing relies on nothing that the store could alter.
		bundle := slices.Concat(pair.Certificate, pair.Key)
		s, err := parseSigner(bundle)
		if err != nil {
			return trust, nil, err
		}
		if ca == service.CAKubernetes {
			kubernetes = s
		}
		trust.CAs[ca] = state.CA{PEM: string(pair.Certificate), KeyID: hex.EncodeToString(s.certificate.SubjectKeyId)}
		sealed[caName(ca)] = a.seal(caName(ca), bundle)
	}

	serviceAccount, err := newServiceAccount(kubernetes, now)
	if err != nil {
		return trust, nil, err
	}
	trust.ServiceAccountCertificate = string(serviceAccount.Certificate)
	for name, content := range map[service.Secret][]byte{
		service.ServiceAccountKey: serviceAccount.Key,
		service.EncryptionConfig:  keyring{}.withNewKey(now).config(),
	} {
		trust.SecretDigests[name] = service.Digest(content)
		sealed[secretName(name)] = a.seal(secretName(name), content)
	}
	return trust, sealed, nil
}

func newCA(commonName string, now time.Time) (Pair, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: commonName},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(caLifetime),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		// The one CA that it may vouch for is its successor.
		IsCA: true, BasicConstraintsValid: true, MaxPathLen: 1,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return Pair{Certificate: encodePEM("CERTIFICATE", der), Key: keyPEM}, err
}

// newServiceAccount makes an RSA pair, because some who verify tokens take only RS256.
// It is never renewed, so it lasts as long as its CA.
func newServiceAccount(ca *signer, now time.Time) (Pair, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Pair{}, err
	}
	certificate, err := ca.sign(service.Identity{CommonName: "service-account"}, key.Public(), now, caLifetime)
	return Pair{Certificate: certificate, Key: encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))}, err
}
