package snapshot

import (
	"bytes"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// ClusterIDKey holds the cluster's ID in its etcd, from bootstrap on. No rotation changes it.
const ClusterIDKey = "/slipway/cluster-id"

const rootCAKey = "/registry/configmaps/kube-system/kube-root-ca.crt"

// ErrForeign is for a snapshot that is not known to be of this cluster.
var ErrForeign = errors.New("it is not of this cluster")

// CheckOwner fails unless the snapshot is of the cluster with that ID. One without an ID, as from an etcd
// that CKE made, is judged by the PEM certificates of the cluster's CA for Kubernetes.
func (i Info) CheckOwner(clusterID, kubernetesCA string) error {
	ours := keyIDs([]byte(kubernetesCA))
	switch {
	case i.ClusterID != "" && i.ClusterID == clusterID:
		return nil
	case i.ClusterID != "":
		return fmt.Errorf("%w: it has the cluster ID %.64q, not %q", ErrForeign, i.ClusterID, clusterID)
	case len(i.CAKeyIDs) == 0:
		return fmt.Errorf("%w: it holds neither a cluster ID nor the CA of a Kubernetes cluster", ErrForeign)
	case !slices.ContainsFunc(i.CAKeyIDs, func(id string) bool { return slices.Contains(ours, id) }):
		return fmt.Errorf("%w: its pods trusted another CA", ErrForeign)
	}
	return nil
}

// keyIDs finds PEM certificates anywhere in data, which spares decoding the ConfigMap around them.
func keyIDs(data []byte) (ids []string) {
	for {
		start := bytes.Index(data, []byte("-----BEGIN CERTIFICATE-----"))
		if start < 0 {
			return ids
		}
		var block *pem.Block
		if block, data = pem.Decode(data[start:]); block == nil {
			return ids
		}
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && len(certificate.SubjectKeyId) > 0 {
			ids = append(ids, hex.EncodeToString(certificate.SubjectKeyId))
		}
	}
}
