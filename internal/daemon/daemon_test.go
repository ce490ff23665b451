package daemon

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/internal/version"
)

// keyless is a cluster whose node is never dialled, since the login key does not exist.
func keyless(t *testing.T) *slipway.Cluster {
	return &slipway.Cluster{
		Name: "demo", ServiceSubnet: "10.96.0.0/16", Nodes: []slipway.Node{{Address: "127.0.0.11", User: "ops", ControlPlane: true}},
		SSH:     slipway.SSH{ConfigFiles: []string{os.DevNull}, KeyFiles: []string{filepath.Join(t.TempDir(), "absent")}},
		Options: slipway.Options{Etcd: slipway.EtcdParams{VolumeName: slipway.DefaultEtcdVolumeName}},
	}
}

func TestIdlesUntilAClusterIsStored(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	d := site.start(t).awaitReady().awaitLeading()
	d.awaitLog("no cluster is stored")
	s := site.open(t)
	if _, err := s.ServerStatus(t.Context()); !errors.Is(err, store.ErrNotFound) || d.hasMetric("cke_operation_phase") {
		t.Errorf("an idle daemon has a phase (%v)", err)
	}

	_, _, err := s.PutCluster(t.Context(), keyless(t), store.PutOptions{})
	testkit.Must(t, err)
	d.awaitLog("msg=done operation=pki-create")
	testkit.Eventually(t, "the phase", func() bool { return d.hasMetric(`cke_operation_phase{phase="etcd-boot-aborted"} 1`) })

	d.signal(syscall.SIGINT)
	d.expectExit(0, "stopped by a signal")
	if strings.Contains(d.log(), "level=ERROR") {
		t.Error("a clean run logged an error")
	}
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	d := newSite(t, "").start(t).awaitReady()
	const notFound = `\{"error":"requested resource is not found","request_id":"[0-9a-f-]+","status":404\}\n`
	for _, c := range []struct {
		method, path string
		status       int
		body         string
	}{
		{"GET", "/version", 200, regexp.QuoteMeta(`{"version":"`+version.Version+`"}`) + `\n`},
		{"GET", "/health", 200, `\{"health":"healthy"\}\n`},
		{"GET", "/", 404, notFound},
		{"POST", "/version", 404, notFound},
		{"HEAD", "/health", 404, ""},
	} {
		status, header, body := d.request(c.method, c.path)
		if status != c.status || header.Get("Content-Type") != "application/json" || !regexp.MustCompile(`^`+c.body+`$`).MatchString(body) {
			t.Errorf("%s %s gave %d, %v and %q", c.method, c.path, status, header, body)
		}
	}
	for _, metric := range []string{"cke_leader ", "go_goroutines ", "process_open_fds "} {
		if !d.hasMetric(metric) {
			t.Errorf("there is no metric %s", metric)
		}
	}
}

func TestHandsOver(t *testing.T) {
	t.Parallel()
	handOver := func(t *testing.T, first, second site, signal syscall.Signal, code int) {
		leader := first.start(t).awaitReady().awaitLeading()
		standby := second.start(t).awaitReady()
		standby.awaitLog("waiting for the leadership")
		if status, _, _ := standby.request(http.MethodGet, "/health"); status != http.StatusOK || !standby.hasMetric("cke_leader 0") {
			t.Fatalf("the second daemon is no healthy standby: /health gave %d", status)
		}
		leader.signal(signal)
		leader.expectExit(code, "")
		standby.awaitLeading()

		_, _, err := second.open(t).PutCluster(t.Context(), keyless(t), store.PutOptions{})
		testkit.Must(t, err)
		standby.awaitLog("msg=done operation=pki-create")
	}
	t.Run("embedded", func(t *testing.T) {
		s := newSite(t, "")
		handOver(t, s, s, syscall.SIGTERM, 0)
	})
	t.Run("embedded, killed", func(t *testing.T) {
		s := newSite(t, "")
		handOver(t, s, s, syscall.SIGKILL, -1)
	})
	t.Run("external", func(t *testing.T) {
		_, settings := startEtcd(t)
		settings += "key-file: " + filepath.Join(t.TempDir(), "cke.key")
		handOver(t, newSite(t, settings), newSite(t, settings), syscall.SIGTERM, 0)
	})
}

func TestStandbyStopsCleanly(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	leader := site.start(t).awaitReady().awaitLeading()
	standby := site.start(t).awaitReady()
	standby.awaitLog("waiting for the leadership")
	standby.signal(syscall.SIGTERM)
	standby.expectExit(0, "stopped by a signal")
	if !leader.hasMetric("cke_leader 1") {
		t.Error("the leader no longer leads")
	}
}

func TestExitsWhenDeposed(t *testing.T) {
	t.Parallel()
	etcd, settings := startEtcd(t)
	d := newSite(t, settings).start(t).awaitReady().awaitLeading()
	_, err := etcd.Server.DeleteRange(t.Context(), &etcdserverpb.DeleteRangeRequest{Key: []byte("/cke/leader/"), RangeEnd: []byte("/cke/leader0")})
	testkit.Must(t, err)
	d.expectExit(1, "no longer the leader")
}

func TestRefusesToRunWithoutTheKey(t *testing.T) {
	t.Parallel()
	_, settings := startEtcd(t)
	newSite(t, settings).start(t).awaitReady()
	other := newSite(t, settings)
	keyFile := filepath.Join(other.stateDir, "cke.key")
	other.start(t).expectExit(1, "or from a backup, to "+keyFile)
	if _, err := os.Stat(keyFile); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("it made another key (%v)", err)
	}
}

func TestRefusesBadSettings(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	taken := site.start(t).awaitReady().address()
	for flag, words := range map[string]string{
		"--interval=0s":                    "--interval must be positive",
		"--session-ttl=10ms":               "--session-ttl must be at least 1s",
		"--max-concurrent-updates=0":       "--max-concurrent-updates must be at least 1",
		"--pprof=:6060":                    "--pprof must be a loopback address",
		"--stuck-after=0s":                 "--stuck-after must be positive",
		"--loglevel=loud":                  "use critical, error",
		"--config=" + site.config + ".not": "config.yml.not: no such file",
		"--http=" + taken:                  "choose another address with --http",
	} {
		site.start(t, flag).expectExit(1, words)
	}
}

func TestReopensItsLog(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "log")
	d := newSite(t, "").start(t, "--logfile", path, "--logformat", "json").awaitReady()
	testkit.Must(t, os.Rename(path, path+".1"))
	d.signal(syscall.SIGUSR1)
	testkit.Eventually(t, "a new log", func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
	d.signal(syscall.SIGTERM)
	d.expectExit(0, "")
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	if !strings.Contains(string(text), `"message":"stopped by a signal"`) || d.log() != "" {
		t.Errorf("the new log holds %q", text)
	}
}
