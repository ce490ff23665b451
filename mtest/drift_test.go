//go:build mtest

package mtest

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

const kubeletConfig = "/etc/kubernetes/kubelet/config.yml"

// mended harms a service, and waits until a new process of it runs and the check passes.
func (s *scenario) mended(what, host, service, harm, check string) {
	s.Helper()
	before := s.mainPID(host, service)
	s.figure(what, func() {
		s.on(host, harm)
		s.eventually(what+" is mended", func() error {
			if pid := s.mainPID(host, service); pid == "0" || pid == before {
				return unless(false, "the main PID is %s, and was %s", pid, before)
			}
			_, err := s.tryOn(host, check)
			return err
		})
	})
}

func (s *scenario) harmKubelet(host string) {
	const healthy = "curl -fs http://127.0.0.1:10248/healthz"
	s.mended("a killed kubelet", host, "kubelet", "systemctl kill -s KILL --kill-whom=main cke-kubelet", healthy)
	s.mended("a stopped unit", host, "kubelet", "systemctl stop cke-kubelet", healthy)
	s.mended("an edited config", host, "kubelet", "echo '# edited' >> "+kubeletConfig, healthy+"; ! grep -q edited "+kubeletConfig)
}

func TestDrift(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3, Workers: 2})
	s.daemon()
	s.awaitConverged()
	s.restConfig()

	s.step("kubelet", func(s *scenario) { s.harmKubelet("w1") })

	s.step("files", func(s *scenario) {
		const proxyHealthy = "curl -fs http://127.0.0.1:10256/livez"
		const program = "/opt/slipway/programs/*/kube-proxy"
		s.mended("a deleted binary", "w1", "kube-proxy", "rm "+program+"; systemctl kill -s KILL cke-kube-proxy", proxyHealthy)
		s.mended("a deleted unit", "w2", "kube-proxy", "rm /etc/systemd/system/cke-kube-proxy.service", proxyHealthy+"; systemctl is-enabled cke-kube-proxy")
		s.mended("a deleted key", "cp2", "kube-apiserver", "rm /etc/kubernetes/pki/apiserver.key", "curl -fsk https://127.0.0.1:6443/readyz")
		s.awaitConverged()

		intact := s.on("w2", "sha256sum "+program)
		s.on("w2", "path=$(echo "+program+"); cp /bin/true $path.new; mv $path.new $path")
		s.eventually("the replaced binary is put back", func() error {
			now, _ := s.tryOn("w2", "sha256sum "+program)
			return unless(now == intact, "it is %s", now)
		})
		s.awaitConverged()
	})

	s.step("objects", func(s *scenario) {
		s.run("kubectl", "delete", "node", "w2")
		s.run("kubectl", "-n", "kube-system", "delete", "service", "cluster-dns")
		s.run("kubectl", "-n", "kube-system", "scale", "deployment", "cluster-dns", "--replicas=0")
		s.eventually("the objects are back", func() error {
			text, err := s.try("kubectl", "-n", "kube-system", "get", "node/w2", "service/cluster-dns", "deployment/cluster-dns", "-o", "jsonpath={..spec.replicas}")
			return unless(err == nil && text == "2", "%v: %s", err, text)
		})
		s.awaitConverged()
		s.wantPodsTalk("w2", "w1")
	})

	s.step("a process that runs but is sick", func(s *scenario) {
		s.mended("a frozen scheduler", "cp1", "kube-scheduler", "systemctl kill -s STOP cke-kube-scheduler", "curl -fsk https://127.0.0.1:10259/healthz")
		s.awaitConverged()
	})

	s.step("while paused", func(s *scenario) {
		s.run("ckecli", "pause")
		s.awaitStatus("the pause", func(status slipway.ClusterStatus) bool { return status.Paused })
		s.on("w1", "systemctl stop cke-kube-proxy")
		s.awaitStatus("work that waits", func(status slipway.ClusterStatus) bool {
			return len(status.Plan) == 1 && strings.Contains(status.Plan[0].WaitsFor, "resume")
		})
		if pid := s.mainPID("w1", "kube-proxy"); pid != "0" {
			s.Fatal("kube-proxy was started during the pause")
		}
		s.run("ckecli", "resume")
		s.awaitConverged()
	})

	s.step("while a control plane is off", func(s *scenario) {
		s.must(s.lab.Stop(s.Context(), "cp1"))
		s.harmKubelet("w2")
		status := s.awaitStatus("word of cp1", func(status slipway.ClusterStatus) bool {
			return strings.Contains(condition(status, slipway.ConditionFailing).Message, "cp1") &&
				condition(status, slipway.ConditionAvailable).Status == slipway.ConditionTrue
		})
		if status.Phase == slipway.PhaseCompleted {
			s.Error("the phase is completed")
		}
		s.harmKubelet("w1")
		s.must(s.lab.Start(s.Context(), "cp1"))
		s.awaitConverged()
	})
}
