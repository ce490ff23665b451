package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// NoLimit lifts MaxRequestsInFlight or RequestTimeout.
const NoLimit = -1

// Serving says how the daemon serves HTTP, and whom. A zero field means the default, and Load makes the paths absolute.
type Serving struct {
	// BindAddress moves the dashboard from --http to an address of its own. BindNetwork is that of the dashboard's address.
	BindAddress, BindNetwork string
	// KeyPair is presented to a client that asks for none of the NamedCertificates.
	KeyPair
	NamedCertificates []NamedCertificate
	// ClientCAFile holds CAs that are trusted beside the cluster's.
	ClientCAFile  string
	MinTLSVersion uint16
	CipherSuites  []uint16

	MaxRequestsInFlight                        int
	RequestTimeout, HeaderTimeout, IdleTimeout time.Duration

	AuthenticationDisabled, AuthorizationDisabled bool
}

// KeyPair names the PEM files of a certificate and its key.
type KeyPair struct{ CertFile, KeyFile string }

// NamedCertificate is for clients that ask for one of its Names, or with no Names, for one of the certificate's own.
type NamedCertificate struct {
	Names []string
	KeyPair
}

// WithDefaults fills in what was left out.
func (s Serving) WithDefaults() Serving {
	s.BindNetwork = cmp.Or(s.BindNetwork, "tcp")
	s.MinTLSVersion = cmp.Or(s.MinTLSVersion, tls.VersionTLS12)
	s.MaxRequestsInFlight = cmp.Or(s.MaxRequestsInFlight, 3000)
	s.RequestTimeout = cmp.Or(s.RequestTimeout, time.Hour)
	s.HeaderTimeout = cmp.Or(s.HeaderTimeout, 10*time.Second)
	s.IdleTimeout = cmp.Or(s.IdleTimeout, 90*time.Second)
	return s
}

func (s *Serving) paths() []*string {
	paths := []*string{&s.CertFile, &s.KeyFile, &s.ClientCAFile}
	for i := range s.NamedCertificates {
		paths = append(paths, &s.NamedCertificates[i].CertFile, &s.NamedCertificates[i].KeyFile)
	}
	return paths
}

func (s *Serving) validate() error {
	forECDSA := func(suite uint16) bool { return strings.Contains(tls.CipherSuiteName(suite), "_ECDSA_") }
	switch {
	case (s.CertFile == "") != (s.KeyFile == ""):
		return errors.New("serving: cert-file and key-file go together")
	case len(s.CipherSuites) > 0 && s.MinTLSVersion == tls.VersionTLS13:
		return errors.New("serving.cipher-suites are those of TLS 1.2, which min-tls-version rules out; remove one of the two")
	case len(s.CipherSuites) > 0 && s.CertFile == "" && !slices.ContainsFunc(s.CipherSuites, forECDSA):
		return errors.New("serving.cipher-suites has none for the self-signed certificate's ECDSA key; add one, or give cert-file and key-file")
	case s.ClientCAFile != "" && s.AuthenticationDisabled:
		return errors.New("serving.client-ca-file would not be used, since authentication is disabled; remove one of the two")
	}
	taken := map[string]int{}
	for i, named := range s.NamedCertificates {
		if named.CertFile == "" || named.KeyFile == "" {
			return fmt.Errorf("serving.named-certificates[%d] needs both cert-file and key-file", i)
		}
		for _, name := range named.Names {
			if first, found := taken[name]; found && first != i {
				return fmt.Errorf("serving.named-certificates[%d]: entry %d already has the name %s", i, first, name)
			}
			taken[name] = i
		}
	}
	return nil
}
