//go:build mtest

package mtest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// issuer is as much of an OpenID provider as the API server talks to.
type issuer struct {
	url, ca string
	key     *rsa.PrivateKey
	down    atomic.Bool
	// turnedAway counts the requests that came while it was down.
	turnedAway atomic.Int64
}

func (s *scenario) startIssuer() *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	s.must(err)
	i := &issuer{key: key}
	i.url, i.ca = s.serveTLSInLab("cp1", i)
	return i
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case i.down.Load():
		i.turnedAway.Add(1)
		panic(http.ErrAbortHandler)
	case r.URL.Path == "/keys":
		_, _ = fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "e": "AQAB", "n": %q}]}`, base64.RawURLEncoding.EncodeToString(i.key.N.Bytes()))
	default:
		_, _ = fmt.Fprintf(w, `{"issuer": "https://%s", "jwks_uri": "https://%[1]s/keys"}`, r.Host)
	}
}

type idClaims struct {
	Issuer   string   `json:"iss"`
	Audience string   `json:"aud"`
	Expires  int64    `json:"exp"`
	Subject  string   `json:"sub"`
	Email    string   `json:"email"`
	Groups   []string `json:"groups"`
	Tenant   string   `json:"tenant"`
}

// token signs the claims of a developer, once the edits have had their say.
func (i *issuer) token(s *scenario, edits ...func(*idClaims)) string {
	claims := idClaims{
		Issuer: i.url, Audience: "kubernetes", Expires: time.Now().Add(time.Hour).Unix(),
		Subject: "1001", Email: "dev@example.com", Groups: []string{"developers"}, Tenant: "ours",
	}
	for _, edit := range edits {
		edit(&claims)
	}
	payload, err := json.Marshal(claims)
	s.must(err)
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"RS256"}`)) + "." + encode(payload)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])
	s.must(err)
	return signed + "." + encode(signature)
}

func (s *scenario) bearerOf(token string) *kubernetes.Clientset {
	config := rest.AnonymousClientConfig(s.restConfig())
	config.Host, config.Dial, config.BearerToken = s.urlOn("https", "cp1", "6443", ""), s.lab.DialContext, token
	client, err := kubernetes.NewForConfig(config)
	s.must(err)
	return client
}

