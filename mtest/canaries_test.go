//go:build mtest

package mtest

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// A canary is a secret that a scenario looks for.
type canary struct {
	name string
	// forms are the texts that give it away.
	forms []string
	// mayBeIn holds the beginnings of the names of the places that are documented to show it.
	mayBeIn []string
}

// newCanary looks for both ends and the middle of a value, since line breaks may cut two. It knows them in hex and in base64,
// in base64 again as PEM is within JSON, and escaped for a URL.
func newCanary(name string, value []byte, mayBeIn ...string) canary {
	const end = 13
	var forms []string
	for _, part := range [][]byte{value[:end], value[(len(value)-end)/2:][:end], value[len(value)-end:]} {
		forms = append(forms, string(part), hex.EncodeToString(part), url.QueryEscape(string(part)))
		for _, encoded := range inBase64(string(part)) {
			forms = append(append(forms, encoded, url.QueryEscape(encoded)), inBase64(encoded)...)
		}
	}
	slices.Sort(forms)
	return canary{name, slices.Compact(forms), mayBeIn}
}

// inBase64 returns the letters that depend on text alone, for each of the three places at which it may begin.
func inBase64(text string) (forms []string) {
	for skip := range 3 {
		whole := text[skip:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
	}
	return forms
}

// sighting quotes the first place in text that gives the canary away, or is empty.
func (c canary) sighting(text string) string {
	for _, form := range c.forms {
		if at := strings.Index(text, form); at >= 0 {
			return text[max(at-200, 0):min(at+100, len(text))]
		}
	}
	return ""
}

type canaries []canary

// plant makes a secret that no escaping changes.
func (cs *canaries) plant(name string, mayBeIn ...string) string {
	value := rand.Text()
	*cs = append(*cs, newCanary(name, []byte(value), mayBeIn...))
	return value
}

// addKeys takes only the private numbers from PEM, since the rest of a key is also in its certificate.
func (cs *canaries) addKeys(s *scenario, name, text string) {
	before := len(*cs)
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			continue
		}
		key, err := ssh.ParseRawPrivateKey(pem.EncodeToMemory(block))
		s.must(err)
		var private []byte
		switch key := key.(type) {
		case *ecdsa.PrivateKey:
			private, err = key.Bytes()
			s.must(err)
		case *rsa.PrivateKey:
			private = key.D.Bytes()
		case *ed25519.PrivateKey:
			private = key.Seed()
		default:
			s.Fatalf("%s is a %T", name, key)
		}
		*cs = append(*cs, newCanary(name, private))
	}
	if len(*cs) == before {
		s.Fatalf("found no key for %s", name)
	}
}

// addSealedKeys opens an export of the store with the key file, and returns both as their holder can read them.
func (cs *canaries) addSealedKeys(s *scenario, export string) (held string) {
	keyFile := filepath.Join(s.lab.Path(lab.StateDir), "cke.key")
	key, err := pki.ReadCopyKey(keyFile)
	s.must(err)
	*cs, held = append(*cs, newCanary("the key file", key.Secret)), s.run("cat", keyFile)
	block, err := aes.NewCipher(key.Secret)
	s.must(err)
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	s.must(err)
	exported, err := storefile.Read(strings.NewReader(export))
	s.must(err)
	unseal := func(folder, name string) []byte {
		at := slices.IndexFunc(exported.Entries, func(e storefile.Entry) bool { return string(e.Key) == folder+name })
		if at < 0 {
			s.Fatalf("the store has no key %s", folder+name)
		}
		content, err := gcm.Open(nil, nil, exported.Entries[at].Value[1:], []byte(name))
		s.must(err)
		held += string(content)
		return content
	}
	for _, name := range []string{
		"ca/" + string(service.CAServer), "ca/" + string(service.CAEtcdPeer), "ca/" + string(service.CAEtcdClient), "ca/" + string(service.CAKubernetes),
		"ca/" + string(service.CAAggregation), "ca/" + string(service.CAWebhook), "secret/" + string(service.ServiceAccountKey),
	} {
		cs.addKeys(s, name, string(unseal("sealed/", name)))
	}
	encryption := service.EncryptionKeys(string(unseal("sealed/", "secret/"+string(service.EncryptionConfig))))[0]
	raw, err := base64.StdEncoding.DecodeString(strings.Trim(encryption.Secret, `"`))
	s.must(err)
	var login pki.SSHKeys
	s.must(json.Unmarshal(unseal("", "ssh-key"), &login))
	*cs = append(*cs, newCanary("the encryption key", raw), newCanary("the cluster's SSH key", login.Current))
	return held
}

// sampleProcesses reads the command lines on the controller and the hosts, until stop returns them by machine.
func (s *scenario) sampleProcesses(hosts ...string) (stop func() map[string]string) {
	// Other processes of this machine are not the lab's business. The controller has only a network of its own.
	const network = "ns/net"
	machines := map[string]string{s.run("readlink", "/proc/self/"+network): "the controller"}
	for _, host := range hosts {
		machines[s.on(host, "readlink /proc/self/"+network)] = host
	}
	type sample struct{ machine, line string }
	seen, done := map[sample]bool{}, make(chan struct{})
	ctx, cancel := context.WithCancel(s.Context())
	go func() {
		defer close(done)
		for wait.Sleep(ctx, 20*time.Millisecond) == nil {
			// Processes come and go, so an error only means that there is nothing to read.
			entries, _ := os.ReadDir("/proc")
			for _, entry := range entries {
				if in, _ := os.Readlink(filepath.Join("/proc", entry.Name(), network)); machines[in] != "" {
					line, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline"))
					seen[sample{machines[in], strings.ReplaceAll(string(line), "\x00", " ")}] = true
				}
			}
		}
	}()
	return func() map[string]string {
		cancel()
		<-done
		lines := map[string]string{}
		for one := range maps.Keys(seen) {
			lines[one.machine] += one.line + "\n"
		}
		return lines
	}
}
