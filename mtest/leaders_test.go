//go:build mtest

package mtest

import (
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway/internal/lab"
)

func TestLeaders(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 2})
	s.useExternalStore()
	s.apply()
	first := s.daemon("--session-ttl", "3s")
	second := s.standby()

	s.step("a deposed leader changes nothing", func(s *scenario) {
		// The first is frozen in the middle of a rollout, which the second then takes back.
		s.file.Options.Proxy.ExtraEnv = map[string]string{"FROM": "the-old-leader"}
		s.run("ckecli", "cluster", "set", s.save())
		s.awaitLog(first, "update kube-proxy on cp1")
		s.signal(first, syscall.SIGSTOP)
		s.awaitLog(second, "leading")
		s.file.Options.Proxy.ExtraEnv = nil
		s.apply()

		units, records := s.invocations("*", s.hosts()...), s.records()
		s.signal(first, syscall.SIGCONT)
		if code := s.awaitExit(first); code != 1 {
			s.Errorf("the deposed leader exited with %d", code)
		}
		if diff := cmp.Diff(units, s.invocations("*", s.hosts()...)) + cmp.Diff(records, s.records()); diff != "" {
			s.Error(diff)
		}
		for _, host := range s.hosts() {
			s.on(host, "! grep -r the-old-leader /var/lib/slipway/services")
		}
		s.run("ckecli", "plan", "--exit-code")
	})

	s.step("an apply that is superseded says so", func(s *scenario) {
		s.file.Options.Proxy.ExtraEnv = map[string]string{"FROM": "the-first-apply"}
		apply := s.background("ckecli", s.applyArgs()...)
		s.awaitLog(apply, "stored cluster")
		s.run("ckecli", "cluster", "rollback", "--yes")
		if code := s.awaitExit(apply); code != 1 {
			s.Errorf("apply exited with %d", code)
		}
		s.wantText(apply.log(), "superseded")
		s.file.Options.Proxy.ExtraEnv = nil
		s.apply()
	})

	s.step("a clean hand-over", func(s *scenario) {
		third := s.standby()
		s.figure("from SIGTERM until the next one leads", func() {
			s.signal(second, syscall.SIGTERM)
			s.awaitLog(third, "leading")
		})
		if code := s.awaitExit(second); code != 0 {
			s.Errorf("the leader exited with %d", code)
		}
		s.mended("a stopped unit", "w1", "kube-proxy", "systemctl stop cke-kube-proxy", "true")
	})
}

func TestDaemonUnit(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1})
	s.copyTo("cp1", "../bin/cke", "/usr/local/bin/cke")
	s.copyTo("cp1", "../static/cke.service", "/etc/systemd/system/cke.service")
	// With Type=notify, this returns only once the daemon has said that it is ready.
	s.on("cp1", "chmod -x /etc/systemd/system/cke.service; systemctl start cke")
	s.wantText(s.on("cp1", "systemctl show -P Type cke; curl -fsS http://127.0.0.1:10180/health"), "notify", `"healthy"`)
	s.wantText(s.on("cp1", "systemctl stop cke; systemctl show -P Result cke"), "success")
}
