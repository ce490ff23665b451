//go:build mtest

package mtest

import (
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/wait"
)

func TestShortCertificates(t *testing.T) {
	const lifetime, served = 5 * time.Minute, 15 * time.Minute
	s := boot(t, lab.Options{ControlPlanes: 3, Workers: 1})
	s.file.Certificates.Lifetime = "5m"
	s.wantText(s.apply(), "A controller is next needed")
	daemon := s.daemon()
	s.wantPodsTalk("w1", "cp1")
	var kept witnesses
	kept.add(s)

	// The recovery is worth seeing even if a request has failed.
	s.Run("serves", func(t *testing.T) {
		s := &scenario{T: t, lab: s.lab, file: s.file}
		before := s.invocations("etcd*", "cp1", "cp2", "cp3")
		stop := s.startLoad(s.apiThroughRivers("w1").ConfigMaps("default"), "short")
		least := lifetime
		for end := time.Now().Add(served); time.Now().Before(end); s.must(wait.Sleep(s.Context(), 10*time.Second)) {
			least = min(least, time.Until(s.status().CertificatesExpire))
		}
		stop()
		s.Logf("figure: no certificate was seen with less than %.0f s left", least.Seconds())
		if last := lastExpiry(s.status()); least <= 0 || time.Until(last) > lifetime {
			s.Errorf("a certificate came within %s of its end, and the last one ends at %s", least, last)
		}
		if units := restarted(before, s.invocations("etcd*", "cp1", "cp2", "cp3")); len(units) > 0 {
			s.Errorf("%v restarted, though they reload their certificates", units)
		}
		s.awaitConverged()
		s.wantExecAndLogs()
	})

	s.signal(daemon, syscall.SIGTERM)
	s.awaitExit(daemon)
	s.step("expires", func(s *scenario) {
		s.must(wait.Sleep(s.Context(), time.Until(lastExpiry(s.status()))))
		s.eventually("a client refuses the API server", func() error {
			_, err := s.api().Nodes().List(s.Context(), metav1.ListOptions{})
			return unless(err != nil && strings.Contains(err.Error(), "expired"), "the answer is: %v", err)
		})
		// Open connections outlive their certificates. Without them, etcd has no quorum.
		s.must(s.lab.Reboot(s.Context(), "cp2"))
		s.must(s.lab.Reboot(s.Context(), "cp3"))
		s.awaitStatus("the status shows the outage", func(status slipway.ClusterStatus) bool {
			return !status.Etcd.Healthy && status.CertificatesExpire.Before(time.Now())
		})
	})
	s.step("recovers", func(s *scenario) {
		s.figure("the recovery", func() { s.Log(s.apply()) })
		s.daemon()
		s.awaitStatus("all is ready", func(status slipway.ClusterStatus) bool {
			return status.Converged && status.Kubernetes.ReadyNodes == len(s.file.Nodes)
		})
		s.wantMembers("cp1", "cp2", "cp3")
		kept.check(s)
		s.wantExecAndLogs()
	})
}

func lastExpiry(status slipway.ClusterStatus) (last time.Time) {
	for _, n := range status.Nodes {
		for _, service := range n.Services {
			for _, c := range service.Certificates {
				if c.Expires.After(last) {
					last = c.Expires
				}
			}
		}
	}
	return last
}

// wantExecAndLogs runs a command in a pod that fetches from another, and reads the logs of all pods of cluster DNS.
func (s *scenario) wantExecAndLogs() {
	s.Helper()
	s.wantPodsTalk("w1", "cp1")
	s.eventually("logs come through", func() error {
		text, err := s.try("kubectl", "logs", "-n", "kube-system", "deployment/cluster-dns", "--all-pods")
		return unless(err == nil && strings.Contains(text, "CoreDNS"), "%v: %s", err, text)
	})
}
