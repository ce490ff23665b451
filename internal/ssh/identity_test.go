package ssh

import (
	"crypto/rand"
	"os"
	"testing"

	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestPassphraseIsAskedOnce(t *testing.T) {
	s, key := newServer(t), newKey(t)
	s.authorized = signerOf(t, key).PublicKey()
	s.start(t)
	writeKey(t, s.file("id_ed25519"), key, "open sesame")
	asked := 0
	d := s.dialer(Options{Passphrases: &Passphrases{Ask: func(_ string, again bool) ([]byte, error) {
		if asked++; again {
			return []byte("open sesame"), nil
		}
		return []byte("a slip"), nil
	}}})
	d.Unlock(t.Context(), target)
	if asked != 2 || s.logins.Load() != 0 {
		t.Fatalf("asked %d times, with %d logins", asked, s.logins.Load())
	}
	testkit.Must(t, login(t, d))
	testkit.Must(t, login(t, d))
	if asked != 2 {
		t.Error("asked again")
	}
}

func TestIdentitiesOfSSHConfig(t *testing.T) {
	s, key := newServer(t), newKey(t)
	s.authorized = signerOf(t, key).PublicKey()
	d := s.start(t).dialer(Options{})
	serveAgent(t, key)
	write(t, s.file("config"), "IdentitiesOnly yes")
	wantError(t, login(t, d), ErrRefused)
	write(t, s.file("ops.pub"), string(gossh.MarshalAuthorizedKey(s.authorized)))
	write(t, s.file("config"), "IdentitiesOnly yes\nIdentityFile ~/absent\nIdentityFile %d/.ssh/%r.pub")
	testkit.Must(t, login(t, d))
}

func TestUserCertificate(t *testing.T) {
	s := newServer(t)
	cert := &gossh.Certificate{Key: s.authorized, CertType: gossh.UserCert, ValidBefore: gossh.CertTimeInfinity}
	testkit.Must(t, cert.SignCert(rand.Reader, signerOf(t, newKey(t))))
	s.authorized = cert
	d := s.start(t).dialer(Options{})
	wantError(t, login(t, d), ErrRefused)
	write(t, s.file("id_ed25519-cert.pub"), string(gossh.MarshalAuthorizedKey(cert)))
	testkit.Must(t, login(t, d))

	testkit.Must(t, os.Rename(s.file("id_ed25519-cert.pub"), s.file("signed")))
	write(t, s.file("config"), "CertificateFile ~/.ssh/signed")
	testkit.Must(t, login(t, d))

	expired := *cert
	expired.ValidBefore = 1
	write(t, s.file("signed"), string(gossh.MarshalAuthorizedKey(&expired)))
	wantError(t, login(t, d), ErrRefused, "has expired")
}

func TestKeysUnderAnUndecidedMatchArePassedOver(t *testing.T) {
	s, key := newServer(t), newKey(t)
	s.authorized = signerOf(t, key).PublicKey()
	d := s.start(t).dialer(Options{})
	writeKey(t, s.file("work"), key, "")
	write(t, s.file("config"), "Match exec \"test a\"\nIdentityFile ~/.ssh/work\nCertificateFile ~/.ssh/absent")
	wantError(t, login(t, d), ErrRefused, "id_ed25519")

	write(t, s.file("config"), "Match exec \"test a\"\nIdentitiesOnly yes\nIdentityFile ~/.ssh/absent")
	serveAgent(t, key)
	testkit.Must(t, login(t, d))
}

func TestIdentityFileDoesNotHideTheDefaultKeys(t *testing.T) {
	s := newServer(t).start(t)
	writeKey(t, s.file("other"), newKey(t), "")
	write(t, s.file("config"), "Host *\nIdentityFile ~/.ssh/other")
	testkit.Must(t, login(t, s.dialer(Options{})))
	wantError(t, login(t, s.dialer(keyFiles(s.file("other")))), ErrRefused)

	write(t, s.file("config"), "Host *\nIdentityFile ~/.ssh/other\nIdentitiesOnly yes")
	wantError(t, login(t, s.dialer(Options{})), ErrRefused)
}
