package serving

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

const (
	// shown begins all that the stand-in for the dashboard says.
	shown = "dashboard:"
	// nodeAddress is in the error of a cluster that is down.
	nodeAddress = "192.0.2.7"
)

// fakeCluster knows the token "NAME-token" of each user, and lets those in whose name or group is a viewer.
type fakeCluster struct {
	ca *authority

	mu                          sync.Mutex
	users, viewers              []string
	down                        bool
	tokenReviews, accessReviews int
	lastQuestion                authorizationv1.SubjectAccessReviewSpec
}

func (c *fakeCluster) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
}

func (c *fakeCluster) outage() error {
	if c.down {
		return errors.New("no answer from " + nodeAddress)
	}
	return nil
}

func (c *fakeCluster) ClientCAs(context.Context) ([]byte, error) { return c.ca.pem, nil }

func (c *fakeCluster) ReviewToken(_ context.Context, token string) (authenticationv1.TokenReviewStatus, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tokenReviews++
	name, ok := strings.CutSuffix(token, "-token")
	u := user{Username: name, UID: "uid", Groups: []string{"staff"}, Extra: map[string]authenticationv1.ExtraValue{"scope": {"read"}}}
	return authenticationv1.TokenReviewStatus{Authenticated: ok && slices.Contains(c.users, name), User: u}, c.outage()
}

func (c *fakeCluster) ReviewAccess(_ context.Context, q authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.accessReviews++
	c.lastQuestion = q
	return slices.ContainsFunc(c.viewers, func(v string) bool { return v == q.User || slices.Contains(q.Groups, v) }), c.outage()
}

// site is a running Server. Its dashboard's /stream and /silent last until they are ended.
type site struct {
	*testing.T
	*Server
	cluster *fakeCluster
	stop    func()
	ahead   atomic.Int64

	mu     sync.Mutex
	logged bytes.Buffer
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logged.Write(line)
}

func (s *site) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logged.String()
}

func (s *site) now() time.Time       { return time.Now().Add(time.Duration(s.ahead.Load())) }
func (s *site) pass(d time.Duration) { s.ahead.Add(int64(d)) }

func start(t *testing.T, settings config.Serving) *site { return startIn(t, t.TempDir(), settings) }

func startIn(t *testing.T, stateDir string, settings config.Serving) *site {
	t.Helper()
	s, err := tryStart(t, stateDir, settings)
	testkit.Must(t, err)
	return s
}

func tryStart(t *testing.T, stateDir string, settings config.Serving, edits ...func(*Options)) (s *site, err error) {
	s = &site{T: t, cluster: &fakeCluster{ca: newAuthority(t), users: []string{"ann", "bob"}, viewers: []string{"ann"}}}
	options := Options{
		Serving: settings, Address: "127.0.0.1:0", StateDir: stateDir, Cluster: s.cluster, now: s.now,
		NameRequest: func(*http.Request) string { return "id" },
		Log:         slog.New(slog.NewTextHandler(s, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Open:        http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, "open:"+r.URL.Path) }),
		Dashboard: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/silent" {
				_, _ = io.WriteString(w, shown+r.URL.Path)
				_ = http.NewResponseController(w).Flush()
			}
			if r.URL.Path == "/stream" || r.URL.Path == "/silent" {
				<-r.Context().Done()
			}
		}),
	}
	for _, edit := range edits {
		edit(&options)
	}
	if s.Server, err = Listen(options); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { s.Serve(ctx) })
	s.stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(s.stop)
	return s, nil
}

func (s *site) link(life time.Duration) string {
	d, err := Find(s.options.StateDir)
	testkit.Must(s, err)
	return d.LoginURL(s.now().Add(life))
}

// visitor keeps cookies, and sends its header with each request.
type visitor struct {
	*testing.T
	client *http.Client
	base   string
	header http.Header
}

func (s *site) visitor(scheme string, certificates ...tls.Certificate) *visitor {
	jar, err := cookiejar.New(nil)
	testkit.Must(s, err)
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}}
	s.Cleanup(transport.CloseIdleConnections)
	return &visitor{s.T, &http.Client{Jar: jar, Transport: transport, Timeout: time.Minute}, scheme + "://" + s.DashboardAddress().String(), http.Header{}}
}

func (s *site) bearer(token string) *visitor {
	return s.visitor("https").with("Authorization", "Bearer "+token)
}

func (v *visitor) with(name, value string) *visitor {
	v.header.Set(name, value)
	return v
}

// begin returns once the reply's header has come. With a form, it posts.
func (v *visitor) begin(target string, form url.Values) (status int, header http.Header, rest func() string) {
	v.Helper()
	if strings.HasPrefix(target, "/") {
		target = v.base + target
	}
	request, err := http.NewRequestWithContext(v.Context(), http.MethodGet, target, strings.NewReader(form.Encode()))
	testkit.Must(v, err)
	request.Header, request.Host = v.header.Clone(), v.header.Get("Host")
	if form != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	reply, err := v.client.Do(request) //nolint:bodyclose // rest closes it, or the end of the test.
	testkit.Must(v, err)
	return reply.StatusCode, reply.Header, func() string {
		v.Helper()
		body, err := io.ReadAll(reply.Body)
		testkit.Must(v, errors.Join(err, reply.Body.Close()))
		return string(body)
	}
}

func (v *visitor) post(target string, form url.Values, status int, words string) (http.Header, string) {
	v.Helper()
	got, header, rest := v.begin(target, form)
	body := rest()
	if got != status || !strings.Contains(body, words) || status != http.StatusOK && strings.Contains(body, shown+"/") || strings.Contains(body, nodeAddress) {
		v.Fatalf("%s gave %d and %q; want %d and %q", target, got, body, status, words)
	}
	return header, body
}

func (v *visitor) get(target string, status int, words string) (http.Header, string) {
	v.Helper()
	return v.post(target, nil, status, words)
}

type authority struct {
	t    *testing.T
	pair tls.Certificate
	pem  []byte
}

func newAuthority(t *testing.T) *authority { return (&authority{t: t}).intermediate("root") }

func (a *authority) intermediate(name string) *authority {
	pair := a.sign(x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	return &authority{a.t, pair, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Leaf.Raw})}
}

// sign makes a certificate for a day.
func (a *authority) sign(template x509.Certificate) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(a.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent := a.pair
	if parent.Leaf == nil {
		parent = tls.Certificate{Leaf: &template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, parent.Leaf, key.Public(), parent.PrivateKey)
	testkit.Must(a.t, err)
	leaf, err := x509.ParseCertificate(der)
	testkit.Must(a.t, err)
	return tls.Certificate{Certificate: append([][]byte{der}, parent.Certificate...), PrivateKey: key, Leaf: leaf}
}

func (a *authority) client(name string, groups ...string) tls.Certificate {
	return a.sign(x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: groups}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
}

// serverFiles writes a server's pair, as an editor on Windows would.
func (a *authority) serverFiles(label string, names ...string) config.KeyPair {
	pair := a.sign(x509.Certificate{Subject: pkix.Name{CommonName: label}, DNSNames: names})
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	testkit.Must(a.t, err)
	save := func(kind string, der []byte) string {
		return writeFile(a.t, "\ufeff"+strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n"))
	}
	return config.KeyPair{CertFile: save("CERTIFICATE", pair.Leaf.Raw), KeyFile: save("PRIVATE KEY", key)}
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.pem")
	testkit.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
