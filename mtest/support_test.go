//go:build mtest

package mtest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// TestSupport reads journals and makes support bundles: before the build, when all is well, and when little is.
func TestSupport(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 1})
	// Whatever goes wrong in one of these, the next is still worth its result.
	part := func(name string, body func(*scenario)) {
		t.Run(name, func(t *testing.T) { body(&scenario{T: t, lab: s.lab, file: s.file}) })
	}
	var planted canaries
	password := planted.plant("a registry's password") + " /+@"
	s.setCredential(newLogin("registry"), password)
	s.file.Registries = []slipway.Registry{{Host: "registry.invalid", RegistryAccess: slipway.RegistryAccess{Credential: "registry"}}}
	variable, file, command, value := planted.plant("a variable"), planted.plant("an extra file"), planted.plant("a command's password"), planted.plant("a Secret")
	s.file.Options.Kubelet.ExtraEnv = map[string]string{"LOGIN": variable}
	s.file.Options.Kubelet.ExtraFiles = []slipway.ExtraFile{{Path: "/etc/kubernetes/login", Content: file + ",admin,1\n"}}
	s.file.Reboot = slipway.Reboot{RebootCommand: []string{"ipmitool", "-P", command}, BootCheckCommand: []string{"true"}}
	s.resources("set", fmt.Sprintf(secretManifest, "login", "stringData: {a: "+value+"}"))
	s.run("ckecli", "ssh-key")
	s.run("ckecli", "cluster", "set", s.save())

	part("logs of an empty host", func(s *scenario) {
		s.wantText(s.refused("ckecli", "logs", "w1", "kubelet"), "kubelet is not installed there", "no service yet")
	})
	early := s.background("ckecli", "logs", "cp1", "etcd", "--follow")
	s.awaitLog(early, "waiting for etcd")
	s.apply()
	part("a follower sees the bootstrap, and leaves nothing", func(s *scenario) {
		s.awaitLog(early, "ready to serve client requests")
		s.on("cp1", "pgrep -x journalctl")
		s.signal(early, syscall.SIGINT)
		if code := s.awaitExit(early); code != 0 {
			s.Errorf("Ctrl-C gave the exit code %d", code)
		}
		s.awaitNoJournalctl("cp1")
	})
	part("logs", (*scenario).wantLogs)

	// A component fails and repeats its flag, and the node goes back.
	flag := planted.plant("a flag")
	s.file.Options.ControllerManager.ExtraArgs = []string{"--use-service-account-credentials=" + flag}
	s.refused("ckecli", s.applyArgs("--yes")...)

	// A careless program prints every secret there is, whole and in base64.
	spilt := strings.Join([]string{visibleMarker, password, variable, file, command, value, s.run("cat", s.lab.Path(lab.KeyFile))}, "\n") + "\n"
	planted.addKeys(s, "the operator's SSH key", s.run("cat", s.lab.Path(lab.KeyFile)))
	store := planted.addSealedKeys(s, s.run("ckecli", "store", "export", "-"))
	spilt += strings.ReplaceAll(store, "=-----", "=\n-----") + "\n"
	for _, host := range s.hosts() {
		keys := s.on(host, "find /etc /var/lib/slipway -name '*.key' -type f -exec cat {} +")
		planted.addKeys(s, "a key on "+host, keys)
		spilt += keys + "\n"
	}
	s.spill("cp1", "kubelet", spilt+base64.StdEncoding.EncodeToString([]byte(spilt))+"\nthat was all\n")
	part("the search finds each secret in the raw journals", func(s *scenario) {
		raw := s.run("ckecli", "logs", "cp1", "kubelet", "-n", "all") + s.run("ckecli", "logs", "cp1", "kcm", "-n", "all")
		for _, c := range planted {
			if c.sighting(raw) == "" {
				s.Errorf("it does not find %s", c.name)
			}
		}
	})

	part("a bundle of a living cluster", func(s *scenario) {
		files, _ := s.supportBundle(planted)
		s.wantText(files["nodes/cp1/journal/kube-controller-manager.log"], `invalid argument "(hidden)"`)
		s.wantText(files["nodes/w1/units/cke-kubelet.service"], "ExecStart=")
		s.wantText(files["nodes/w1/services.txt"], "Id=cke-kubelet.service", "ActiveState=active")
		s.wantText(files["nodes/w1/host.txt"]+files["nodes/w1/network.txt"], "Debian", s.address("w1"))
		s.wantText(files["kubernetes/nodes.json"], `"name": "w1"`, "kubeletVersion")
		s.wantText(files["kubernetes/pods.json"], "cluster-dns-")
		s.wantText(files["kubernetes/events.json"], "Node/w1", "Pod/cluster-dns-")
		s.wantText(files["certificates.txt"], "/etc/kubernetes/pki/")
		if strings.Contains("\n"+files["missing.txt"], "\nnodes/") {
			s.Errorf("a node's files are missing:\n%s", files["missing.txt"])
		}
	})

	part("the previous boot", func(s *scenario) {
		s.wantText(s.refused("ckecli", "logs", "w1", "kubelet", "--previous-boot"), "no journal of an earlier boot")
		s.on("w1", "mkdir -p /var/log/journal; journalctl --flush")
		s.spill("w1", "kubelet", "before the reboot\n")
		s.must(s.lab.Reboot(s.Context(), "w1"))
		s.wantText(s.run("ckecli", "logs", "w1", "kubelet", "--previous-boot"), "before the reboot")
	})

	s.must(s.lab.Stop(s.Context(), "w1"))
	s.on("cp1", "systemctl stop cke-kube-apiserver cke-etcd")
	part("one host is off, and Kubernetes is down", func(s *scenario) {
		s.wantText(s.run("ckecli", "logs", "cp1", "etcd", "-n", "5"), "Stopped")
		files, console := s.supportBundle(planted)
		s.wantText(files["missing.txt"], "nodes/w1: ", "kubernetes: no API server")
		s.wantText(console, "not collected: nodes/w1: ", "not collected: kubernetes: ")
		s.wantText(files["status.txt"], "etcd is not healthy")
	})
}

