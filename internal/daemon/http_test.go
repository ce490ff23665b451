package daemon

import (
	"errors"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/serving"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestTheDashboardNeedsALogin(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	d := site.start(t, "--loglevel=debug").awaitReady()
	send := func(url, name, value string, status int) (cookie string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		testkit.Must(t, err)
		request.Header.Set(name, value)
		reply, err := http.DefaultTransport.RoundTrip(request)
		testkit.Must(t, err)
		testkit.Must(t, reply.Body.Close())
		if reply.StatusCode != status {
			t.Errorf("%s with %s gave %d, not %d", url, name, reply.StatusCode, status)
		}
		cookie, _, _ = strings.Cut(reply.Header.Get("Set-Cookie"), ";")
		return cookie
	}
	page := "http://" + d.address() + "/dashboard/"
	send(page, "X-Cybozu-Request-ID", "the-callers-id", http.StatusUnauthorized)
	d.awaitLog("request_id=the-callers-id")
	send(page, "Authorization", "Bearer no-cluster-knows-this", http.StatusServiceUnavailable)

	found, err := serving.Find(site.stateDir)
	testkit.Must(t, err)
	link := found.LoginURL(time.Now().Add(time.Hour))
	cookie := send(link, "Accept", "text/html", http.StatusSeeOther)
	send(page, "Cookie", cookie, http.StatusOK)

	d.signal(syscall.SIGKILL)
	d.expectExit(-1, "path=/dashboard/login")
	for _, secret := range []string{link, cookie, "=no-cluster-knows-this"} {
		if _, secret, _ = strings.Cut(secret, "="); strings.Contains(d.log(), secret) {
			t.Errorf("%s is in the log", secret)
		}
	}
	if _, err := serving.Find(site.stateDir); !errors.Is(err, serving.ErrNoDaemon) {
		t.Errorf("a daemon that was killed is found (%v)", err)
	}
}

func TestTheLeaderGivesUpAtItsRenewDeadline(t *testing.T) {
	t.Parallel()
	etcd, settings := startEtcd(t)
	site := newSite(t, settings+"leader-election: {lease-duration: 30m, renew-deadline: 3s, retry-period: 100ms}")
	site.start(t, "--session-ttl=2s").expectExit(1, "renew-deadline (3s) must be at most the lease (2s")

	d := site.start(t).awaitReady().awaitLeading()
	leaders, err := etcd.Server.Range(t.Context(), &etcdserverpb.RangeRequest{Key: []byte("/cke/leader/"), RangeEnd: []byte("/cke/leader0")})
	testkit.Must(t, err)
	lease, err := etcd.Server.LeaseTimeToLive(t.Context(), &etcdserverpb.LeaseTimeToLiveRequest{ID: leaders.Kvs[0].Lease})
	testkit.Must(t, err)
	if lease.GrantedTTL != 3600 {
		t.Errorf("the lease is for %d s, not for the hour of --session-ttl", lease.GrantedTTL)
	}
	etcd.Server.HardStop()
	d.expectExit(1, "no longer the leader")
}

func TestTheFileSetsTheLeaseUnlessTheFlagDoes(t *testing.T) {
	for _, c := range []struct {
		given      bool
		file, want time.Duration
	}{{false, 0, time.Minute}, {false, time.Hour, time.Hour}, {true, time.Hour, time.Minute}} {
		f := flags{sessionTTL: time.Minute, sessionTTLGiven: c.given}
		if got, err := f.election(config.Election{LeaseDuration: c.file}); got.LeaseDuration != c.want || err != nil {
			t.Errorf("%+v: got %s, %v", c, got.LeaseDuration, err)
		}
	}
}
