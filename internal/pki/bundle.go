package pki

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

// parseCertificates wants one or more certificates in PEM, and no other block.
func parseCertificates(text []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("it must hold only certificates, but has a block %q", block.Type)
		}
		c, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, c)
	}
	if len(certificates) == 0 {
		return nil, errors.New("it holds no PEM certificate")
	}
	return certificates, nil
}

// SigningCertificate picks the one that signs from those that are trusted as a CA. It is nil if the bundle is damaged.
func SigningCertificate(ca state.CA) *x509.Certificate {
	bundle, _ := parseCertificates([]byte(ca.PEM))
	return withKeyID(bundle, ca.KeyID)
}

// ReviveCA is the remedy for a CA that has ended. A rotation is none, since it needs a working cluster.
func ReviveCA(ca service.CA) string {
	return fmt.Sprintf("have its certificate issued anew for the same key and name, and store that with `ckecli ca set %s FILE`", ca)
}

func (a *Authority) storedCA(ctx context.Context, ca service.CA) (text []byte, bundle []*x509.Certificate, err error) {
	if text, err = a.store.CACertificate(ctx, ca); errors.Is(err, store.ErrNotFound) {
		return nil, nil, fmt.Errorf("the certificate of the %s CA is %w; run `ckecli vault init`", ca, err)
	} else if err != nil {
		return nil, nil, err
	}
	if bundle, err = parseCertificates(text); err != nil {
		return nil, nil, fmt.Errorf("the store's key ca/%s is damaged: %w; restore it from a backup", ca, err)
	}
	return text, bundle, nil
}

// SetCA stores the PEM certificates that are trusted under a CA's name. Once the cluster has its keys, the one
// that signs must be among them, and the leader takes the new list to the nodes.
func SetCA(ctx context.Context, s *store.Store, ca service.CA, text []byte) error {
	bundle, err := parseCertificates(text)
	if err != nil {
		return err
	}
	custody, err := s.Custody(ctx)
	if err != nil {
		return err
	}
	if r, rotating := custody.Trust.Rotations[state.KindCA]; rotating && r.Stage != state.StageRequested {
		return errors.New("the CAs are being rotated; set it after `ckecli rotate finish`")
	}
	change := store.KeyChange{CAs: map[service.CA][]byte{ca: text}}
	if trusted, exists := custody.Trust.CAs[ca]; exists {
		was, err := parseCertificates([]byte(trusted.PEM))
		if err != nil {
			return fmt.Errorf("the store's key state/trust is damaged: %w; restore it from a backup", err)
		}
		signing, kept := withKeyID(was, trusted.KeyID), withKeyID(bundle, trusted.KeyID)
		if signing == nil || kept == nil || string(kept.RawSubjectPublicKeyInfo) != string(signing.RawSubjectPublicKeyInfo) || string(kept.RawSubject) != string(signing.RawSubject) {
			return fmt.Errorf("it lacks the certificate that the %s CA signs with, and the cluster would stop trusting itself; add what `ckecli ca get %[1]s` prints", ca)
		}
		trusted.PEM = string(text)
		change.Trust = custody.Trust
		change.Trust.CAs = maps.Clone(custody.Trust.CAs)
		change.Trust.CAs[ca] = trusted
	}
	return s.ChangeKeys(ctx, custody, change)
}
