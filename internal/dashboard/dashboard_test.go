package dashboard

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// await bears the moment that the store's mirror takes to follow a write.
func (s *site) await(phrase string) (body string) {
	s.Helper()
	testkit.Eventually(s, phrase, func() bool {
		body = s.get("/api/view").Body.String()
		return strings.Contains(body, phrase)
	})
	return body
}

func TestRoutes(t *testing.T) {
	s := newHealthySite(t, 5)
	for request, want := range map[string]int{
		"GET /": 200, "HEAD /": 200, "GET /main.js": 200, "GET /api/view": 200, "HEAD /api/view": 200, "GET /api/node?address=10.0.0.1": 200,
		"GET /api/node?address=<b>": 404, "GET /api/node": 404, "GET /page/main.js": 404, "GET /../dashboard.go": 404,
		"POST /api/view": 405, "PUT /": 405, "DELETE /api/node?address=10.0.0.1": 405, "OPTIONS /": 405,
	} {
		method, path, _ := strings.Cut(request, " ")
		answer := s.ask(method, path)
		if answer.Code != want || (answer.Body.Len() == 0) != (method == http.MethodHead) {
			t.Errorf("%s gave %d with %d bytes, want %d", request, answer.Code, answer.Body.Len(), want)
		}
		if h := answer.Header(); !strings.HasPrefix(h.Get("Content-Security-Policy"), "default-src 'none';") || h.Get("Cache-Control") != "no-store" {
			t.Errorf("%s has the headers %v", request, h)
		}
	}
}

func TestCompressionIsForThoseWhoAccept(t *testing.T) {
	s := newSite(t)
	plain := s.get("/grid.js").Body.String()
	for offer, want := range map[string]bool{"gzip, br": true, "br, GZIP; q=0.5": true, "gzip;q=0": false, "br": false} {
		answer := s.get("/grid.js", "Accept-Encoding", offer)
		body, packed := io.Reader(answer.Body), answer.Header().Get("Content-Encoding") == "gzip"
		if packed {
			var err error
			body, err = gzip.NewReader(body)
			testkit.Must(t, err)
		}
		if text, err := io.ReadAll(body); err != nil || string(text) != plain || packed != want {
			t.Errorf("%q: packed is %t, with %d of %d bytes: %v", offer, packed, len(text), len(plain), err)
		}
	}
}

func TestTheViewIsBuiltOncePerChange(t *testing.T) {
	s := newHealthySite(t, 5)
	first := s.get("/api/view").Header()
	built := s.source.last.document

	s.ahead.Store(int64(10 * time.Second))
	s.publish(healthy(s.cluster))
	var viewers sync.WaitGroup
	for range 8 {
		viewers.Go(func() {
			answer := s.get("/api/view", "If-None-Match", first.Get("ETag"))
			if answer.Code != http.StatusNotModified || answer.Header().Get(passedHeader) <= first.Get(passedHeader) {
				t.Errorf("a pass that found nothing new gave %d with %v, after %v", answer.Code, answer.Header(), first)
			}
		})
	}
	if viewers.Wait(); s.source.last.document != built {
		t.Error("the view was built again")
	}

	s.publish(healthy(s.cluster).switchOff("w1"))
	if answer := s.get("/api/view", "If-None-Match", first.Get("ETag")); !strings.Contains(answer.Body.String(), "w1 is unreachable") {
		t.Errorf("a change gave %d: %s", answer.Code, answer.Body)
	}
}

func TestTheStoreIsFollowedAgainAfterAnIdleTime(t *testing.T) {
	s := newHealthySite(t, 5)
	s.await("All is well")
	s.source.release()
	s.await("All is well")
	testkit.Must(t, s.store.SetPaused(t.Context(), true))
	s.await("Paused")
}

func TestStaleness(t *testing.T) {
	s := newHealthySite(t, 5)
	for _, tc := range []struct {
		interval, leaderAhead, later time.Duration
		stale                        bool
	}{
		{later: 90 * time.Second}, {later: 3 * time.Minute, stale: true},
		{interval: time.Hour, later: 50 * time.Minute}, {interval: time.Hour, later: 62 * time.Minute, stale: true},
		{leaderAhead: time.Hour, later: 3 * time.Minute, stale: true}, {leaderAhead: -time.Hour, stale: true},
	} {
		s.publishAt(s.source.now().Add(tc.leaderAhead), store.Report{Status: healthy(s.cluster).ClusterStatus, Interval: tc.interval})
		s.get("/api/view")
		s.ahead.Add(int64(tc.later))
		if body := s.get("/api/view").Body.String(); strings.Contains(body, "is stale") != tc.stale || strings.Contains(body, "All is well") == tc.stale {
			t.Errorf("%+v: %.300s", tc, body)
		}
	}
}

