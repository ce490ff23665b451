package restore

import (
	"crypto/ed25519"
	"testing"

	"time"

	"k8s.io/client-go/util/cert"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestCheckVersions(t *testing.T) {
	for _, c := range []struct {
		kubernetes, etcd string
		warns, refuses   bool
	}{
		{"", "", false, false},
		{"1.36.9", "3.6", false, false},
		{"1.35.4", "3.5", false, false},
		{"1.34.3", "3.6", true, false},
		{"1.37.0", "3.6", false, true},
		{"", "3.7", false, true},
	} {
		warning, err := CheckVersions(release.Versions{Kubernetes: "1.36.3", Etcd: "3.6.17"}, c.kubernetes, c.etcd)
		if (warning != "") != c.warns || (err != nil) != c.refuses {
			t.Errorf("%+v: %q, %v", c, warning, err)
		}
	}
}

func TestRevisionsRiseUnderAClockThatWentBack(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	first := NextRevision(now, 12345)
	if second := NextRevision(now.Add(-time.Hour), first); first < 1e15 || second < first+1e9 {
		t.Errorf("got %d, then %d", first, second)
	}
}

func TestDroppedSigners(t *testing.T) {
	newKey := func() ed25519.PrivateKey {
		_, key, err := ed25519.GenerateKey(nil)
		testkit.Must(t, err)
		return key
	}
	certify := func(key ed25519.PrivateKey) string {
		signed, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "tokens"}, key)
		testkit.Must(t, err)
		encoded, err := cert.EncodeCertificates(signed)
		testkit.Must(t, err)
		return string(encoded)
	}
	key := newKey()
	old, fresh := certify(key), certify(newKey())
	for name, c := range map[string]struct{ then, now, want string }{
		"rotated since":          {old, fresh, old},
		"taken in a rotation":    {old + fresh, fresh, old},
		"still trusted":          {old, old + fresh, ""},
		"the same key once more": {old, certify(key), ""},
	} {
		if got, err := DroppedSigners(c.then, c.now); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
