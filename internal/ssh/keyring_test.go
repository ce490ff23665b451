package ssh

import (
	"context"
	"crypto/ed25519"
	"os"
	"regexp"
	"testing"

	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// serverOfLastKey takes only the last key of an ssh-agent that holds more than one login may try.
func serverOfLastKey(t *testing.T) *server {
	s := newServer(t)
	var keys []ed25519.PrivateKey
	for range 2 * defaultMaxAuthTries {
		keys = append(keys, newKey(t))
	}
	s.authorized = signerOf(t, keys[len(keys)-1]).PublicKey()
	serveAgent(t, keys...)
	testkit.Must(t, os.Remove(s.file("id_ed25519")))
	return s.start(t)
}

func TestAKeyThatMovesUpBetweenLoginsIsNotSkipped(t *testing.T) {
	s := serverOfLastKey(t)
	var d *Dialer
	logins := 0
	d = s.dialer(Options{Keys: func(context.Context, string) ([]gossh.Signer, error) {
		if logins++; logins == 2 {
			d.accepted.Store(gossh.FingerprintSHA256(s.authorized), true) // As a login at another host would.
		}
		return nil, nil
	}})
	testkit.Must(t, login(t, d))
	if logins != 2 {
		t.Errorf("it took %d logins", logins)
	}
}

func TestOpenSSHIsGivenTheRightAgentKeyFirst(t *testing.T) {
	s := serverOfLastKey(t)
	o, err := s.dialer(Options{Pins: new(pin)}).OpenSSH(t.Context(), target)
	testkit.Must(t, err)
	defer o.Close()
	config, err := os.ReadFile(o.Options[1])
	testkit.Must(t, err)
	first := regexp.MustCompile(`IdentityFile "(.*)"`).FindSubmatch(config)
	if first == nil {
		t.Fatalf("no key is named in:\n%s", config)
	}
	if key := readPublicKey(string(first[1])); key == nil || !sameKey(key, s.authorized) {
		t.Errorf("%s is not the key that the host takes", first[1])
	}
}
