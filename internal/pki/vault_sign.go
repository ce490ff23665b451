package pki

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/vault"
)

// signInVault hands out only what was asked for: a role that someone edited must not grant another group,
// and a certificate that differs would be renewed for ever.
func (a *Authority) signInVault(ctx context.Context, b backend, ca service.CA, who service.Identity, request *x509.CertificateRequest, lifetime time.Duration) ([]byte, error) {
	_, bundle, err := a.storedCA(ctx, ca)
	if err != nil {
		return nil, err
	}
	if signing := withKeyID(bundle, b.Trust.CAs[ca].KeyID); signing != nil {
		bundle = []*x509.Certificate{signing}
	}
	// Vault refuses to outlast the CA, by its own clock.
	last := slices.MaxFunc(bundle, func(x, y *x509.Certificate) int { return x.NotAfter.Compare(y.NotAfter) })
	signed, err := b.vault.Sign(ctx, vault.Request{
		CA: ca, Issuer: b.Trust.CAs[ca].Issuer, Who: who, CSR: request.Raw, Enciphers: who.Server && request.PublicKeyAlgorithm == x509.RSA,
		Backdating: backdating, Lifetime: min(lifetime, time.Until(last.NotAfter)-time.Hour),
	})
	if err != nil {
		return nil, err
	}
	parsed, err := parseCertificates(signed)
	if err != nil {
		return nil, fmt.Errorf("the answer of %s in Vault: %w", vault.Mount(ca), err)
	}
	got := parsed[0]
	switch {
	case !slices.ContainsFunc(bundle, func(issuer *x509.Certificate) bool { return got.CheckSignatureFrom(issuer) == nil }):
		return nil, foreignIssuer(ca)
	case got.IsCA || !bytes.Equal(got.RawSubjectPublicKeyInfo, request.RawSubjectPublicKeyInfo) || !says(got, who):
		return nil, fmt.Errorf("%s in Vault made it out to %s with the names %q, which was not asked for; "+
			"if a role named slipway-… was edited there, delete it", vault.Mount(ca), got.Subject, got.DNSNames)
	}
	return signed, nil
}

// says reports whether a certificate has exactly the names and usages of who.
func says(c *x509.Certificate, who service.Identity) bool {
	var have, want []string
	for _, ip := range c.IPAddresses {
		have = append(have, ip.String())
	}
	for _, address := range who.Addresses {
		want = append(want, address.Unmap().WithZone("").String())
	}
	set := func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	return c.Subject.CommonName == who.CommonName && slices.Equal(set(c.Subject.Organization), set(who.Organization)) &&
		slices.Equal(set(c.DNSNames), set(who.DNSNames)) && slices.Equal(set(have), set(want)) && len(c.EmailAddresses)+len(c.URIs) == 0 &&
		slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageServerAuth) == who.Server && slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageClientAuth) == who.Client
}

// withKeyID finds the certificate with a state.CA's KeyID, or returns nil.
func withKeyID(bundle []*x509.Certificate, id string) *x509.Certificate {
	for _, c := range bundle {
		if id != "" && hex.EncodeToString(c.SubjectKeyId) == id {
			return c
		}
	}
	return nil
}
