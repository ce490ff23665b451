package pki

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	// backdating lets a node whose clock is a little behind accept a new certificate.
	backdating     = service.Backdating
	maxRequestSize = 16 << 10
)

// Pair is a certificate and its private key, both PEM.
type Pair struct {
	Certificate, Key []byte
}

// Sign takes only the public key from the DER request, and returns a PEM certificate with exactly the names and usages of who.
func (a *Authority) Sign(ctx context.Context, ca service.CA, who service.Identity, request []byte, lifetime time.Duration) ([]byte, error) {
	parsed, err := parseRequest(request)
	if err != nil {
		return nil, fmt.Errorf("the certificate request for %q: %w", who.CommonName, err)
	}
	return a.certify(ctx, ca, who, parsed, lifetime)
}

// Issue makes a key and its certificate, for the controller or a user.
func (a *Authority) Issue(ctx context.Context, ca service.CA, who service.Identity, lifetime time.Duration) (Pair, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return Pair{}, err
	}
	request, err := newRequest(key)
	if err != nil {
		return Pair{}, err
	}
	certificate, err := a.certify(ctx, ca, who, request, lifetime)
	if err != nil {
		return Pair{}, err
	}
	return Pair{Certificate: certificate, Key: keyPEM}, nil
}

func newRequest(key crypto.Signer) (*x509.CertificateRequest, error) {
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificateRequest(der)
}

func parseRequest(der []byte) (*x509.CertificateRequest, error) {
	if len(der) > maxRequestSize {
		return nil, errors.New("it is larger than 16 KiB")
	}
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, err
	}
	acceptable := false
	switch key := request.PublicKey.(type) {
	case *ecdsa.PublicKey:
		acceptable = key.Curve == elliptic.P256() || key.Curve == elliptic.P384()
	case *rsa.PublicKey:
		acceptable = key.N.BitLen() >= 2048 && key.N.BitLen() <= 8192
	}
	if !acceptable {
		return nil, errors.New("its key must be ECDSA P-256 or P-384, or RSA of 2048 to 8192 bits")
	}
	return request, request.CheckSignature()
}

func (a *Authority) certify(ctx context.Context, ca service.CA, who service.Identity, request *x509.CertificateRequest, lifetime time.Duration) ([]byte, error) {
	switch {
	case commonNames[ca] == "":
		return nil, fmt.Errorf("there is no CA named %q", ca)
	case who.CommonName == "":
		return nil, errors.New("a certificate needs a common name")
	case !who.Server && !who.Client: // A certificate that names no usage is good for all.
		return nil, fmt.Errorf("the certificate for %q must be for a server, a client or both", who.CommonName)
	case lifetime <= 0:
		return nil, fmt.Errorf("the lifetime of the certificate for %q must be positive, not %s", who.CommonName, lifetime)
	}
	b, err := a.backend(ctx)
	if err != nil {
		return nil, err
	}
	var certificate []byte
	if b.vault != nil {
		certificate, err = a.signInVault(ctx, b, ca, who, request, lifetime)
	} else if s, unsealErr := a.signer(ctx, ca); unsealErr != nil {
		return nil, unsealErr
	} else {
		certificate, err = s.sign(who, request.PublicKey, time.Now(), lifetime)
	}
	if err != nil {
		return nil, fmt.Errorf("sign the certificate for %q: %w", who.CommonName, err)
	}
	return withBridge(certificate, ca, b.Trust), nil
}

// signer is an unsealed CA.
type signer struct {
	certificate *x509.Certificate
	key         crypto.PrivateKey
	sealed      []byte
}

// signer asks the store each time, so that the cache never outlives the cluster, whoever forgets it.
func (a *Authority) signer(ctx context.Context, ca service.CA) (*signer, error) {
	sealed, err := a.readSealed(ctx, caName(ca))
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil {
		clear(a.signers)
		return nil, err
	}
	if s := a.signers[ca]; s != nil && bytes.Equal(s.sealed, sealed) {
		return s, nil
	}
	bundle, err := a.unseal(caName(ca), sealed)
	if err != nil {
		return nil, err
	}
	s, err := parseSigner(bundle)
	if err != nil {
		return nil, fmt.Errorf("read the CA %s: %w", ca, err)
	}
	s.sealed, a.signers[ca] = sealed, s
	return s, nil
}

func parseSigner(bundle []byte) (*signer, error) {
	pair, err := tls.X509KeyPair(bundle, bundle)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(pair.Certificate[0])
	return &signer{certificate: certificate, key: pair.PrivateKey}, err
}

func (s *signer) sign(who service.Identity, key crypto.PublicKey, now time.Time, lifetime time.Duration) ([]byte, error) {
	if end := s.certificate.NotAfter; !now.Before(end) {
		return nil, fmt.Errorf("its CA ended at %s; check this machine's clock", end.UTC().Format(time.RFC3339))
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: who.CommonName, Organization: who.Organization},
		DNSNames:  who.DNSNames,
		NotBefore: now.Add(-backdating), NotAfter: now.Add(min(lifetime, s.certificate.NotAfter.Sub(now))),
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
		AuthorityKeyId: s.certificate.SubjectKeyId,
	}
	if _, isRSA := key.(*rsa.PublicKey); isRSA && who.Server {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	for _, address := range who.Addresses {
		if !address.IsValid() {
			return nil, errors.New("one of its addresses is empty")
		}
		template.IPAddresses = append(template.IPAddresses, address.AsSlice())
	}
	if who.Server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if who.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, s.certificate, key, s.key)
	return encodePEM("CERTIFICATE", der), err
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, encodePEM("PRIVATE KEY", der), err
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