func TestAPassFromTheFutureIsOfUnknownAge(t *testing.T) {
	s := newHealthySite(t, 5)
	report := store.Report{Status: healthy(s.cluster).ClusterStatus}
	wantStale := func(when string) {
		t.Helper()
		if answer := s.get("/api/view"); !strings.Contains(answer.Body.String(), "is stale") || answer.Header().Get(passedHeader) != "" {
			t.Errorf("%s: %v, %.300s", when, answer.Header(), answer.Body)
		}
	}
	s.publishAt(s.source.now().Add(time.Hour), report)
	wantStale("at the first look")
	s.publishAt(s.source.now().Add(time.Hour+time.Minute), report)
	s.await("All is well")
	s.ahead.Store(int64(-time.Hour))
	wantStale("after the daemon's clock was set back")
}

func TestAStoreThatFailsGivesNoOldView(t *testing.T) {
	s := newHealthySite(t, 5)
	tag := s.get("/api/view").Header().Get("ETag")
	s.source.patience = 0
	if answer := s.get("/api/view", "If-None-Match", tag); answer.Code != http.StatusServiceUnavailable || !strings.Contains(answer.Body.String(), "did not answer") {
		t.Errorf("a store that is too slow gave %d: %s", answer.Code, answer.Body)
	}
	s.source.patience = time.Hour
	s.await("All is well")
	testkit.Must(t, s.store.Close())
	for _, path := range []string{"/api/view", "/api/node?address=10.0.0.1"} {
		if answer := s.get(path, "If-None-Match", tag); answer.Code != http.StatusServiceUnavailable || !strings.Contains(answer.Body.String(), "cannot read the store") {
			t.Errorf("%s gave %d: %s", path, answer.Code, answer.Body)
		}
	}
}

func TestNoSecretIsServed(t *testing.T) {
	const secret = "hush"
	s, c := newHealthySite(t, 5), sampleCluster(5)
	c.Reboot.RebootCommand, c.Options.Kubelet.ExtraArgs = []string{"ipmitool", "-P", secret}, []string{"-P", secret}
	s.put(c)
	s.enqueue(func(st *state.State) []state.Swap { return st.AddReboots("10.0.0.4") })
	status := healthy(c)
	kubelet := &status.node("w1").Services[0]
	kubelet.BuiltInArgs, kubelet.ExtraArgs, kubelet.Config = []string{secret}, []string{secret}, []byte(`{"a":"`+secret+`"}`)
	kubelet.Healthy, kubelet.Message = false, "get https://me:"+secret+"@mirror/: refused"
	status.add(slipway.Difference{
		Node: "10.0.0.4", State: slipway.DifferenceFailed, Diff: secret, Log: []string{secret},
		WaitsFor: "its health check to pass (it says: a)\n" + secret + ")", Reason: "after its last step the health check still says: " + secret,
		// The cut would fall between the password and its @.
		Error: strings.Repeat("x", longestText-16) + " http://me:" + secret + "and-more@mirror/",
	})
	status.RebootQueue.Entries = []slipway.RebootEntry{{Status: slipway.RebootQueued, QueueProgress: slipway.QueueProgress{Reason: "waits for true (it says: " + secret + ")"}}}
	s.publish(status)
	for _, info := range []string{
		"reboot w1: entry 0\nipmitool printed: " + secret, "note it: boot_check_command printed: " + secret,
		"finish: the health check printed: " + secret, "go on: the health check says: " + secret,
	} {
		s.record(slipway.Record{Info: info})
	}
	served := s.await(`"reason":"waits for true"`) + s.get("/api/node?address=10.0.0.4").Body.String()
	if before, _, found := strings.Cut(served, secret); found {
		t.Errorf("a secret follows %s", before[max(len(before)-100, 0):])
	}
	for _, kept := range []string{"me:(hidden)@mirror", `"its health check to pass"`, "the health check says: (hidden)"} {
		if !strings.Contains(served, kept) {
			t.Errorf("%s is missing", kept)
		}
	}
}
