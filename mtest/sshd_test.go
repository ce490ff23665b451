//go:build mtest

package mtest

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/preflight"
)

// TestSSHAsPeopleSetItUp runs preflight against real sshd, on twenty empty hosts and a bastion.
func TestSSHAsPeopleSetItUp(t *testing.T) {
	booted := boot(t, lab.Options{ControlPlanes: 1, Workers: 19, Spare: 1, Debian12: []string{"w1"}})
	// Each part has a file and a store of its own, and harms no host that a later one uses.
	part := func(name string, workers []string, body func(*scenario)) {
		t.Run(name, func(t *testing.T) {
			file := *booted.file
			s := &scenario{T: t, lab: booted.lab, file: &file, env: []string{"CKE_STATE_DIR=" + booted.lab.Path("state-"+workers[len(workers)-1])}}
			s.setNodes([]string{"cp1"}, workers)
			body(s)
		})
	}
	part("twenty hosts behind a bastion", booted.hosts()[1:], twentyBehindABastion)
	part("fish and start-up files that print", []string{"w1", "w2"}, talkativeShells)
	part("SHA-2 signatures and one type of host key", []string{"w3"}, modernRSAOnly)
	part("a passphrase and no agent", []string{"w4", "w5"}, passphraseWithoutAgent)
	part("names that differ in case", []string{"w6"}, namesAlike)
	part("silence", []string{"w7", "w8", "w9", "w10"}, silentConnections)
}

func twentyBehindABastion(s *scenario) {
	s.configureSSHD("s1", "MaxStartups 2")
	for _, host := range s.hosts() {
		s.on(host, `nft 'add table inet site; add chain inet site in { type filter hook input priority 0; }; add rule inet site in ip saddr 172.30.1.1 drop'`)
		defer s.on(host, "nft delete table inet site")
	}
	s.file.SSH.Bastion = slipway.Bastion{Host: s.address("s1"), User: lab.User}
	s.figure("preflight of 20 hosts", func() { s.wantText(s.run("ckecli", "preflight", s.save()), "Checked 20 hosts: 0 errors") })

	// The key that w12 shows is a trusted one, but not for w12.
	known := s.run("cat", s.lab.Path(lab.KnownHostsFile))
	keyOf := func(host string) string {
		return strings.Fields(s.on(host, "cat /etc/ssh/ssh_host_ed25519_key.pub"))[1]
	}
	s.trustOnly(strings.Replace(known, keyOf("w12"), keyOf("w13"), 1) + "\nanother ssh-ed25519 " + keyOf("w12"))
	s.wantUnusable(map[string]string{"w12": "the host key has changed"})
}

func talkativeShells(s *scenario) {
	s.on("w1", `usermod -s /usr/bin/fish ops; echo 'echo Welcome; printf unfinished; touch ~/greeted' > /etc/fish/conf.d/talk.fish`)
	s.on("w2", `echo 'echo Welcome; echo Beware >&2; printf unfinished; touch ~/greeted' > ~ops/.bashrc`)
	for _, host := range []string{"w1", "w2"} {
		s.on(host, "rm -rf /opt/slipway") // So that the agent is sent through this shell too.
	}
	s.wantUnusable(nil)
	for _, host := range []string{"w1", "w2"} {
		s.on(host, "ls ~ops/greeted /opt/slipway/agent/*")
	}
}

func modernRSAOnly(s *scenario) {
	key := s.authorize("rsa", "", "w3")
	s.node("w3").SSH.KeyFile = key
	s.on("w3", "for type in rsa ecdsa; do ssh-keygen -q -N '' -t $type -f /etc/ssh/ssh_host_${type}_key; done")
	s.configureSSHD("w3", `HostKey /etc/ssh/ssh_host_rsa_key
		HostKey /etc/ssh/ssh_host_ecdsa_key
		HostKeyAlgorithms ssh-ed25519,ecdsa-sha2-nistp256,rsa-sha2-256,rsa-sha2-512
		PubkeyAcceptedAlgorithms rsa-sha2-256,rsa-sha2-512`)
	for _, kind := range []string{"rsa", "ecdsa", "ed25519"} {
		path := s.trustOnly(s.address("w3") + " " + s.on("w3", "cat /etc/ssh/ssh_host_"+kind+"_key.pub"))
		s.wantUnusable(nil)
		s.run("ssh-keygen", "-H", "-f", path)
		s.wantText(s.run("cat", path), "|1|")
		s.wantUnusable(nil)
	}
	// A host that is not listed would pass too, so show that a hashed entry is read.
	s.run("ssh-keygen", "-H", "-f", s.trustOnly(s.address("w3")+" "+s.run("cat", key+".pub")))
	s.wantUnusable(map[string]string{"w3": "the host key has changed"})
}

