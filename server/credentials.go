package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// credentialLifetime is long because an API server checks the certificate of an open connection at
// every request. The key never leaves this process.
const credentialLifetime = 365 * 24 * time.Hour

// credentials are the controller's own certificates for etcd and Kubernetes.
type credentials struct {
	authority *pki.Authority
	// user and lifetime, if set, replace the name in Kubernetes and credentialLifetime.
	user     string
	lifetime time.Duration

	mu     sync.Mutex
	cas    map[service.CA]state.CA
	issued map[service.CA]issued
}

type issued struct {
	certificate tls.Certificate
	keyID       string
	renewAt     time.Time
}

// As gives Reach a name of its own in Kubernetes' audit log, and a certificate that lasts only so long.
func (o Options) As(user string, lifetime time.Duration) Options {
	o.credentials = &credentials{authority: o.Authority, user: user, lifetime: lifetime}
	return o
}

func (c *credentials) trust(t state.Trust) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cas = t.CAs
}

func (c *credentials) forEtcd(ctx context.Context) (*tls.Config, error) {
	return c.config(ctx, service.CAEtcdClient, service.CAServer, service.Identity{CommonName: "root", Client: true})
}

func (c *credentials) forKubernetes(ctx context.Context) (*tls.Config, error) {
	return c.config(ctx, service.CAKubernetes, service.CAKubernetes, service.Identity{CommonName: cmp.Or(c.user, "admin"), Organization: []string{"system:masters"}, Client: true})
}

func (c *credentials) config(ctx context.Context, issuer, servers service.CA, who service.Identity) (*tls.Config, error) {
	c.mu.Lock()
	cached, cas := c.issued[issuer], c.cas
	c.mu.Unlock()
	// The roots are taken afresh, since a rotation changes them while the certificate stays good.
	roots := x509.NewCertPool()
	if c.authority == nil || !roots.AppendCertsFromPEM([]byte(cas[servers].PEM)) {
		return nil, errors.New("the store holds no certificate authorities for this cluster")
	}
	config := func(certificate tls.Certificate) *tls.Config {
		return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	usable := cached.certificate.Leaf != nil && cached.keyID == cas[issuer].KeyID && time.Now().Before(cached.certificate.Leaf.NotAfter)
	if usable && (time.Now().Before(cached.renewAt) || c.authority.Outage() != "") {
		return config(cached.certificate), nil
	}
	pair, err := c.authority.Issue(ctx, issuer, who, cmp.Or(c.lifetime, credentialLifetime))
	if err != nil && usable {
		return config(cached.certificate), nil
	} else if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(pair.Certificate, pair.Key)
	if err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.issued == nil {
		c.issued = map[service.CA]issued{}
	}
	// Vault's limits, or the end of the CA, may have cut it short.
	renewIn := min(24*time.Hour, time.Until(certificate.Leaf.NotAfter)/3*2)
	c.issued[issuer] = issued{certificate: certificate, keyID: cas[issuer].KeyID, renewAt: time.Now().Add(renewIn)}
	return config(certificate), nil
}
