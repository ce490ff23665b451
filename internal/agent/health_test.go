package agent

import (
	"context"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestWatchAndAwaitFollowHealth(t *testing.T) {
	var ready, stall atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/livez":
		case stall.Swap(false):
			<-r.Context().Done()
		case !ready.Load():
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld", http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	n, c, spec := installed(t)
	n.put("/ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	spec.Readiness, spec.Liveness = service.Probe{URL: server.URL + "/readyz", CAFile: "/ca.crt"}, service.Probe{URL: server.URL + "/livez", CAFile: "/ca.crt"}
	testkit.Must(t, c.Ensure(t.Context(), agentapi.Ensure{Spec: spec}))

	testkit.Must(t, c.Await(t.Context(), agentapi.Await{Service: "web", Alive: true, Timeout: time.Minute}))
	testkit.WantError(t, c.Await(t.Context(), agentapi.Await{Service: "web"}), "fails its health check with status 500 (etcd)")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := c.Await(ctx, agentapi.Await{Service: "web", Timeout: time.Hour}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an abandoned Await: %v", err)
	}

	var reports atomic.Int32
	watcher, err := n.open(agentapi.Caller{ClusterID: "ours"}, func() { reports.Add(1) })
	testkit.Must(t, err)
	ready.Store(true)
	testkit.Eventually(t, "the watch reports health", func() bool { return watcher.Report().Services["web"].Healthy && reports.Load() > 0 })
	testkit.Must(t, watcher.Close())
	testkit.Must(t, c.Await(t.Context(), agentapi.Await{Service: "web", Hold: 200 * time.Millisecond, Timeout: time.Minute}))

	stall.Store(true)
	if status := probed(t, c, "web"); !status.Healthy || stall.Load() {
		t.Errorf("after one slow answer: %+v", status)
	}
	server.Close()
	if status := probed(t, c, "web"); status.Healthy || status.Sick || status.Message != "is not listening" {
		t.Errorf("after the server closed: %+v", status)
	}
}

func TestSick(t *testing.T) {
	started := time.Now()
	for _, test := range []struct {
		name     string
		passed   bool
		from, to int
		sick     bool
	}{
		{"passed, then a blip", true, 10, 39, false},
		{"passed, then failing", true, 10, 40, true},
		{"starting slowly", false, 0, 119, false},
		{"never came up", false, 0, 120, true},
		{"old, first seen just now", false, 900, 929, false},
		{"old, failing since first seen", false, 900, 930, true},
	} {
		var v verdict
		if test.passed {
			v = v.after("", started)
		}
		v = v.after("fails", started.Add(time.Duration(test.from)*time.Second)).after("fails", started.Add(time.Duration(test.to)*time.Second))
		if v.sick(started, 0) != test.sick || v.sick(started, service.TimeForDatabase(2<<30)) || v.after("", v.at).sick(started, 0) {
			t.Errorf("%s: sick is %t", test.name, v.sick(started, 0))
		}
	}
}

func TestAwaitQuotesWhyAServiceKeepsExiting(t *testing.T) {
	usage := "Usage:\n  etcd [flags]\n\nGeneric flags:\n" + strings.Repeat("      --some-flag   What to do on error\n", 500)
	const systemd = "cke-web.service: Main process exited, code=exited, status=2/INVALIDARGUMENT\nStarted cke-web.service - Slipway web.\n"
	for journal, want := range map[string]string{
		"flag provided but not defined: -x\n" + usage:                             "flag provided but not defined: -x",
		usage + "Error: unknown flag: --x\n":                                      "unknown flag: --x",
		"E1225 07:00:00.000001     12 run.go:72] \"command failed\" err=\"no\"\n": `"command failed" err="no"`,
		"panic: oh\n\ngoroutine 1 [running]:\nmain.main()\n\t/main.go:1\n":        "panic: oh",
		"hello\ngoodbye\n": "goodbye",
		"Error: TOKEN is hush-env, and the file says hush-config\n": "TOKEN is (hidden), and the file says (hidden)",
	} {
		n, c, _ := installed(t)
		n.fake.with(func() { n.fake.crashing, n.fake.journal = true, strings.Repeat(journal+systemd, 3) })
		err := c.Await(t.Context(), agentapi.Await{Service: "web", Hold: time.Hour, Timeout: time.Hour})
		var failure *service.Failure
		if !errors.As(err, &failure) || failure.Reason != "keeps exiting (exit status 2): "+want || len(failure.Log) == 0 || len(failure.Log) > 2 {
			t.Errorf("got %#v, want it to quote %q", err, want)
		}
	}
}

func TestAHiddenWordDoesNotChangeWhichLineIsQuoted(t *testing.T) {
	n, c, spec := installed(t)
	spec.Env = map[string]string{"OTEL_SERVICE_NAME": "containerd"}
	testkit.Must(t, c.Ensure(t.Context(), agentapi.Ensure{Spec: spec, Secrets: testSecrets}))
	n.fake.with(func() { n.fake.crashing, n.fake.journal = true, "containerd: bad TOML\ngoodbye\n" })
	err := c.Await(t.Context(), agentapi.Await{Service: "web", Hold: time.Hour, Timeout: time.Hour})
	failure, ok := errors.AsType[*service.Failure](err)
	if !ok || !strings.HasSuffix(failure.Reason, ": (hidden): bad TOML") || strings.Join(failure.Log, "; ") != "(hidden): bad TOML; goodbye" {
		t.Errorf("got %#v", err)
	}
}

func TestResolvConfSkipsTheStub(t *testing.T) {
	n := newTestNode(t)
	n.put("/etc/resolv.conf", "# nameserver 192.0.2.9\nnameserver 127.0.0.53\n")
	if host := n.host(); host.ResolvConf != "" {
		t.Errorf("with only the stub: %+v", host)
	}
	n.put("/run/systemd/resolve/resolv.conf", "nameserver 192.0.2.1\n")
	if host := n.host(); host.ResolvConf != "/run/systemd/resolve/resolv.conf" || strings.Join(host.Nameservers, " ") != "192.0.2.1" {
		t.Errorf("%+v", host)
	}
}
