//go:build mtest

package mtest

import (
	"encoding/base64"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/lab"
)

const registryUser = "robot"

// findByContent prints the mode and path of each file under $0 that matches the pattern on standard input.
// It leaves out the distribution's own files, the kernel's, pods' root file systems, and what is as large as a program.
const findByContent = `pattern=$(cat)
find "$0" \( -path /dev -o -path /proc -o -path /sys -o -path /usr -o -name rootfs \) -prune -o -type f -size -2049k -print0 2>/dev/null |
	xargs -0r timeout 60 grep -lsZE -e "$pattern" | xargs -0r stat -c '%a %n'`

func keysArePrivate(s *scenario) {
	const privateKey, encryptionConfig = "private key", "encryption config"
	state := s.lab.Path(lab.StateDir)
	keyFile, err := os.ReadFile(state + "/cke.key")
	s.must(err)
	sealingKey := slices.MaxFunc(strings.Fields(string(keyFile)), func(a, b string) int { return len(a) - len(b) })
	patterns := map[string]string{
		privateKey:       `-----BEGIN [A-Z ]*PRIVATE KEY-----`,
		encryptionConfig: `kind"?: *"?EncryptionConfiguration`,
		"kubeconfig":     `client-key(-data)?"?:`,
		"login":          passwordMark + "|" + regexp.QuoteMeta(base64.StdEncoding.EncodeToString([]byte(registryUser+":"+oddPassword))),
		"sealing key":    regexp.QuoteMeta(sealingKey),
	}
	find := func(host, kind string) (private, open []string) {
		search := s.lab.Exec(s.Context(), host, "sh", "-c", findByContent, "/")
		if host == "" {
			search = s.command("sh", "-c", findByContent, state)
		}
		search.Stdin = strings.NewReader(patterns[kind])
		text, err := output(search)
		s.must(err)
		for line := range strings.Lines(text) {
			if path, ok := strings.CutPrefix(strings.TrimSpace(line), "600 "); ok {
				private = append(private, path)
			} else {
				open = append(open, strings.TrimSpace(line))
			}
		}
		return private, open
	}
	worker := []string{privateKey, "kubeconfig", "login"}
	for host, holds := range map[string][]string{"cp1": append(worker, encryptionConfig), "w1": worker, "": {"sealing key"}} {
		for kind := range patterns {
			private, open := find(host, kind)
			if len(open) > 0 {
				s.Errorf("%s with another mode on %q: %q", kind, host, open)
			}
			if want := slices.Contains(holds, kind); want != (len(private) > 0) {
				s.Errorf("%s on %q: found %q, and want any: %t", kind, host, private, want)
			}
		}
	}

	s.on("w1", "install -m 640 /etc/kubernetes/pki/kubelet.key /var/tmp/notes.txt")
	if _, open := find("w1", privateKey); !slices.Contains(open, "640 /var/tmp/notes.txt") {
		s.Errorf("the search missed a key that was left open, and found %q", open)
	}
	s.on("w1", "rm /var/tmp/notes.txt")

	// The two databases are too large for the search.
	const modes = `find "$0" -type f -printf '%m\n' | sort -u`
	if got := s.on("cp1", strings.Replace(modes, "$0", "/var/lib/slipway/volumes", 1)); got != "600" {
		s.Errorf("etcd's files have the modes %q", got)
	}
	if got := s.run("sh", "-c", modes, state+"/store"); got != "600" {
		s.Errorf("the store's files have the modes %q", got)
	}
}
