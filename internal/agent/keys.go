package agent

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

const (
	keyMode         = 0o600
	certificateMode = 0o644
)

// pendingKeyPath holds a key from when it is made until its certificate is in place.
func pendingKeyPath(path string) string {
	return service.StateRoot + "/pending-keys/" + service.Digest([]byte(path)) + ".key"
}

func (a *agent) newKeys(ctx context.Context, paths []string) (map[string][]byte, error) {
	requests := map[string][]byte{}
	err := a.changeShared(ctx, func() error {
		for _, path := range paths {
			if err := unitfile.CheckPath(path); err != nil {
				return err
			}
			key, err := a.pendingKey(path)
			if err == nil {
				requests[path], err = x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
			}
			if err != nil {
				return fmt.Errorf("make a key for %s: %w", path, err)
			}
		}
		return nil
	})
	return requests, err
}

func (m *machine) pendingKey(path string) (*ecdsa.PrivateKey, error) {
	if block, _ := pem.Decode([]byte(m.read(pendingKeyPath(path)))); block != nil {
		if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			return key, nil
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, m.write(pendingKeyPath(path), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), keyMode, owner{})
}

func (c *change) planCertificate(path string, issued []byte, reloaded bool) error {
	account := c.record.Owner
	if len(issued) == 0 || c.read(path+".crt") == string(issued) && c.certificateStatus(path).Problem == "" {
		if problem := c.certificateStatus(path).Problem; problem != "" {
			return fmt.Errorf("no certificate was issued for %s, where %s", path, problem)
		}
		c.planAccess(path+".key", keyMode, account)
		c.planAccess(path+".crt", certificateMode, account)
		return nil
	}
	for _, source := range []string{pendingKeyPath(path), path + ".key"} {
		key := []byte(c.read(source))
		pair, err := tls.X509KeyPair(issued, key)
		if err != nil {
			continue
		}
		// Servers pick a new certificate up at once, so one from a controller with a wrong clock would cut them off.
		if now := time.Now(); now.Before(pair.Leaf.NotBefore) || now.After(pair.Leaf.NotAfter) {
			return fmt.Errorf("the certificate issued for %s is not valid by the node's clock: set the clocks of the node and the controller right", path)
		}
		c.record.Outdates = c.record.Outdates || !reloaded
		c.add(func() error { return c.write(path+".key", key, keyMode, account) })
		c.add(func() error { return c.write(path+".crt", issued, certificateMode, account) })
		if source == pendingKeyPath(path) {
			c.add(func() error { return c.delete(source) })
		}
		return nil
	}
	return fmt.Errorf("the certificate issued for %s fits no key on the node", path)
}

func (m *machine) certificateStatus(path string) service.CertificateStatus {
	status, _ := m.certificates.of(func() (service.CertificateStatus, error) {
		status := m.readCertificate(path)
		if status.Problem != "" {
			return status, errors.New(status.Problem) // The read may have failed by chance.
		}
		return status, nil
	}, m.at(path+".crt"), m.at(path+".key"))
	return status
}

func (m *machine) readCertificate(path string) service.CertificateStatus {
	return DescribeKeyPair(path, []byte(m.read(path+".crt")), []byte(m.read(path+".key")))
}

// DescribeKeyPair parses the PEM files of the pair at path.
func DescribeKeyPair(path string, certificate, key []byte) service.CertificateStatus {
	status := service.CertificateStatus{Path: path}
	pair, err := tls.X509KeyPair(certificate, key)
	switch {
	case len(certificate) == 0:
		status.Problem = "the certificate is missing"
	case len(key) == 0:
		status.Problem = "the key is missing"
	case err != nil:
		status.Problem = "the certificate is unreadable or does not match its key"
	}
	if status.Problem != "" {
		return status
	}
	leaf := pair.Leaf
	status.Bridged = len(pair.Certificate) > 1
	status.AuthorityKeyID, status.NotBefore, status.NotAfter = hex.EncodeToString(leaf.AuthorityKeyId), leaf.NotBefore, leaf.NotAfter
	status.Identity = service.Identity{
		CommonName:   leaf.Subject.CommonName,
		Organization: leaf.Subject.Organization,
		DNSNames:     leaf.DNSNames,
		Server:       slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth),
		Client:       slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageClientAuth),
	}
	for _, ip := range leaf.IPAddresses {
		if address, ok := netip.AddrFromSlice(ip); ok {
			status.Identity.Addresses = append(status.Identity.Addresses, address.Unmap())
		}
	}
	return status
}
