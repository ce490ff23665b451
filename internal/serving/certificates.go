package serving

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/config"
)

// certificates are those that the server presents.
type certificates struct {
	named    []namedCertificate
	fallback func() *tls.Certificate
}

type namedCertificate struct {
	// names is empty if the certificate's own are meant.
	names []string
	pair  *reloaded[*tls.Certificate]
}

func loadCertificates(o Options, address netip.Addr) (*certificates, error) {
	c := &certificates{}
	for i, named := range o.NamedCertificates {
		pair, err := loadPair(o, fmt.Sprintf("serving.named-certificates[%d]", i), named.KeyPair, len(named.Names) == 0)
		if err != nil {
			return nil, err
		}
		c.named = append(c.named, namedCertificate{named.Names, pair})
	}
	if o.CertFile == "" {
		own, err := newSelfSigned(o, address)
		c.fallback = own.get
		return c, err
	}
	pair, err := loadPair(o, "serving.cert-file and key-file", o.KeyPair, false)
	c.fallback = pair.get
	return c, err
}

func loadPair(o Options, setting string, paths config.KeyPair, needsNames bool) (*reloaded[*tls.Certificate], error) {
	return load(o, setting, func(files [][]byte) (*tls.Certificate, error) {
		pair, err := tls.X509KeyPair(files[0], files[1])
		switch {
		case err != nil:
			return nil, err
		case needsNames && len(pair.Leaf.DNSNames) == 0:
			return nil, errors.New("the certificate has no DNS name, so list those that it is for under names")
		case o.now().After(pair.Leaf.NotAfter):
			// The cluster's upkeep must not stop for it.
			o.Log.Warn("a certificate has expired, and clients will refuse it", "path", paths.CertFile, "expired", pair.Leaf.NotAfter)
		}
		return &pair, nil
	}, paths.CertFile, paths.KeyFile)
}

// choose prefers an exact name to a wildcard, which stands for one label, and then an earlier entry to a later.
func (c *certificates) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	wanted := []string{hello.ServerName}
	if _, parent, found := strings.Cut(hello.ServerName, "."); found {
		wanted = append(wanted, "*."+parent)
	}
	for _, name := range wanted {
		for _, named := range c.named {
			pair, names := named.pair.get(), named.names
			if len(names) == 0 {
				names = pair.Leaf.DNSNames
			}
			if slices.ContainsFunc(names, func(own string) bool { return strings.EqualFold(own, name) }) {
				return pair, nil
			}
		}
	}
	return c.fallback(), nil
}
