//go:build mtest

package mtest

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
	"github.com/slipway-k8s/slipway/internal/version"
)

const laterVersion = "99.0.0"

// confinedCheck is an operator's command. It passes if it may do what such commands do, and may not change the system.
const confinedCheck = `#!/bin/sh -ex
exec 2>/root/check.log
grep Cap /proc/self/status >&2
busybox ping -c 1 "$1" >&2
runuser -u ops -- touch /tmp/checked
for file in /usr/bin/planted /etc/planted; do
	if touch $file; then exit 1; fi
done
echo true`

// TestPackage takes the .deb through its whole life on s1, which has no Go, no checkout and no artifacts.
func TestPackage(t *testing.T) {
	prepare(t)
	first, second := buildPackage(t, version.Version), buildPackage(t, laterVersion)
	s := boot(t, lab.Options{ControlPlanes: 1, Spare: 1})
	s.copyTo("s1", first, "/root/first.deb")
	s.copyTo("s1", second, "/root/second.deb")
	daemons := func(s *scenario) string {
		return s.on("s1", "systemctl show -P InvocationID cke cke@edge | grep .")
	}

	s.step("installing starts nothing", func(s *scenario) {
		s.wantText(s.on("s1", "dpkg -i /root/first.deb; dpkg --verify slipway; ckecli --version"), "ckecli version "+version.Version)
		s.wantOn("s1", "systemctl show --value -p ActiveState,UnitFileState cke cke-localproxy | grep . | sort -u", "disabled\ninactive")
		s.on("s1", "test ! -e /var/lib/cke")
		s.wantOn("s1", "systemd-analyze verify --man=no cke.service cke@any.service cke-localproxy.service 2>&1", "")
		s.Log(s.on("s1", "systemd-analyze security --threshold=50 cke.service > /tmp/report; tail -1 /tmp/report; systemd-analyze security cke-localproxy.service | tail -1"))
	})
	s.step("the daemon builds a cluster from a bundle", func(s *scenario) {
		bundle := filepath.Join(s.TempDir(), "bundle")
		s.run("ckecli", "bundle", "create", "--cluster", s.save(), "--arch", runtime.GOARCH, bundle)
		s.copyTo("s1", bundle, "/root/bundle")
		s.install("s1", s.lab.Path(lab.KeyFile), "/root/.ssh/id_ed25519", "600")
		s.install("s1", s.lab.Path(lab.KnownHostsFile), "/root/.ssh/known_hosts", "644")
		s.file.Artifacts, s.file.SSH = slipway.Artifacts{}, slipway.SSH{}
		s.copyTo("s1", s.save(), "/root/cluster.yml")

		s.on("s1", "systemctl enable --now cke; ckecli bundle import /root/bundle; rm /root/bundle")
		s.awaitOn("s1", "journalctl -o cat -u cke", "leading")
		s.on("s1", "ckecli apply /root/cluster.yml --timeout "+patience.String())
		s.wantText(s.on("s1", "systemctl show -p NRestarts cke; journalctl -o cat -u cke"), "NRestarts=0", "kube-apiserver")
		s.must(os.WriteFile(s.lab.Path(lab.KubeconfigFile), []byte(s.on("s1", "ckecli kubernetes issue")), 0o600))
	})
	workload := demo.Workload{Server: "cp1", Client: "cp1"}
	s.must(workload.Start(s.Context(), s.lab))

	t.Run("backups and commands work within the unit's limits", func(t *testing.T) {
		s := &scenario{T: t, lab: s.lab, file: s.file} // No later step builds on this one.
		s.on("s1", "cat > /root/check <<'EOF'\n"+confinedCheck+"\nEOF\nchmod +x /root/check; chmod 700 /home/ops")
		s.file.Backup = &slipway.Backup{Folder: "/home/ops/backups"}
		s.file.Repair.RepairProcedures = []slipway.RepairProcedure{{MachineTypes: []string{"lab"}, RepairOperations: []slipway.RepairOperation{{
			Operation: "check", HealthCheckCommand: []string{"/root/check"}, RepairSteps: []slipway.RepairStep{{RepairCommand: []string{"false"}}},
		}}}}
		s.copyTo("s1", s.save(), "/root/cluster.yml")
		s.on("s1", "ckecli apply /root/cluster.yml; ckecli repair-queue add check lab "+s.address("cp1"))
		s.awaitOn("s1", "ckecli repair-queue list | grep -E 'succeeded|failed'", "")
		s.wantText(s.on("s1", "ckecli repair-queue list; cat /root/check.log"), `"succeeded"`, "Read-only file system")
		s.wantOn("s1", "stat -c %U /tmp/checked", "ops")
		s.awaitOn("s1", "ls /home/ops/backups", "scheduled")
	})
	s.step("instances run beside it", func(s *scenario) {
		s.wantText(s.on("s1", "! ckecli --instance edge leader 2>&1"), "no instance edge")
		s.on("s1", `mkdir -p /etc/cke/edge /etc/cke/spare /etc/cke/clash
			echo 'key-file: edge.key' > /etc/cke/edge/config.yml
			echo 'CKE_FLAGS=--http 127.0.0.1:10181' | tee /etc/cke/edge/cke.env > /etc/cke/clash/cke.env
			systemctl enable --now cke@edge cke@spare`)
		s.wantText(s.on("s1", "curl -fsS http://127.0.0.1:10181/health; test -s /etc/cke/edge/edge.key"), `"healthy"`)
		s.awaitOn("s1", "ckecli --instance spare leader", "s1")
		s.wantText(s.on("s1", "ckecli --instance edge dashboard --print-url"), "http://127.0.0.1:")
		s.wantText(s.on("s1", "! ckecli --instance edge cluster get 2>&1; ckecli cluster get"), "no cluster is stored", s.address("cp1"))

		s.on("s1", "! systemctl start cke@clash")
		s.on("s1", "systemctl stop cke@clash cke@spare")
		s.awaitOn("s1", "journalctl -o cat -u cke@clash", "address already in use")
	})
	s.step("an upgrade restarts the daemons that run, and nothing on the node", func(s *scenario) {
		const (
			agent     = "sha256sum < /usr/lib/slipway/cke-node-linux-" + runtime.GOARCH + " | cut -c-64"
			processes = "ps -eo pid,comm | grep -E 'kube|etcd|containerd|coredns|httpd|cke-node'"
		)
		s.fetch(workload)
		s.on("s1", "ckecli wait")
		oldAgent, oldDaemons := s.on("s1", agent), daemons(s)
		units, running := s.invocations("*", "cp1"), s.on("cp1", processes)
		s.wantText(running, "httpd", "kube-apiserver", "cke-node")

		s.on("s1", "dpkg -i /root/second.deb")
		s.wantText(s.on("s1", "curl -fsS http://127.0.0.1:10180/version"), laterVersion)
		s.wantText(s.on("s1", "curl -fsS http://127.0.0.1:10181/version"), laterVersion)
		for id := range strings.FieldsSeq(daemons(s)) {
			s.must(unless(!strings.Contains(oldDaemons, id), "a daemon was not restarted"))
		}
		s.wantOn("s1", "systemctl show -P ActiveState cke@spare cke@clash cke-localproxy | grep . | grep -vx -e inactive -e failed || true", "")

		newAgent := s.on("s1", agent)
		s.must(unless(newAgent != oldAgent, "both packages hold the same cke-node"))
		s.awaitOn("cp1", "ps -eo args", newAgent+" agent")
		s.on("s1", "ckecli wait; ckecli plan --exit-code")
		if now := s.invocations("*", "cp1"); !maps.Equal(units, now) {
			s.Fatalf("the node's units were %v, and are %v", units, now)
		}
		s.wantOn("cp1", processes, running)
		s.fetch(workload)
	})
	s.step("a cke-node that was left from the earlier version is refused", func(s *scenario) {
		const stale = "/root/mixed/cke-node-linux-" + runtime.GOARCH
		s.on("s1", "dpkg -x /root/first.deb /root/first; mkdir /root/mixed; cp /usr/bin/ckecli /root/first/usr/lib/slipway/cke-node-* /root/mixed")
		said := s.on("s1", "! /root/mixed/ckecli preflight /root/cluster.yml 2>&1")
		s.Log(said)
		s.wantText(said, stale, "of another version ("+version.Version, laterVersion)
		s.on("s1", "ckecli wait; ckecli plan --exit-code")
	})
	s.step("removal and purge keep the stores and their keys", func(s *scenario) {
		const keys = "sha256sum /var/lib/cke/cke.key /var/lib/cke-instances/spare/cke.key /etc/cke/edge/edge.key"
		before := s.on("s1", keys)
		s.wantText(s.on("s1", "dpkg --remove slipway; dpkg --purge slipway"), "/var/lib/cke stays")
		s.wantOn("s1", "pgrep -ax cke || true; find /usr /etc/systemd -name 'cke*' -o -name slipway", "")
		s.wantOn("s1", keys, before)
		s.fetch(workload)

		s.wantOn("s1", "dpkg -i /root/second.deb >/dev/null; systemctl show -P ActiveState cke", "inactive")
		s.on("s1", "systemctl start cke; ckecli wait; ckecli plan --exit-code")
	})
}

// buildPackage runs `make dist` for this machine, and returns the .deb.
func buildPackage(t *testing.T, version string) string {
	s, folder := &scenario{T: t}, t.TempDir()
	s.runIn("..", "make", "dist", "ARCHES="+runtime.GOARCH, "FORMATS=deb", "VERSION="+version, "DIST="+folder)
	name := fmt.Sprintf("slipway_%s_%s.deb", version, runtime.GOARCH)
	s.wantText(s.runIn(folder, "sha256sum", "--check", "SHA256SUMS"), name+": OK")
	return filepath.Join(folder, name)
}

// runIn runs a program of this machine, outside the lab.
func (s *scenario) runIn(folder, program string, args ...string) string {
	s.Helper()
	command := exec.CommandContext(s.Context(), program, args...)
	command.Dir = folder
	text, err := output(command)
	s.must(err)
	return text
}

// wantOn fails unless a script prints just this text.
func (s *scenario) wantOn(host, script, want string) {
	s.Helper()
	if have := s.on(host, script); have != want {
		s.Fatalf("on %s, %s printed:\n%s\nand not:\n%s", host, script, have, want)
	}
}
