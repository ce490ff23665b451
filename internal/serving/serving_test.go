package serving

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func (s *site) shakeHands(settings *tls.Config) (tls.ConnectionState, error) {
	conn, err := tls.Dial("tcp", s.Address().String(), settings)
	if err != nil {
		return tls.ConnectionState{}, err
	}
	return conn.ConnectionState(), conn.Close()
}

func (s *site) presents(name string) *x509.Certificate {
	s.Helper()
	state, err := s.shakeHands(&tls.Config{ServerName: name, InsecureSkipVerify: true})
	testkit.Must(s, err)
	return state.PeerCertificates[0]
}

func TestNamedCertificates(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	s := start(t, config.Serving{KeyPair: ca.serverFiles("default"), NamedCertificates: []config.NamedCertificate{
		{Names: []string{"*.example.com"}, KeyPair: ca.serverFiles("wildcard", "unlisted.test")},
		{Names: []string{"cke.example.com"}, KeyPair: ca.serverFiles("exact")},
		{KeyPair: ca.serverFiles("own", "own.test", "*.own.test", "cke.example.com")},
	}})
	for name, want := range map[string]string{
		"": "default", "example.com": "default", "a.b.example.com": "default", "unlisted.test": "default",
		"a.example.com": "wildcard", "CKE.example.com": "exact", "own.test": "own", "a.own.test": "own",
	} {
		if got := s.presents(name).Subject.CommonName; got != want {
			t.Errorf("%q gets the certificate %s, not %s", name, got, want)
		}
	}
}

func TestARenewalIsTakenOnceItIsWhole(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	used, renewed := ca.serverFiles("old"), ca.serverFiles("new")
	s := start(t, config.Serving{KeyPair: used})
	for _, step := range []struct{ from, to, want string }{{renewed.CertFile, used.CertFile, "old"}, {renewed.KeyFile, used.KeyFile, "new"}} {
		testkit.Must(t, os.Rename(step.from, step.to))
		for range 2 {
			s.pass(rereadAfter)
			if got := s.presents("").Subject.CommonName; got != step.want {
				t.Errorf("it presents %s, not %s", got, step.want)
			}
		}
	}
	if strings.Count(s.log(), "is unusable") != 1 {
		t.Errorf("the log is:\n%s", s.log())
	}
}

