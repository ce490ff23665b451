//go:build mtest

package mtest

import (
	"crypto/ed25519"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// TestBastion builds a cluster on hardened hosts, which the controller can reach only through the SSH port of another.
func TestBastion(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 1, Spare: 1})
	dir := t.TempDir()
	file := func(name string) string { return filepath.Join(dir, name) }
	read := func(name string) string {
		text, err := os.ReadFile(file(name))
		s.must(err)
		return string(text)
	}

	// cp1 takes only an RSA key with SHA-2 signatures. w1 takes only a certificate, on another port.
	for _, key := range [][2]string{{"rsa", "rsa"}, {"authority", "ed25519"}, {"certified", "ed25519"}} {
		s.run("ssh-keygen", "-q", "-N", "", "-t", key[1], "-f", file(key[0]))
	}
	s.run("ssh-keygen", "-q", "-s", file("authority"), "-I", "test", "-n", lab.User, file("certified.pub"))
	s.on("cp1", "echo '"+read("rsa.pub")+"' > /etc/ssh/keys; chmod 644 /etc/ssh/keys")
	s.on("w1", "echo '"+read("authority.pub")+"' > /etc/ssh/authority")
	s.configureSSHD("cp1", "DisableForwarding yes\nAuthorizedKeysFile /etc/ssh/keys .ssh/authorized_keys\nPubkeyAcceptedAlgorithms rsa-sha2-256,rsa-sha2-512")
	s.configureSSHD("w1", "DisableForwarding yes\nPort 2222\nAuthorizedKeysFile none\nTrustedUserCAKeys /etc/ssh/authority")
	s.configureSSHD("s1", "MaxStartups 2")
	const firewall = `nft -f - <<EOF
table inet site {
	chain input {
		type filter hook input priority -10
		ip saddr 172.30.1.1 %s drop
	}
}
EOF`
	s.on("s1", fmt.Sprintf(firewall, "tcp dport != 22"))
	for _, host := range []string{"cp1", "w1"} {
		s.on(host, fmt.Sprintf(firewall, "meta l4proto tcp"))
		s.on(host, `echo 'Defaults umask=0077' > /etc/sudoers.d/umask
			echo 'echo Welcome; printf unfinished; umask 077' > ~ops/.bashrc; usermod -s /bin/bash ops
			mount --rbind /usr /usr; mount -o remount,bind,ro /usr; test ! -w /usr/bin`)
	}

	s.must(os.WriteFile(file("known_hosts"), nil, 0o600))
	s.must(os.WriteFile(file("config"), fmt.Appendf(nil,
		"Host gate\n HostName %s\n IdentityFile %s\nHost worker\n HostName %s\n IdentityFile %s\nHost *\n User %s\n ProxyJump gate\n",
		s.address("s1"), s.lab.Path(lab.KeyFile), s.address("w1"), file("certified"), lab.User), 0o600))
	s.file.SSH = slipway.SSH{ConfigFiles: []string{file("config")}, KnownHostsFiles: []string{file("known_hosts")}}
	s.node("cp1").SSH = slipway.NodeSSH{KeyFile: file("rsa")}
	s.node("w1").SSH, s.node("w1").User = slipway.NodeSSH{Host: "worker", Port: 2222}, ""

	// These mistakes are independent, and leave the hosts as they were.
	mistake := func(name, host, harm, mend string, parts ...string) {
		t.Run(name, func(t *testing.T) {
			s := &scenario{T: t, lab: s.lab, file: s.file}
			s.on(host, harm)
			defer s.on(host, mend)
			s.wantText(s.refused("ckecli", s.applyArgs()...), parts...)
		})
	}
	const unrestrict = "rm /etc/sudoers.d/zz"
	mistake("sudo wants a password", "cp1", "echo 'ops ALL=(ALL) PASSWD: ALL' > /etc/sudoers.d/zz", unrestrict, "wants a password", "ops ALL=(ALL) NOPASSWD: ALL")
	mistake("sudo wants a terminal", "cp1", "echo 'Defaults requiretty' > /etc/sudoers.d/zz", unrestrict, "wants a terminal", "Defaults:ops !requiretty")

	mistake("the bastion forwards nothing", "s1", `sed -i 's/^ssh-/no-port-forwarding &/' ~ops/.ssh/authorized_keys`,
		`sed -i 's/^no-port-forwarding //' ~ops/.ssh/authorized_keys`, "bastion "+s.address("s1"), "does not forward")

	s.step("build by ProxyJump", func(s *scenario) {
		s.figure("apply", func() { s.apply() })
		s.wantText(s.run("ckecli", "host-key", "list"), "(bastion)", s.address("s1"), "pinned")
		s.wantText(s.run("ckecli", "host-key", "accept", "w1")+s.run("ckecli", "ssh", "w1", "hostname"), "w1")
		s.wantText(s.run("ckecli", "ssh", "cp1", "hostname"), "cp1")
		s.wantText(s.run("ckecli", "logs", "w1", "kubelet"), "kubelet[")
	})

	// From here on, the bastion's key is the last of many in an ssh-agent.
	s.env = append(s.env, "SSH_AUTH_SOCK="+s.crowdedAgent(file("agent")))
	s.step("a removed node is wiped, by the bastion of the file", func(s *scenario) {
		s.file.SSH.Bastion = slipway.Bastion{Host: s.address("s1"), User: lab.User}
		s.file.SSH.KeyFiles = []string{file("rsa")}
		s.must(os.WriteFile(file("config"), fmt.Appendf(nil,
			"Host worker\n HostName %s\n User %s\n IdentityFile %s\n", s.address("w1"), lab.User, file("certified")), 0o600))
		s.file.Nodes = s.file.Nodes[:1]
		s.apply("--yes", "--force")
		s.wantUntouched("w1")
	})

	s.step("ssh-key, scp and reset", func(s *scenario) {
		s.configureSSHD("cp1", "DisableForwarding yes\nAuthorizedKeysFile /etc/ssh/keys .ssh/authorized_keys")
		s.run("ckecli", "ssh-key", "--regenerate", "--yes")
		s.on("cp1", "rm ~ops/.bashrc") // scp cannot bear start-up files that print.
		s.run("ckecli", "scp", "cp1:/etc/hostname", file("hostname"))
		s.wantText(read("hostname"), "cp1")
		s.run("ckecli", "reset", "--yes")
		s.wantUntouched("cp1")
	})
}

// crowdedAgent serves an ssh-agent that holds the lab's key after more others than sshd allows tries.
func (s *scenario) crowdedAgent(socket string) string {
	ring := agent.NewKeyring()
	for range 11 {
		_, key, err := ed25519.GenerateKey(nil)
		s.must(err)
		s.must(ring.Add(agent.AddedKey{PrivateKey: key}))
	}
	text, err := os.ReadFile(s.lab.Path(lab.KeyFile))
	s.must(err)
	key, err := ssh.ParseRawPrivateKey(text)
	s.must(err)
	s.must(ring.Add(agent.AddedKey{PrivateKey: key}))
	listener, err := net.Listen("unix", socket)
	s.must(err)
	s.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_ = agent.ServeAgent(ring, conn)
				_ = conn.Close()
			}()
		}
	}()
	return socket
}