func (s *scenario) whoIs(client *kubernetes.Clientset) (authenticationv1.UserInfo, error) {
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(s.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return review.Status.UserInfo, err
}

// awaitLogin waits, since the API server fetches an issuer's keys in the background.
func (s *scenario) awaitLogin(token, name string, groups ...string) {
	s.Helper()
	client := s.bearerOf(token)
	s.eventually("the login of "+name, func() error {
		user, err := s.whoIs(client)
		if err == nil && (user.Username != name || !slices.Equal(user.Groups, append(groups, "system:authenticated"))) {
			s.Fatalf("the token of %s in %q logs in as %+v", name, groups, user)
		}
		return err
	})
}

func (s *scenario) wantNoLogin(what, token string) {
	s.Helper()
	if user, err := s.whoIs(s.bearerOf(token)); !apierrors.IsUnauthorized(err) {
		s.Errorf("a token %s gave %+v, %v", what, user, err)
	}
}

const developersView = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: developers-view}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "sso:developers"}
`

const ownAuthentication = `
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
anonymous: {enabled: true, conditions: [{path: /livez}, {path: /readyz}, {path: /apis}]}
`

// TestOIDC runs the oldest Kubernetes, which is the likeliest to refuse a field of the authentication file.
func TestOIDC(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, KubernetesVersion: "1.34.3"})
	staff, robots, legacy := s.startIssuer(), s.startIssuer(), s.startIssuer()
	api := &s.file.Options.APIServer
	api.OIDC = []slipway.OIDCIssuer{
		{
			IssuerURL: staff.url, CA: staff.ca, Audiences: []string{"dashboard", "kubernetes"}, UsernameClaim: "email", UsernamePrefix: "sso:",
			GroupsClaim: "groups", GroupsPrefix: "sso:", RequiredClaims: map[string]string{"tenant": "ours"},
		},
		{IssuerURL: robots.url, CA: robots.ca, Audiences: []string{"kubernetes"}, GroupsClaim: "groups"},
	}
	s.apply()
	anonymously := func(s *scenario, path string, status int) {
		s.Helper()
		s.wantStatus(showing(s.kubernetesAdmin(), nil), s.urlOn("https", "cp1", "6443", path), status)
	}

	s.step("a good token logs in, and roles apply", func(s *scenario) {
		s.awaitLogin(staff.token(s), "sso:dev@example.com", "sso:developers")
		s.awaitLogin(robots.token(s), robots.url+"#1001", "developers")
		developer := s.bearerOf(staff.token(s)).CoreV1()
		if _, err := developer.Pods("").List(s.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			s.Fatalf("listing pods without a role gave %v", err)
		}
		s.resources("set", developersView)
		s.apply()
		s.eventually("the role applies", func() error {
			_, err := developer.Pods("").List(s.Context(), metav1.ListOptions{})
			return err
		})
		if _, err := developer.Secrets("").List(s.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			s.Fatalf("listing Secrets as a viewer gave %v", err)
		}
	})

	s.step("a bad token does not", func(s *scenario) {
		s.wantNoLogin("for another audience", staff.token(s, func(c *idClaims) { c.Audience = "wiki" }))
		s.wantNoLogin("that has expired", staff.token(s, func(c *idClaims) { c.Expires = time.Now().Add(-time.Hour).Unix() }))
		s.wantNoLogin("of another tenant", staff.token(s, func(c *idClaims) { c.Tenant = "theirs" }))
		s.wantNoLogin("signed by another issuer", robots.token(s, func(c *idClaims) { c.Issuer = staff.url }))
		s.wantNoLogin("of an unknown issuer", legacy.token(s))
		s.wantNoLogin("that claims system:masters", robots.token(s, func(c *idClaims) { c.Groups = []string{"system:masters"} }))
		s.awaitLogin(robots.token(s, func(c *idClaims) { c.Groups = nil }), robots.url+"#1001")
	})

	const caFile = "/etc/kubernetes/oidc-ca.crt"
	flags := "--oidc-issuer-url " + legacy.url + " --oidc-client-id=kubernetes --oidc-groups-claim=groups --oidc-groups-prefix='my org:' --oidc-ca-file=" + caFile

	s.step("CKE's flags join in, and an issuer that is down halts nothing", func(s *scenario) {
		staff.down.Store(true)
		before := s.mainPID("cp1", "kube-apiserver")
		api.ExtraArgs, api.ExtraFiles = []string{flags, "--anonymous-auth=false"}, []slipway.ExtraFile{{Path: caFile, Content: legacy.ca}}
		s.apply("--yes")
		if s.mainPID("cp1", "kube-apiserver") == before {
			s.Fatal("the API server has not restarted")
		}
		s.awaitLogin(legacy.token(s), legacy.url+"#1001", "my org:developers")
		s.eventually("a request to the issuer that is down", func() error { return unless(staff.turnedAway.Load() > 0, "none came") })
		s.wantNoLogin("of an issuer that is down", staff.token(s))
		anonymously(s, "/readyz", http.StatusOK)
		anonymously(s, "/version", http.StatusUnauthorized)
		staff.down.Store(false)
		s.awaitLogin(staff.token(s), "sso:dev@example.com", "sso:developers")
	})

	s.step("flags that no file can stand for mean the same", func(s *scenario) {
		api.OIDC, api.ExtraArgs = nil, []string{flags, "--oidc-signing-algs=RS256"}
		s.wantText(s.apply("--yes"), "anonymous requests are not limited")
		s.awaitLogin(legacy.token(s), legacy.url+"#1001", "my org:developers")
		anonymously(s, "/api", http.StatusForbidden)
	})

	s.step("the user's own file replaces Slipway's", func(s *scenario) {
		api.ExtraArgs = []string{"--authentication-config=/etc/kubernetes/own.yml"}
		api.ExtraFiles = []slipway.ExtraFile{{Path: "/etc/kubernetes/own.yml", Content: ownAuthentication}}
		s.apply("--yes")
		anonymously(s, "/apis", http.StatusForbidden)
		anonymously(s, "/api", http.StatusUnauthorized)
	})
}
