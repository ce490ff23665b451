package bootstrap

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"github.com/slipway-k8s/slipway/internal/lab"
)

// An authority signs all of the floor's certificates. After its first error, what it returns is empty.
type authority struct {
	pair
	certificate *x509.Certificate
	private     *ecdsa.PrivateKey
	err         error
}

// A pair is a certificate and its key, in PEM.
type pair struct{ cert, key string }

func newAuthority() *authority {
	a := &authority{certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: "floor"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	a.private, a.err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.pair = a.sign(a.certificate, a.private)
	return a
}

// issue makes a certificate for both serving and logging in.
func (a *authority) issue(user, group string, addresses ...string) pair {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: user}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if group != "" {
		template.Subject.Organization = []string{group}
	}
	for _, address := range addresses {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(address))
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.err = cmp.Or(a.err, err)
	return a.sign(template, private)
}

func (a *authority) sign(template *x509.Certificate, private *ecdsa.PrivateKey) pair {
	if a.err != nil {
		return pair{}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	cert, errCert := x509.CreateCertificate(rand.Reader, template, a.certificate, private.Public(), a.private)
	key, errKey := x509.MarshalECPrivateKey(private)
	a.err = cmp.Or(errCert, errKey)
	return pair{
		cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		key:  string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key})),
	}
}

const kubeconfigFormat = `apiVersion: v1
kind: Config
clusters: [{name: floor, cluster: {server: "https://%s", certificate-authority-data: %q}}]
users: [{name: floor, user: {client-certificate-data: %q, client-key-data: %q}}]
contexts: [{name: floor, context: {cluster: floor, user: floor}}]
current-context: floor
`

func (a *authority) kubeconfig(server lab.Host, user, group string) string {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	login := a.issue(user, group)
	return fmt.Sprintf(kubeconfigFormat, apiAddress(server), encode(a.cert), encode(login.cert), encode(login.key))
}
