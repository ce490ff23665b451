//go:build mtest

package mtest

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// restarted lists the host/unit pairs that differ between two results of invocations.
func restarted(before, after map[string]string) (units []string) {
	for _, unit := range slices.Sorted(maps.Keys(before)) {
		if after[unit] != before[unit] {
			units = append(units, unit)
		}
	}
	return units
}

func (s *scenario) wantRestarted(before, after map[string]string, units ...string) {
	s.Helper()
	if have := restarted(before, after); !slices.Equal(have, units) {
		s.Fatalf("%v should have restarted, but it was %v", units, have)
	}
}

func TestBadFlag(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3, Workers: 2})
	options, controlPlanes := &s.file.Options, []string{"cp1", "cp2", "cp3"}
	for _, component := range []struct {
		name   string
		params *slipway.ServiceParams
		hosts  []string
	}{
		{"kube-scheduler", &options.Scheduler.ServiceParams, controlPlanes},
		{"kube-apiserver", &options.APIServer.ServiceParams, controlPlanes},
		{"etcd", &options.Etcd.ServiceParams, controlPlanes},
		{"kubelet", &options.Kubelet.ServiceParams, s.hosts()},
	} {
		s.step(component.name, func(s *scenario) {
			before := s.invocations(component.name, component.hosts...)
			component.params.ExtraArgs = []string{"--no-such-flag=1"}
			s.wantText(s.run("ckecli", "plan", s.save()), "+arg --no-such-flag=1")
			s.figure("until apply fails", func() { s.wantText(s.refused("ckecli", s.applyArgs()...), "no-such-flag", "halted") })

			touched := restarted(before, s.invocations(component.name, component.hosts...))
			if len(touched) != 1 {
				s.Fatalf("the flag touched %v", touched)
			}
			host, _, _ := strings.Cut(touched[0], "/")
			status := s.awaitStatus("the recovery of "+host, func(status slipway.ClusterStatus) bool { return serviceOn(status, host, component.name).Healthy })
			s.wantText(condition(status, slipway.ConditionFailing).Message, host, "no-such-flag")
			if failed := serviceOn(status, host, component.name); failed.LastFailedGeneration <= failed.CurrentGeneration || !status.Ready {
				s.Fatalf("ready is %t, and the service is %+v", status.Ready, failed)
			}

			if component.name == "kube-scheduler" {
				recovered := s.invocations(component.name, component.hosts...)
				s.refused("ckecli", s.applyArgs()...)
				s.wantRestarted(recovered, s.invocations(component.name, component.hosts...))
				s.run("ckecli", "retry")
				s.refused("ckecli", s.applyArgs()...)
				s.wantRestarted(recovered, s.invocations(component.name, component.hosts...), touched...)
			}
			component.params.ExtraArgs = nil
			s.apply()
			s.wantRestarted(before, s.invocations(component.name, component.hosts...), touched...)
		})
	}
	s.wantNodesReady()
}

// TestBadBuild uses a ckecli that was built with a fault in the scheduler's own flags, so no generation tells good from bad.
func TestBadBuild(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3})
	source, err := filepath.Abs("../op/controlplane/controllers.go")
	s.must(err)
	text, err := os.ReadFile(source)
	s.must(err)
	faulty, overlay, ckecli := s.lab.Path("faulty.go"), s.lab.Path("overlay.json"), s.lab.Path("faulty-ckecli")
	s.must(os.WriteFile(faulty, bytes.Replace(text, []byte(`"--config="`), []byte(`"--no-such-flag="`), 1), 0o600))
	s.must(os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, source, faulty), 0o600))
	_, err = output(exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-o", ckecli, "../cmd/ckecli"))
	s.must(err)

	before := s.invocations("*", s.hosts()...)
	s.wantText(s.refused(ckecli, s.applyArgs()...), "no-such-flag", "halted")
	s.wantRestarted(before, s.invocations("*", s.hosts()...), "cp1/cke-kube-scheduler.service")
	s.on("cp2", "systemctl stop cke-kube-scheduler; rm /etc/systemd/system/cke-kube-scheduler.service")
	s.refused(ckecli, s.applyArgs()...)
	for _, host := range s.hosts() {
		s.on(host, "curl -fsk https://127.0.0.1:10259/healthz")
	}
	s.apply()
}

func TestSettings(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1, Workers: 1})
	options := &s.file.Options

	s.step("extras reach the process as written", func(s *scenario) {
		const odd = `a "b" $HOME %h \n; c`
		level := 3
		options.Scheduler.ServiceParams = slipway.ServiceParams{
			ExtraArgs:  []string{"--leader-elect-resource-name=mine"},
			ExtraEnv:   map[string]string{"ODD": odd},
			ExtraFiles: []slipway.ExtraFile{{Path: "/etc/mine/a file", Content: odd, Mode: "0640"}},
			ExtraBinds: []slipway.Mount{{Source: "/etc/mine", Destination: "/mnt/mine", ReadOnly: true}},
			Logging:    slipway.Logging{Level: &level, VModule: "cache*=4"},
		}
		before := s.invocations("*", "cp1", "w1")
		s.apply()
		s.wantRestarted(before, s.invocations("*", "cp1", "w1"), "cp1/cke-kube-scheduler.service")
		process := "/proc/" + s.mainPID("cp1", "kube-scheduler")
		s.wantText(s.on("cp1", "cat "+process+"/cmdline"), "--leader-elect-resource-name=mine", "--v=3", "--vmodule=cache*=4")
		s.wantText(s.on("cp1", "cat "+process+"/environ"), "ODD="+odd+"\x00")
		s.wantText(s.on("cp1", "cd "+process+"/root/mnt/mine; stat -c %a 'a file'; cat 'a file'"), "640\n"+odd)
	})

	s.step("kubelet settings wait for a reboot", func(s *scenario) {
		options.Kubelet.InPlaceUpdate, options.Kubelet.ExtraArgs = false, []string{"--max-pods=77"}
		before := s.invocations("*", "cp1", "w1")
		s.wantText(s.apply(), "deferred")
		s.wantRestarted(before, s.invocations("*", "cp1", "w1"))
		if status := s.status(); !status.Converged || len(status.Plan) != 2 {
			s.Fatalf("converged is %t, with the plan %+v", status.Converged, status.Plan)
		}
		s.must(s.lab.Reboot(s.Context(), "w1"))
		s.apply()
		s.wantText(s.on("w1", "pgrep -a kubelet"), "--max-pods=77")
		if running := s.on("cp1", "pgrep -a kubelet"); strings.Contains(running, "--max-pods") {
			s.Fatalf("cp1 did not reboot, and runs %s", running)
		}
	})

	s.step("management_state", func(s *scenario) {
		var data witnesses
		data.add(s)
		s.node("w1").ManagementState = slipway.Unmanaged
		s.on("w1", "systemctl stop cke-node-dns")
		s.apply()
		if s.mainPID("w1", "node-dns") != "0" {
			s.Fatal("an Unmanaged node was mended")
		}
		s.node("w1").ManagementState = ""

		s.file.ManagementState = slipway.Removed
		s.wantText(s.refused("ckecli", s.applyArgs()...), "DESTRUCTIVE", "--yes")
		s.apply("--yes")
		for _, host := range s.hosts() {
			if units := s.on(host, "systemctl list-units --no-legend 'cke-*'"); units != "" {
				s.Fatalf("%s still has:\n%s", host, units)
			}
		}
		s.file.ManagementState = ""
		s.apply()
		data.check(s)
		s.wantPodsTalk("w1", "cp1")
	})
}
