//go:build mtest

package mtest

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway-k8s/slipway/internal/lab"
)

// dashboardVisitor is a browser or a script. It trusts the daemon's self-signed certificate, and keeps cookies.
type dashboardVisitor struct {
	client http.Client
	token  string
}

func (s *scenario) dashboardVisitor(token string, certificates ...tls.Certificate) *dashboardVisitor {
	jar, err := cookiejar.New(nil)
	s.must(err)
	settings := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost", Certificates: certificates}
	settings.RootCAs.AppendCertsFromPEM([]byte(s.run("cat", filepath.Join(s.lab.Path(lab.StateDir), "serving/self-signed.crt"))))
	transport := &http.Transport{DialContext: s.lab.DialContext, TLSClientConfig: settings, DisableKeepAlives: true}
	return &dashboardVisitor{http.Client{Jar: jar, Transport: transport, Timeout: patience}, token}
}

// ask posts the form, if there is one.
func (v *dashboardVisitor) ask(s *scenario, target string, form url.Values) (status int, body string) {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, target, strings.NewReader(form.Encode()))
	s.must(err)
	if form != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if v.token != "" {
		request.Header.Set("Authorization", "Bearer "+v.token)
	}
	reply, err := v.client.Do(request)
	s.must(err)
	text, err := io.ReadAll(reply.Body)
	s.must(errors.Join(err, reply.Body.Close()))
	return reply.StatusCode, string(text)
}

func (v *dashboardVisitor) want(s *scenario, target string, want int) string {
	s.Helper()
	status, body := v.ask(s, target, nil)
	if status != want || status != http.StatusOK && strings.Contains(body, s.address("cp1")) {
		s.Fatalf("%s gave %d, want %d: %.300s", target, status, want, body)
	}
	return body
}

func (v *dashboardVisitor) await(s *scenario, target string, want int) {
	s.Helper()
	s.eventually(target+" gives "+http.StatusText(want), func() error {
		status, body := v.ask(s, target, nil)
		return unless(status == want, "it gave %d: %.300s", status, body)
	})
}

func (s *scenario) userCertificate(flags ...string) tls.Certificate {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(s.run("ckecli", append([]string{"kubernetes", "issue"}, flags...)...)))
	s.must(err)
	pair, err := tls.X509KeyPair(config.CertData, config.KeyData)
	s.must(err)
	return pair
}

func TestServing(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1})
	s.restConfig()
	daemon := s.daemon("--loglevel=debug", "--http", "0.0.0.0:10180")
	toNode, err := s.lab.DialContext(s.Context(), "tcp", "cp1:22")
	s.must(err)
	s.must(toNode.Close())
	// The daemon sees a peer on the lab's network, and not loopback.
	afar := net.JoinHostPort(toNode.LocalAddr().(*net.TCPAddr).IP.String(), "10180")
	page := "https://" + afar + "/dashboard/"

	s.run("kubectl", "create", "serviceaccount", "viewer")
	token := s.run("kubectl", "create", "token", "viewer")
	script, browser, stranger := s.dashboardVisitor(token), s.dashboardVisitor(""), s.dashboardVisitor("")
	ann := s.dashboardVisitor("", s.userCertificate("--user=ann", "--group=staff"))
	administrator := s.dashboardVisitor("", s.userCertificate())

	s.step("strangers get only the open routes", func(s *scenario) {
		for _, route := range []string{"/health", "/version", "/metrics"} {
			stranger.want(s, "http://"+afar+route, http.StatusOK)
			stranger.want(s, "https://"+afar+route, http.StatusOK)
		}
		stranger.want(s, page, http.StatusUnauthorized)
		s.figure("the first review of a token", func() {
			s.wantText(s.dashboardVisitor(token[:len(token)-8]).want(s, page, http.StatusUnauthorized), "does not accept")
		})
	})
	s.step("a service account needs the documented role", func(s *scenario) {
		s.wantText(script.want(s, page, http.StatusForbidden), "system:serviceaccount:default:viewer may not")
		manual, err := os.ReadFile("../docs/serving.md")
		s.must(err)
		s.kubectlApply(regexp.MustCompile("(?s)```yaml\n(apiVersion: rbac.*?)```").FindStringSubmatch(string(manual))[1])
		script.await(s, page, http.StatusOK)
		s.wantText(script.want(s, "http://"+afar+"/dashboard/", http.StatusUnauthorized), "use https://")
		browser.ask(s, page+"login", url.Values{"token": {token}})
		browser.want(s, page, http.StatusOK)
	})
	s.step("a client certificate needs the role, or system:masters", func(s *scenario) {
		administrator.want(s, page, http.StatusOK)
		s.wantText(ann.want(s, page, http.StatusForbidden), "ann may not")
		s.run("kubectl", "create", "clusterrolebinding", "staff", "--clusterrole=cke-dashboard", "--group=staff")
		ann.await(s, page, http.StatusOK)
	})

	unseen := s.dashboardVisitor(s.run("kubectl", "create", "token", "viewer", "--duration=2h"))
	link := s.run("ckecli", "dashboard", "--print-url")
	s.step("without the API server only the local link and system:masters work", func(s *scenario) {
		s.run("ckecli", "pause")
		s.on("cp1", "systemctl stop cke-kube-apiserver")
		unseen.want(s, page, http.StatusServiceUnavailable)
		s.figure("until every remembered login is refused", func() {
			for _, v := range []*dashboardVisitor{script, browser, ann} {
				v.await(s, page, http.StatusServiceUnavailable)
			}
		})
		s.dashboardVisitor("").want(s, link, http.StatusOK)
		stranger.want(s, link, http.StatusUnauthorized)
		administrator.want(s, page, http.StatusOK)
		stranger.want(s, "http://"+afar+"/health", http.StatusOK)
	})
	s.step("tokens work again with the API server", func(s *scenario) {
		s.run("ckecli", "resume")
		unseen.await(s, page, http.StatusOK)
		browser.await(s, page, http.StatusOK)
	})

	log := daemon.log()
	s.wantText(log, "path=/dashboard/login", "cannot check logins")
	_, ticket, _ := strings.Cut(link, "=")
	for _, secret := range []string{strings.Split(token, ".")[1], strings.Split(unseen.token, ".")[1], ticket} {
		if strings.Contains(log, secret) {
			t.Errorf("the daemon's log holds %s", secret)
		}
	}
}