func passphraseWithoutAgent(s *scenario) {
	const passphrase = "open sesame"
	key := s.authorize("ed25519", passphrase, s.hosts()...)
	for _, host := range s.hosts() {
		s.on(host, `nft 'add table inet tally; add chain inet tally in { type filter hook input priority 0; }; add rule inet tally in tcp dport 22 tcp flags syn counter'`)
	}
	s.file.SSH.KeyFiles = []string{key}
	s.wantText(s.refused("ckecli", "preflight", s.save()), "has a passphrase", "ssh-add "+key)
	s.wantText(s.refused("ckecli", s.applyArgs()...), "has a passphrase", "ssh-add "+key)
	for _, host := range s.hosts() {
		s.wantText(s.on(host, "nft list table inet tally"), "counter packets 0 ")
	}

	// script(1) lends a terminal.
	cmd := s.command("script", "--quiet", "--return", "--command", "ckecli preflight '"+s.save()+"'", "/dev/null")
	keyboard, err := cmd.StdinPipe()
	s.must(err)
	screen := &typist{prompt: "Passphrase for ", answer: passphrase + "\n", keyboard: keyboard}
	cmd.Stdout = screen
	if err := cmd.Run(); err != nil || screen.answered != 1 {
		s.Fatalf("asked %d times, and ended with %v:\n%s", screen.answered, err, screen.shown.String())
	}
	s.wantText(screen.shown.String(), "Checked 3 hosts: 0 errors")
}

// A typist answers a prompt each time that it is shown.
type typist struct {
	prompt, answer string
	keyboard       io.Writer
	shown          strings.Builder
	answered       int
}

func (t *typist) Write(p []byte) (int, error) {
	t.shown.Write(p)
	for ; t.answered < strings.Count(t.shown.String(), t.prompt); t.answered++ {
		if _, err := io.WriteString(t.keyboard, t.answer); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func namesAlike(s *scenario) {
	s.file.Nodes[0].Hostname, s.file.Nodes[1].Hostname = "node1", "Node1"
	s.wantText(s.refused("ckecli", s.applyArgs()...), s.address("cp1"), s.address("w6"), "a name of their own")
	s.wantUntouched("cp1")
	s.wantUntouched("w6")
}

func silentConnections(s *scenario) {
	const vanish = `nft 'add table inet void; add chain inet void out { type filter hook output priority 0; }; add rule inet void out tcp sport 22 drop'`
	// The kernel still takes connections for a stopped sshd.
	s.on("w7", "kill -STOP $(systemctl show -P MainPID ssh)")
	s.on("w8", "cat > ~ops/.bashrc <<EOF\nsudo "+vanish+"\nEOF")
	// The launch command runs head to receive the agent.
	s.on("w9", "rm -rf /opt/slipway; cat > /usr/local/bin/head <<EOF\n#!/bin/sh\n"+vanish+"\nEOF\nchmod +x /usr/local/bin/head")
	s.on("w10", "echo 'sleep 600' > ~ops/.bashrc")
	s.figure("preflight with silent hosts", func() {
		s.wantUnusable(map[string]string{
			"w7": "the SSH login timed out", "w8": "was silent for", "w9": "was silent for", "w10": "a command did not start",
		})
	})
}

func (s *scenario) configureSSHD(host, settings string) {
	s.Helper()
	s.on(host, "cat > /etc/ssh/sshd_config.d/00-test.conf <<EOF\n"+settings+"\nEOF\nsystemctl reset-failed ssh; systemctl restart ssh")
}

// authorize makes a key that the hosts take, and returns its file.
func (s *scenario) authorize(kind, passphrase string, hosts ...string) string {
	path := filepath.Join(s.TempDir(), kind)
	s.run("ssh-keygen", "-q", "-N", passphrase, "-t", kind, "-f", path)
	for _, host := range hosts {
		s.on(host, "echo '"+s.run("cat", path+".pub")+"' >> ~ops/.ssh/authorized_keys")
	}
	return path
}

// trustOnly replaces the file's known_hosts, and returns the new path.
func (s *scenario) trustOnly(knownHosts string) string {
	path := filepath.Join(s.TempDir(), "known_hosts")
	s.must(os.WriteFile(path, fmt.Appendln(nil, knownHosts), 0o600))
	s.file.SSH.KnownHostsFiles = []string{path}
	return path
}

// wantUnusable fails unless preflight's errors are that it cannot use these hosts, for these reasons, and it has checked the others.
func (s *scenario) wantUnusable(reasons map[string]string) {
	s.Helper()
	text, err := s.command("ckecli", "preflight", s.save(), "-o", "json").Output()
	var result struct {
		Hosts, Errors int
		Findings      []preflight.Finding
	}
	if json.Unmarshal(text, &result) != nil || result.Hosts != len(s.file.Nodes) || result.Errors != len(reasons) || (err == nil) != (len(reasons) == 0) {
		s.Fatalf("preflight should find %q, but ended with %v:\n%s", reasons, err, text)
	}
	for host, reason := range reasons {
		if !slices.ContainsFunc(result.Findings, func(f preflight.Finding) bool {
			return f.Node == host && f.Check == preflight.CheckAccess && strings.Contains(f.Problem, reason)
		}) {
			s.Errorf("%s should fail with %q:\n%s", host, reason, text)
		}
	}
}