func (s *scenario) wantLogs() {
	s.spill("w1", "node-dns", "first\nsecond\n\x1b]0;title\x07\x1b[2Jthird\n")
	logs := func(flags ...string) string {
		return s.run("ckecli", append([]string{"logs", "w1", "node-dns", "-o", "cat"}, flags...)...)
	}
	for _, flags := range [][]string{{"-n", "2"}, {"--tail", "2", "--since", "1h"}} {
		if got := logs(flags...); got != "second\n]0;title[2Jthird" {
			s.Errorf("%v gave %q", flags, got)
		}
	}
	s.wantText(logs("--since", "2001-02-03", "-n", "100000"), "Started", "third")
	if got := logs("--since", "2200-01-01"); got != "" {
		s.Errorf("the future holds %q", got)
	}
	s.wantText(s.refused("ckecli", "logs", "w1", "etcd"), "etcd is not installed there", "kubelet, node-dns")
	// The journal is quiet, so no write could tell that the reader has gone.
	s.wantText(s.run("sh", "-c", "ckecli logs w1 node-dns -f | grep -m1 third"), "third")
	s.awaitNoJournalctl("w1")
}

func (s *scenario) awaitNoJournalctl(host string) {
	s.Helper()
	s.eventually("the end of journalctl", func() error {
		left := s.on(host, "pgrep -af '[j]ournalctl|[s]lipway-script' || true")
		return unless(left == "", "these are left: %s", left)
	})
}

// spill adds text to a service's journal, from a process in its unit.
func (s *scenario) spill(host, service, text string) {
	s.Helper()
	// journald looks up the unit of whichever process wrote, and finds none once that has ended.
	// So the shell itself writes, and stays until its last line is there.
	last := text[strings.LastIndexByte(text[:len(text)-1], '\n')+1 : len(text)-1]
	cmd := s.lab.Exec(s.Context(), host, "sh", "-ec", `
		for procs in $(find /sys/fs/cgroup -path "*/system.slice/cke-$0.service/cgroup.procs"); do echo $$ > "$procs"; done
		exec systemd-cat sh -c 'printf "%s\n" "$(cat)"; for try in $(seq 300); do
			journalctl -a -o cat -u "cke-$0" | grep -qF -e "$1" && exit; sleep 0.1; done; exit 1' "$0" "$1"`,
		service, last[max(len(last)-40, 0):])
	cmd.Stdin = strings.NewReader(text)
	_, err := output(cmd)
	s.must(err)
}

// supportBundle makes one, searches it, and returns its files and what the command said.
func (s *scenario) supportBundle(planted canaries) (files map[string]string, console string) {
	dir, files := s.TempDir(), map[string]string{}
	archive := filepath.Join(s.TempDir(), "support.tar.gz")
	s.figure("a support bundle", func() {
		var err error
		if console, err = s.try("ckecli", "support-bundle", archive); err != nil {
			s.Fatalf("%v\n%s", err, console)
		}
	})
	s.run("tar", "-xzf", archive, "-C", dir, "--strip-components=1")
	s.must(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(text)
		return err
	}))
	searched := maps.Clone(files)
	searched["the console"] = console
	for _, path := range slices.Sorted(maps.Keys(searched)) {
		for _, c := range planted {
			if around := c.sighting(searched[path]); around != "" {
				s.Errorf("%s shows in %s: %q", c.name, path, around)
			}
		}
		if strings.HasSuffix(path, ".json") && !json.Valid([]byte(files[path])) {
			s.Errorf("%s is not JSON", path)
		}
	}
	// The marker stands on the line before the secrets.
	s.wantText(files["nodes/cp1/journal/kubelet.log"], visibleMarker, "PRIVATE KEY")
	s.Logf("looked for %d secrets in %d files; the command said:\n%s", len(planted), len(files), console)
	return files, console
}