func TestTheSelfSignedCertificateIsKeptAndRenewed(t *testing.T) {
	t.Parallel()
	stateDir := t.TempDir()
	first, second := startIn(t, stateDir, config.Serving{}), startIn(t, stateDir, config.Serving{})
	for range 2 {
		first.presents("")
		text, err := os.ReadFile(selfSignedPath(stateDir))
		testkit.Must(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(text)
		for _, s := range []*site{first, second} {
			for _, name := range []string{"localhost", "127.0.0.1"} {
				_, err := s.shakeHands(&tls.Config{ServerName: name, RootCAs: roots, Time: s.now})
				testkit.Must(t, err)
			}
			s.pass(selfSignedLife + time.Hour)
		}
	}
}

func TestVersionsAndSuites(t *testing.T) {
	t.Parallel()
	const chosen, other = tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
	for name, c := range map[string]struct {
		settings config.Serving
		version  uint16
		suites   []uint16
		works    bool
	}{
		"1.1":           {config.Serving{}, tls.VersionTLS11, nil, false},
		"1.2":           {config.Serving{}, tls.VersionTLS12, nil, true},
		"1.2 below 1.3": {config.Serving{MinTLSVersion: tls.VersionTLS13}, tls.VersionTLS12, nil, false},
		"1.3":           {config.Serving{MinTLSVersion: tls.VersionTLS13}, tls.VersionTLS13, nil, true},
		"a listed one":  {config.Serving{CipherSuites: []uint16{chosen}}, tls.VersionTLS12, []uint16{chosen}, true},
		"another":       {config.Serving{CipherSuites: []uint16{chosen}}, tls.VersionTLS12, []uint16{other}, false},
	} {
		_, err := start(t, c.settings).shakeHands(&tls.Config{InsecureSkipVerify: true, MinVersion: c.version, MaxVersion: c.version, CipherSuites: c.suites})
		if (err == nil) != c.works {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadSettingsStopTheStart(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	a, b := ca.serverFiles("a"), ca.serverFiles("b")
	for want, settings := range map[string]config.Serving{
		"serving.cert-file and key-file in config.yml: open": {KeyPair: config.KeyPair{CertFile: a.CertFile + ".not", KeyFile: a.KeyFile}},
		"private key does not match":                         {KeyPair: config.KeyPair{CertFile: a.CertFile, KeyFile: b.KeyFile}},
		"has no DNS name":                                    {NamedCertificates: []config.NamedCertificate{{KeyPair: a}}},
		"holds no PEM certificate":                           {ClientCAFile: a.KeyFile},
		"larger than 4 MiB":                                  {ClientCAFile: writeFile(t, strings.Repeat("a", maxPEMSize+1))},
		"choose another serving.bind-address":                {BindAddress: start(t, config.Serving{}).Address().String()},
		"no suitable address":                                {BindAddress: "127.0.0.1:0", BindNetwork: "tcp6"},
	} {
		_, err := tryStart(t, t.TempDir(), settings)
		testkit.WantError(t, err, want)
	}
}

func TestABindAddressTakesTheDashboardAway(t *testing.T) {
	t.Parallel()
	s := start(t, config.Serving{BindAddress: "127.0.0.2:0"})
	v := s.visitor("http")
	v.get(s.link(time.Minute), 200, shown)
	v.get("/health", 200, "open:")
	v.get("http://"+s.Address().String()+"/dashboard/", 200, "open:")
}

func TestOverloadSparesTheOpenRoutes(t *testing.T) {
	t.Parallel()
	s := start(t, config.Serving{MaxRequestsInFlight: 2, RequestTimeout: config.NoLimit})
	ann := s.bearer("ann-token")
	gone := s.bearer("ann-token")
	t.Run("while two streams run", func(t *testing.T) {
		gone.T = t // Its requests end with this part.
		for range 2 {
			if status, _, _ := gone.begin("/dashboard/stream", nil); status != 200 {
				t.Fatalf("a stream got %d", status)
			}
		}
		gone.get("/dashboard/", 429, "in flight")
		for _, path := range []string{"/health", "/version", "/metrics"} {
			gone.get(path, 200, "open:")
		}
	})
	testkit.Eventually(t, "a client that has gone frees its place", func() bool {
		status, _, rest := ann.begin("/dashboard/", nil)
		rest()
		return status == 200
	})
}

func TestRequestsRunOutOfTime(t *testing.T) {
	t.Parallel()
	ann := start(t, config.Serving{RequestTimeout: 300 * time.Millisecond, AuthenticationDisabled: true, AuthorizationDisabled: true}).visitor("http")
	ann.get("/dashboard/stream", 200, shown)
	ann.get("/dashboard/silent", 504, "longer than 300ms")
}

func TestSlowAndIdleConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	const short, long = 50 * time.Millisecond, time.Hour
	slow, idle := start(t, config.Serving{HeaderTimeout: short, IdleTimeout: long}), start(t, config.Serving{HeaderTimeout: long, IdleTimeout: short})
	idle.connect("") // It must not keep the next one waiting.
	for sent, s := range map[string]*site{"": slow, "\x16": slow, "GET /health HTTP/1.1\r\n": slow, "GET /health HTTP/1.1\r\nHost: a\r\n\r\n": idle} {
		s.connect(sent).wantClosed("quiet after " + strconv.Quote(sent))
	}
}

func TestFindsOnlyRunningDaemons(t *testing.T) {
	t.Parallel()
	stateDir := t.TempDir()
	want := func(s *site) {
		t.Helper()
		if d, err := Find(stateDir); s == nil && !errors.Is(err, ErrNoDaemon) || s != nil && d.Address.String() != s.Address().String() {
			t.Fatalf("found %s (%v)", d.Address, err)
		}
	}
	want(nil)
	first, second := startIn(t, stateDir, config.Serving{}), startIn(t, stateDir, config.Serving{})
	want(first)
	first.stop()
	want(second)

	paths, err := notices(folder(stateDir))
	testkit.Must(t, err)
	for _, path := range append(paths, folder(stateDir), filepath.Join(folder(stateDir), "self-signed.key")) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others (%v)", path, err)
		}
	}
	text, err := os.ReadFile(paths[0])
	testkit.Must(t, err)
	for content, words := range map[string]string{`{"version":2}`: "format version 2", "{": "damaged"} {
		testkit.Must(t, os.WriteFile(paths[0], []byte(content), 0o600))
		_, err = Find(stateDir)
		testkit.WantError(t, err, words)
	}
	second.stop()
	testkit.Must(t, os.WriteFile(paths[0], text, 0o600)) // As a daemon that was killed leaves it.
	want(nil)
	want(startIn(t, stateDir, config.Serving{}))
	if _, err := os.Stat(paths[0]); err == nil {
		t.Error("the old notice stays")
	}
}

func TestServesWithoutAStateFolder(t *testing.T) {
	t.Parallel()
	s := startIn(t, writeFile(t, "no folder"), config.Serving{})
	s.bearer("ann-token").get("/dashboard/", 200, shown)
	if !strings.Contains(s.log(), "will not find this daemon") {
		t.Errorf("the log is:\n%s", s.log())
	}
}
