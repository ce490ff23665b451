package artifact

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// privateMirror has a CA of its own, and wants the login ops.
func privateMirror(t *testing.T) (url, ca string) {
	files := officialFiles(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ops" || password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, files[r.URL.Path[1:]])
	}))
	t.Cleanup(server.Close)
	return server.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func pullOf(t *testing.T, mirror string, names ...string) (pull agentapi.Pull) {
	var err error
	pull.URL, pull.Folder, err = Locate(mirror, versions.Program(names[0], "amd64"))
	testkit.Must(t, err)
	for _, name := range names {
		pull.Programs = append(pull.Programs, agentapi.Program{Name: name, Size: int64(len(program(name, "amd64")))})
	}
	return pull
}

func pulled(t *testing.T, pull agentapi.Pull, has int64) (map[string]string, error) {
	got := map[string]string{}
	err := Pull(t.Context(), pull, has, func(p agentapi.Program, offset int64, content io.Reader) error {
		text, err := io.ReadAll(content)
		got[p.Name] = strings.Repeat("?", int(offset)) + string(text)
		return err
	})
	return got, err
}

func TestTheControllerUsesTheMirrorsCAAndCredential(t *testing.T) {
	url, ca := privateMirror(t)
	cache := NewCache(t.TempDir(), func(_ context.Context, name service.Secret) ([]byte, error) {
		if name != service.CredentialSecret("mirror") {
			return nil, errors.New("not stored")
		}
		return []byte(`{"username": "ops", "password": "hunter2"}`), nil
	})
	for want, src := range map[string]Source{
		"artifacts.ca":                     {Mirror: url, Credential: "mirror"},
		"401":                              {Mirror: url, CA: ca},
		"the credential other: not stored": {Mirror: url, CA: ca, Credential: "other"},
	} {
		_, err := cache.Fetch(t.Context(), src, kubelet, "")
		testkit.WantError(t, err, want)
	}
	_, err := cache.Fetch(t.Context(), Source{Mirror: url, CA: ca, Credential: "mirror"}, kubelet, sum(program("kubelet", "amd64")))
	testkit.Must(t, err)
}

func TestPullTakesOnlyWhatIsWanted(t *testing.T) {
	url, ca := privateMirror(t)
	try := func(names ...string) (map[string]string, error) {
		pull := pullOf(t, url, names...)
		pull.CA, pull.Login = ca, service.Login{Username: "ops", Password: "hunter2"}
		// This mirror ignores ranges, so every program must come whole.
		return pulled(t, pull, 5)
	}
	for _, names := range [][]string{{"kubelet"}, {"etcd"}, {"ctr", "containerd"}, {"loopback", "bridge"}, {"coredns"}} {
		want := map[string]string{}
		for _, name := range names {
			want[name] = program(name, "amd64")
		}
		if got, err := try(names...); err != nil || !maps.Equal(got, want) {
			t.Errorf("%v: got %q, %v", names, got, err)
		}
	}
	_, err := try("etcd", "ctr")
	testkit.WantError(t, err, "it holds no ctr")
}

func TestPullGoesThroughTheProxy(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "mirror.invalid" || r.Header.Get("Proxy-Authorization") != "Basic b3BzOmh1bnRlcjI=" {
			w.WriteHeader(http.StatusProxyAuthRequired)
		}
		_, _ = io.WriteString(w, "by proxy")
	}))
	defer proxy.Close()
	pull := pullOf(t, "http://mirror.invalid", "kubelet")
	pull.Proxy, pull.ProxyLogin = proxy.URL, service.Login{Username: "ops", Password: "hunter2"}
	if got, err := pulled(t, pull, 0); err != nil || got["kubelet"] != "by proxy" {
		t.Errorf("got %q, %v", got, err)
	}

	pull.ProxyLogin.Password = "hunter3"
	if _, err := pulled(t, pull, 0); err == nil || !strings.Contains(err.Error(), "407") || strings.Contains(err.Error(), "hunter") {
		t.Errorf("a wrong password gave %v", err)
	}

	pull.NoProxy = "localhost,.invalid"
	choose, err := proxyOf(pull)
	testkit.Must(t, err)
	if via, err := choose(httptest.NewRequestWithContext(t.Context(), http.MethodGet, pull.URL, nil)); via != nil || err != nil {
		t.Errorf("no_proxy gave %v, %v", via, err)
	}
}
