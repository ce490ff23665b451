package pki

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/vault"
)

// nextCAName is where a built-in CA is sealed until it begins to sign.
func nextCAName(ca service.CA) string { return "next-" + caName(ca) }

// addCAs makes a successor for each CA, and has it trusted.
func (t *turn) addCAs(ctx context.Context) error {
	t.rotation.CAs = map[service.CA]state.Succession{}
	for _, ca := range vault.CAs {
		trusted := t.backend.Trust.CAs[ca]
		old := SigningCertificate(trusted)
		if old == nil {
			return fmt.Errorf("the store's key state/trust lacks the certificate that the %s CA signs with; restore it from a backup", ca)
		}
		makeSuccessor := t.sealedSuccessor
		if t.backend.vault != nil {
			makeSuccessor = t.vaultSuccessor
		}
		// Under the old name, some verifiers would take the bridge for a root.
		next, err := makeSuccessor(ctx, ca, commonNames[ca]+" "+t.stamp(), old)
		if err != nil {
			return fmt.Errorf("make a new %s CA: %w", ca, err)
		}
		if old.MaxPathLenZero {
			next.Bridge = ""
		}
		next.OldKeyID = trusted.KeyID
		t.rotation.CAs[ca] = next
		trusted.PEM = strings.TrimSpace(trusted.PEM) + "\n" + next.New.PEM
		t.trust(ca, trusted)
	}
	return nil
}

func (t *turn) sealedSuccessor(ctx context.Context, ca service.CA, commonName string, _ *x509.Certificate) (next state.Succession, _ error) {
	old, err := t.signer(ctx, ca)
	if err != nil {
		return next, err
	}
	pair, err := newCA(commonName, time.Now())
	if err != nil {
		return next, err
	}
	bundle := slices.Concat(pair.Certificate, pair.Key)
	successor, err := parseSigner(bundle)
	if err != nil {
		return next, err
	}
	template := *successor.certificate
	template.SerialNumber, template.MaxPathLen, template.MaxPathLenZero = nil, 0, true
	bridge, err := x509.CreateCertificate(rand.Reader, &template, old.certificate, template.PublicKey, old.key)
	t.change.Sealed[nextCAName(ca)] = t.seal(nextCAName(ca), bundle)
	next.New = state.CA{PEM: string(pair.Certificate), KeyID: hex.EncodeToString(template.SubjectKeyId)}
	next.Bridge = string(encodePEM("CERTIFICATE", bridge))
	return next, err
}

func (t *turn) vaultSuccessor(ctx context.Context, ca service.CA, commonName string, old *x509.Certificate) (next state.Succession, err error) {
	client, issuer := t.backend.vault, "slipway-"+t.stamp()
	root, err := client.EnsureIssuer(ctx, ca, issuer, commonName)
	if err != nil {
		return next, err
	}
	bridge, err := client.CrossSign(ctx, ca, t.backend.Trust.CAs[ca].Issuer, root)
	if err != nil {
		return next, err
	}
	parsed, err := parseCertificates([]byte(bridge))
	if err != nil {
		return next, fmt.Errorf("the answer of %s in Vault: %w", vault.Mount(ca), err)
	} else if parsed[0].CheckSignatureFrom(old) != nil {
		return next, foreignIssuer(ca)
	}
	return state.Succession{New: state.CA{PEM: root, KeyID: hex.EncodeToString(parsed[0].SubjectKeyId), Issuer: issuer}, Bridge: bridge}, nil
}

// useNewCAs has the successors sign. A built-in CA's old key is gone from then on.
func (t *turn) useNewCAs(ctx context.Context) error {
	for ca, next := range t.rotation.CAs {
		next.New.PEM = t.backend.Trust.CAs[ca].PEM
		t.trust(ca, next.New)
		if t.backend.vault != nil {
			continue
		}
		sealed, err := t.readSealed(ctx, nextCAName(ca))
		if err != nil {
			return err
		}
		bundle, err := t.unseal(nextCAName(ca), sealed)
		if err != nil {
			return err
		}
		t.change.Sealed[caName(ca)], t.change.Sealed[nextCAName(ca)] = t.seal(caName(ca), bundle), nil
	}
	return nil
}

// setDefaultIssuers is for others who use Vault's engines, and for a cluster that is built on them after a reset.
// Slipway itself names the issuer, since Vault and the store cannot change at one moment.
func (t *turn) setDefaultIssuers(ctx context.Context) error {
	for ca, next := range t.rotation.CAs {
		if t.backend.vault != nil {
			if err := t.backend.vault.SetDefaultIssuer(ctx, ca, next.New.Issuer); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropOldCAs spares the certificates that `ckecli ca set` has added.
func (t *turn) dropOldCAs(context.Context) error {
	for ca, next := range t.rotation.CAs {
		trusted := t.backend.Trust.CAs[ca]
		trusted.PEM = service.WithoutCA(trusted.PEM, next.OldKeyID)
		t.trust(ca, trusted)
	}
	return nil
}

// trust changes a CA both in the Trust and in CKE's key.
func (t *turn) trust(ca service.CA, trusted state.CA) {
	if t.change.CAs == nil {
		t.change.CAs, t.change.Trust.CAs = map[service.CA][]byte{}, maps.Clone(t.change.Trust.CAs)
	}
	t.change.CAs[ca], t.change.Trust.CAs[ca] = []byte(trusted.PEM), trusted
}

// withBridge appends to a certificate of a new CA what makes it good for those who know only the old one.
func withBridge(certificate []byte, ca service.CA, trust state.Trust) []byte {
	next, rotating := trust.Rotations[state.KindCA].CAs[ca]
	if !rotating || !trust.Bridges() {
		return certificate
	}
	if parsed, err := parseCertificates(certificate); err != nil || hex.EncodeToString(parsed[0].AuthorityKeyId) != next.New.KeyID {
		return certificate
	}
	return append(certificate, next.Bridge...)
}
