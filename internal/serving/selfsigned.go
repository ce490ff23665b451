package serving

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
)

const (
	selfSignedLife = 30 * 24 * time.Hour
	// selfSignedMargin is how much of its life is left when it is replaced.
	selfSignedMargin = selfSignedLife / 3
)

// selfSignedPath is the certificate that the daemons of a state folder present if they are given none.
func selfSignedPath(stateDir string) string {
	return filepath.Join(folder(stateDir), "self-signed.crt")
}

// selfSigned is kept in the state folder, so that a client that was told to trust it still does after a restart.
type selfSigned struct {
	options Options
	names   []string

	mu   sync.Mutex
	pair *tls.Certificate
}

func newSelfSigned(o Options, address netip.Addr) (*selfSigned, error) {
	s := &selfSigned{options: o, names: []string{"localhost", "127.0.0.1", "::1", address.WithZone("").String()}}
	if host, _ := os.Hostname(); len(validation.IsDNS1123Subdomain(strings.ToLower(host))) == 0 {
		s.names = append(s.names, strings.ToLower(host))
	}
	return s, s.renew()
}

func (s *selfSigned) get() *tls.Certificate {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.serves(s.pair) {
		if err := s.renew(); err != nil {
			s.options.Log.Error("cannot renew the self-signed certificate", "error", err)
		}
	}
	return s.pair
}

func (s *selfSigned) serves(pair *tls.Certificate) bool {
	now, leaf := s.options.now(), pair.Leaf
	return now.After(leaf.NotBefore) && leaf.NotAfter.Sub(now) > selfSignedMargin &&
		!slices.ContainsFunc(s.names, func(name string) bool { return leaf.VerifyHostname(name) != nil })
}

// renew takes the stored pair if it will do, since another daemon may have made it, and otherwise replaces it.
func (s *selfSigned) renew() error {
	certPath := selfSignedPath(s.options.StateDir)
	keyPath := strings.TrimSuffix(certPath, ".crt") + ".key"
	unlock, keepErr := lockFolder(filepath.Dir(certPath))
	names := slices.Clone(s.names)
	if keepErr == nil {
		defer unlock()
		if stored, err := tls.LoadX509KeyPair(certPath, keyPath); err == nil {
			if s.serves(&stored) {
				s.pair = &stored
				return nil
			}
			for _, ip := range stored.Leaf.IPAddresses { // Another daemon may be bound to it.
				names = append(names, ip.String())
			}
		}
	}
	cert, key, err := signSelf(names, s.options.now())
	if err != nil {
		return fmt.Errorf("make a self-signed certificate: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return err
	}
	if s.pair = &pair; keepErr == nil {
		keepErr = errors.Join(atomicfile.Write(keyPath, key, 0o600), atomicfile.Write(certPath, cert, 0o644))
	}
	if keepErr != nil {
		s.options.Log.Warn("the self-signed certificate lasts only until the daemon stops", "error", keepErr)
	}
	return nil
}

func signSelf(names []string, now time.Time) (cert, key []byte, err error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "cke"}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(selfSignedLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), errors.Join(certErr, keyErr)
}
