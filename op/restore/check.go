package restore

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// CheckCluster refuses a cluster in which no restore could end.
func CheckCluster(s *state.State) error {
	if s.Bootstrap == nil || !s.Bootstrap.Done {
		return errors.New("this store's cluster has no etcd to replace; to bring back a whole cluster from a backup, use an empty --state-dir")
	}
	o := s.Cluster.Options
	if m := plan.Combined(s.Cluster.ManagementState, o.Etcd.ManagementState, o.EtcdRivers.ManagementState, o.APIServer.ManagementState); m != slipway.Managed {
		return fmt.Errorf("the management_state of the cluster, etcd, etcd-rivers or kube-api is %s; make it Managed first", m)
	}
	return nil
}

// CheckVersions refuses data that is newer than the programs that would read it, and warns of much older data.
// Either version may be empty.
func CheckVersions(cluster release.Versions, kubernetes, etcd string) (warning string, err error) {
	const remedy = "wipe the control planes and restore a backup with an empty --state-dir, which brings its versions with it"
	switch behind := minorsBehind(kubernetes, cluster.Kubernetes); {
	case minorsBehind(etcd, cluster.Etcd) < 0:
		return "", fmt.Errorf("it was written by etcd %s, which the cluster's %s cannot read; %s", etcd, cluster.Etcd, remedy)
	case behind < 0:
		return "", fmt.Errorf("it was written by Kubernetes %s, and the cluster's %s may not read all of it; %s", kubernetes, cluster.Kubernetes, remedy)
	case behind > 1:
		return fmt.Sprintf("it was written by Kubernetes %s, and the cluster stays at %s, which cannot read objects of API versions that were removed in between", kubernetes, cluster.Kubernetes), nil
	}
	return "", nil
}

func minorsBehind(written, running string) int {
	w, r := release.Minor(written), release.Minor(running)
	if w == 0 || r == 0 {
		return 0
	}
	return r - w
}

// NextRevision is where a new etcd begins, given the last revision that is known to have been used. It follows the clock,
// since a lost etcd cannot say how far it had come, and none takes a million writes a second.
func NextRevision(now time.Time, last int64) int64 {
	const margin = 1_000_000_000
	if now.UnixMicro() > last {
		return now.UnixMicro()
	}
	return last + margin
}

// DroppedSigners returns those of the PEM certificates of then whose keys are not among those of now.
func DroppedSigners(then, now string) (string, error) {
	if then == now {
		return "", nil
	}
	old, oldErr := cert.ParseCertsPEM([]byte(then))
	trusted, trustedErr := cert.ParseCertsPEM([]byte(now))
	if err := errors.Join(oldErr, trustedErr); err != nil {
		return "", fmt.Errorf("read the service account certificates: %w", err)
	}
	dropped, err := cert.EncodeCertificates(slices.DeleteFunc(old, func(o *x509.Certificate) bool {
		return slices.ContainsFunc(trusted, func(t *x509.Certificate) bool {
			return bytes.Equal(o.RawSubjectPublicKeyInfo, t.RawSubjectPublicKeyInfo)
		})
	})...)
	return string(dropped), err
}
