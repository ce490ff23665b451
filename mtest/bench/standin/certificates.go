package standin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/agent"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
)

func (n *Node) newKeys(paths []string) (requests map[string][]byte, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	requests = map[string][]byte{}
	for _, path := range paths {
		if n.keys[path] == nil {
			if n.keys[path], err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
				return nil, err
			}
		}
		if requests[path], err = x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, n.keys[path]); err != nil {
			return nil, err
		}
	}
	return requests, nil
}

// keyPEM needs the mutex held.
func (n *Node) keyPEM(path string) []byte {
	der, _ := x509.MarshalECPrivateKey(n.keys[path]) // It fails only for an unknown curve.
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
}

// certificates needs the mutex held.
func (n *Node) certificates(request agentapi.Ensure, had []service.CertificateStatus) (all []service.CertificateStatus, err error) {
	for _, want := range request.Spec.Certificates {
		i := slices.IndexFunc(had, func(c service.CertificateStatus) bool { return c.Path == want.Path })
		switch issued := request.Issued[want.Path]; {
		case issued != nil && n.keys[want.Path] != nil:
			all = append(all, agent.DescribeKeyPair(want.Path, issued, n.keyPEM(want.Path)))
		case i >= 0:
			all = append(all, had[i])
		default:
			return had, fmt.Errorf("no certificate was issued for %s", want.Path)
		}
	}
	return all, nil
}
