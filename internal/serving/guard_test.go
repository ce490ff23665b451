package serving

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestStrangersGetOnlyTheOpenRoutes(t *testing.T) {
	t.Parallel()
	s := start(t, config.Serving{})
	for _, scheme := range []string{"http", "https"} {
		v := s.visitor(scheme)
		for _, path := range []string{"/health", "/metrics", "/", "/dashboards", "//dashboard/"} {
			v.get(path, 200, "open:"+path)
		}
		for _, path := range []string{"/dashboard", "/dashboard/", "/dashboard/app.js", "/dashboard/login/../data", "/%64ashboard/data", "/dashboard/logout"} {
			v.get(path, 401, `"request_id":"id","status":401}`)
		}
		header, _ := v.with("Accept", "text/html,*/*").get("/dashboard/", 401, `<input id="token"`)
		if !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'") || header.Get("WWW-Authenticate") == "" {
			t.Errorf("the login page has the header %v", header)
		}
	}
}

func TestTicketsWorkOnceAndNeedNoCluster(t *testing.T) {
	t.Parallel()
	s := start(t, config.Serving{})
	s.cluster.change(func() { s.cluster.down = true })
	link, late, owner := s.link(time.Minute), s.link(time.Minute), s.visitor("http")
	_, ticket, _ := strings.Cut(link, "=")
	s.visitor("http").get("/dashboard/login?ticket="+issueTicket([]byte("another secret"), s.now().Add(time.Hour)), 401, "new one")
	s.visitor("http").get(link[:len(link)-4], 401, "new one")
	owner.get(link, 200, shown+"/")
	owner.get("/dashboard/a/b", 200, shown+"/a/b")
	owner.get(link, 200, shown+"/")
	s.visitor("http").get(link, 401, "has been used")

	s.pass(2 * time.Minute)
	s.visitor("http").get(late, 401, "expired")
	owner.get("/dashboard/", 200, shown)
	s.pass(sessionLife)
	owner.get("/dashboard/", 401, "log in")
	if log := s.log(); strings.Contains(log, ticket) || !strings.Contains(log, "path=/dashboard/login status=303") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestCookies(t *testing.T) {
	t.Parallel()
	first, second := start(t, config.Serving{}), start(t, config.Serving{})
	browser := first.visitor("http")
	browser.get(first.link(time.Minute), 200, shown)
	browser.get("http://"+second.Address().String()+"/dashboard/", 401, "log in")
	browser.get(second.link(time.Minute), 200, shown)
	browser.get("/dashboard/", 200, shown)

	for _, scheme := range []string{"http", "https"} {
		v := first.visitor(scheme)
		v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		header, _ := v.get(scheme+strings.TrimPrefix(first.link(time.Minute), "http"), 303, "")
		c, err := http.ParseSetCookie(header.Get("Set-Cookie"))
		testkit.Must(t, err)
		if !c.HttpOnly || c.SameSite != http.SameSiteLaxMode || c.Path != "/dashboard/" || c.Secure != (scheme == "https") {
			t.Errorf("over %s the cookie is %s", scheme, c)
		}
		copied := first.visitor(scheme).with("Cookie", c.Name+"=stale; "+c.Name+"="+c.Value)
		copied.get("/dashboard/", 200, shown)
		v.post("/dashboard/logout", url.Values{}, 303, "")
		copied.get("/dashboard/", 401, "log in")
	}
}

func TestNoLoginIsTakenInClear(t *testing.T) {
	t.Parallel()
	s := start(t, config.Serving{})
	s.visitor("http").with("Authorization", "Bearer ann-token").with("Host", "control.example:80").get("/dashboard/", 401, "use https://")
	fromAfar := func(target string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
		request.RemoteAddr, request.Header = "192.0.2.1:1234", http.Header{"Authorization": {"Bearer ann-token"}, "Accept": {"text/html"}}
		s.guard.ServeHTTP(reply, request)
		return reply
	}
	link := s.link(time.Minute)
	for _, target := range []string{"http://localhost/dashboard/", link} {
		if reply := fromAfar(target); reply.Code != 401 || strings.Contains(reply.Body.String(), "<form") || !strings.Contains(reply.Body.String(), `href="https://`) {
			t.Errorf("%s gave %d:\n%s", target, reply.Code, reply.Body)
		}
	}
	s.visitor("http").get(link, 401, "has been used")
	if s.cluster.tokenReviews != 0 {
		t.Error("a token that came in clear was reviewed")
	}
	if reply := fromAfar("https://control.example/dashboard/"); reply.Code != 200 {
		t.Errorf("with TLS it gave %d", reply.Code)
	}
	for _, host := range []string{"localhost:9", "[::1]:9", "127.0.0.1"} {
		s.visitor("http").with("Authorization", "bearer  ann-token").with("Host", host).get("/dashboard/", 200, shown)
	}
}

func TestTokensAreReviewedAndRemembered(t *testing.T) {
	t.Parallel()
	s := start(t, config.Serving{})
	c, ann, bob := s.cluster, s.bearer("ann-token"), s.bearer("bob-token")
	for _, path := range []string{"/dashboard/", "/dashboard/data"} {
		s.bearer("eve-token").get(path, 401, "does not accept")
		bob.get(path, 403, "bob may not")
		ann.get(path, 200, shown)
	}
	want := authorizationv1.SubjectAccessReviewSpec{
		User: "ann", UID: "uid", Groups: []string{"staff"}, Extra: map[string]authorizationv1.ExtraValue{"scope": {"read"}},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/dashboard/"},
	}
	c.change(func() {
		if diff := cmp.Diff(want, c.lastQuestion); diff != "" || c.tokenReviews != 3 || c.accessReviews != 2 {
			t.Error(diff, c.tokenReviews, c.accessReviews)
		}
		c.viewers = []string{"staff"}
	})
	s.pass(noLife)
	bob.get("/dashboard/", 200, shown)

	c.change(func() { c.down = true })
	ann.get("/dashboard/", 200, shown)
	s.pass(yesLife)
	ann.get("/dashboard/", 503, "cannot be checked")
	c.change(func() { c.down = false })
	ann.get("/dashboard/", 200, shown)
	if log := s.log(); strings.Contains(log, "-token") || !strings.Contains(log, nodeAddress) {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestTheFormStartsASessionThatEndsWithItsToken(t *testing.T) {
	t.Parallel()
	s := start(t, config.Serving{})
	s.cluster.change(func() { s.cluster.users = append(s.cluster.users, "<b>") })
	form := func(token string) url.Values { return url.Values{"token": {token}} }
	s.visitor("https").with("Sec-Fetch-Site", "same-site").post("/dashboard/login", form("ann-token"), 403, "another site")
	v := s.visitor("https").with("Accept", "text/html")
	v.post("/dashboard/login", form(" "), 400, "enter one token")
	v.post("/dashboard/login", form(strings.Repeat("a", maxFormSize)), 400, "enter one token")
	v.post("/dashboard/login", form("eve-token"), 401, "does not accept")
	v.post("/dashboard/login", form("<b>-token"), 403, "&lt;b&gt; may not")
	v.get("/dashboard/", 401, "<form")
	v.post("/dashboard/login", form("\ufeff Bearer ann-token\r\n"), 200, shown)
	v.get("/dashboard/login", 200, "Log out")

	s.cluster.change(func() { s.cluster.users = nil })
	s.pass(yesLife)
	v.get("/dashboard/", 401, "does not accept")
}

func TestAFloodOfTokensSparesTheClusterAndTheSessions(t *testing.T) {
	t.Parallel()
	s := start(t, config.Serving{})
	ann := s.visitor("https")
	ann.post("/dashboard/login", url.Values{"token": {"ann-token"}}, 200, shown)
	s.pass(yesLife)
	s.guard.access.newTokens.SetLimitAt(s.now(), 0) // A slow machine would refill it as the test goes.
	stranger := s.visitor("http")
	for i := range newTokensBurst {
		stranger.with("Authorization", fmt.Sprint("Bearer ", i)).get("/dashboard/", 401, "does not accept")
	}
	s.bearer("one more").get("/dashboard/", 429, "too many tokens")
	ann.get("/dashboard/", 200, shown)
}

func TestCachesAreBounded(t *testing.T) {
	e := newExpiring[int](time.Now)
	for i := range maxCached + 1 {
		e.put(fmt.Sprint(i), i, time.Hour)
	}
	_, oldest := e.get("0")
	if next, _ := e.get("1"); oldest || next != 1 {
		t.Errorf("the oldest is kept: %t; the next is %d", oldest, next)
	}
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	own, foreign := newAuthority(t), newAuthority(t)
	caFile := writeFile(t, string(own.pem))
	s := start(t, config.Serving{ClientCAFile: caFile})
	ca := s.cluster.ca
	for name, c := range map[string]struct {
		pair   tls.Certificate
		status int
	}{
		"a viewer":              {ca.client("ann"), 200},
		"no role":               {ca.client("bob"), 403},
		"the file's CA":         {own.client("ann"), 200},
		"an intermediate":       {own.intermediate("team").client("ann"), 200},
		"another CA":            {foreign.client("ann", mastersGroup), 401},
		"no name":               {ca.client("", mastersGroup), 401},
		"a server's, not login": {ca.sign(x509.Certificate{Subject: pkix.Name{CommonName: "ann"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}), 401},
	} {
		v := s.visitor("https", c.pair)
		t.Run(name, func(t *testing.T) {
			v.T = t
			v.get("/dashboard/", c.status, "")
			v.get("/health", 200, "open")
		})
	}
	testkit.Must(t, os.WriteFile(caFile, foreign.pem, 0o600))
	s.pass(rereadAfter)
	s.visitor("https", foreign.client("ann")).get("/dashboard/", 200, shown)
	s.visitor("https", own.client("ann")).get("/dashboard/", 401, "trusted CA")

	s.cluster.change(func() { s.cluster.down = true })
	s.pass(yesLife)
	s.visitor("https", ca.client("ann")).get("/dashboard/", 503, "cannot be checked")
	master := s.visitor("https", ca.client("root", mastersGroup))
	master.get("/dashboard/", 200, shown)
	s.pass(25 * time.Hour)
	master.get("/dashboard/", 401, "expired")
}

func TestEachCheckIsDisabledAlone(t *testing.T) {
	t.Parallel()
	s := start(t, config.Serving{AuthorizationDisabled: true})
	s.visitor("https").get("/dashboard/", 401, "log in")
	s.bearer("bob-token").get("/dashboard/", 200, shown)

	s = start(t, config.Serving{AuthenticationDisabled: true})
	s.bearer("ann-token").get("/dashboard/", 403, "system:anonymous may not")
	s.visitor("https").post("/dashboard/login", url.Values{"token": {"ann-token"}}, 400, "disabled")
	s.visitor("http").get(s.link(time.Minute), 200, shown)
	s.cluster.change(func() { s.cluster.viewers = []string{"system:unauthenticated"} })
	s.pass(noLife)
	s.visitor("https").get("/dashboard/", 200, shown)

	s = start(t, config.Serving{AuthenticationDisabled: true, AuthorizationDisabled: true})
	s.visitor("http").get("/dashboard/", 200, shown)
	s.visitor("http").with("Host", "control.example").get("/dashboard/", 401, "use https://")
}
