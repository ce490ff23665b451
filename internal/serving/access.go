package serving

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
)

const (
	yesLife = 35 * time.Second
	// noLife is short, so that a role that was just bound soon works.
	noLife = 5 * time.Second
	// Tokens that nobody knows yet cost the API server a review each, and anyone may send them.
	newTokensPerSecond = 20
	newTokensBurst     = 50

	mastersGroup = "system:masters"
)

// Cluster is asked who someone is, and what they may do. An error means that it could not say.
type Cluster interface {
	// ClientCAs returns the PEM of the CAs whose client certificates the API servers take, which is empty if there are none yet.
	ClientCAs(context.Context) ([]byte, error)
	ReviewToken(ctx context.Context, token string) (authenticationv1.TokenReviewStatus, error)
	ReviewAccess(context.Context, authorizationv1.SubjectAccessReviewSpec) (allowed bool, err error)
}

type user = authenticationv1.UserInfo

var anonymous = user{Username: "system:anonymous", Groups: []string{"system:unauthenticated"}}

// refusal is an answer for the client, so it names nothing of the cluster. Any other error is for the log.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

var (
	errNoLogin     = refusal{http.StatusUnauthorized, "log in with a bearer token or a client certificate of the cluster, or run `ckecli dashboard` on the control host"}
	errBadToken    = refusal{http.StatusUnauthorized, "the cluster does not accept this token; it may have expired"}
	errBadCert     = refusal{http.StatusUnauthorized, "the client certificate has expired, names no user, or is not from a trusted CA"}
	errTokenFlood  = refusal{http.StatusTooManyRequests, "too many tokens wait for a check; try again"}
	errUnavailable = refusal{http.StatusServiceUnavailable, "the login cannot be checked now; `ckecli dashboard` on the control host needs no check"}
)

// access decides who may see the dashboard, by the cluster's word.
type access struct {
	options Options
	// ownCAs is nil without a client CA file.
	ownCAs     *reloaded[*x509.CertPool]
	clusterCAs memo[*x509.CertPool]
	tokens     memo[authenticationv1.TokenReviewStatus]
	grants     memo[bool]
	newTokens  *rate.Limiter
}

func newAccess(o Options) (a *access, err error) {
	a = &access{options: o, newTokens: rate.NewLimiter(newTokensPerSecond, newTokensBurst)}
	a.clusterCAs.answers = newExpiring[*x509.CertPool](o.now)
	a.tokens.answers = newExpiring[authenticationv1.TokenReviewStatus](o.now)
	a.grants.answers = newExpiring[bool](o.now)
	if o.ClientCAFile != "" {
		a.ownCAs, err = load(o, "serving.client-ca-file", func(files [][]byte) (*x509.CertPool, error) {
			pool := x509.NewCertPool()
			if !pool.AppendCertsFromPEM(files[0]) {
				return nil, errors.New("it holds no PEM certificate")
			}
			return pool, nil
		}, o.ClientCAFile)
	}
	return a, err
}

func lifeOf(yes bool) time.Duration {
	if yes {
		return yesLife
	}
	return noLife
}

// bearerOf authenticates a token. One that was let in before is known, and a flood of others does not hold it up.
func (a *access) bearerOf(ctx context.Context, token string, known bool) (user, error) {
	review, err := a.tokens.get(ctx, token, func(ctx context.Context) (review authenticationv1.TokenReviewStatus, life time.Duration, err error) {
		if !known && !a.newTokens.AllowN(a.options.now(), 1) {
			return review, 0, errTokenFlood
		}
		review, err = a.options.Cluster.ReviewToken(ctx, token)
		return review, lifeOf(review.Authenticated), err
	})
	if err == nil && !review.Authenticated {
		err = errBadToken
	}
	return review.User, err
}

// holderOf authenticates a client's certificates, whose key the handshake has proved.
func (a *access) holderOf(ctx context.Context, chain []*x509.Certificate) (user, error) {
	leaf, intermediates := chain[0], x509.NewCertPool()
	for _, c := range chain[1:] {
		intermediates.AddCert(c)
	}
	signedBy := func(roots *x509.CertPool) bool {
		_, err := leaf.Verify(x509.VerifyOptions{
			Roots: roots, Intermediates: intermediates, CurrentTime: a.options.now(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		})
		return err == nil && leaf.Subject.CommonName != ""
	}
	holder := user{Username: leaf.Subject.CommonName, Groups: append(slices.Clone(leaf.Subject.Organization), "system:authenticated")}
	if a.ownCAs != nil && signedBy(a.ownCAs.get()) {
		return holder, nil
	}
	roots, err := a.clusterCAs.get(ctx, "", func(ctx context.Context) (*x509.CertPool, time.Duration, error) {
		text, err := a.options.Cluster.ClientCAs(ctx)
		pool := x509.NewCertPool() // With nil, the system's CAs would count.
		pool.AppendCertsFromPEM(text)
		return pool, noLife, err
	})
	if err != nil {
		return user{}, err
	}
	if !signedBy(roots) {
		return user{}, errBadCert
	}
	return holder, nil
}

// authorize asks about the dashboard as a whole, since all of it shows the same things.
func (a *access) authorize(ctx context.Context, u user) error {
	if a.options.AuthorizationDisabled || slices.Contains(u.Groups, mastersGroup) {
		return nil
	}
	question := authorizationv1.SubjectAccessReviewSpec{
		User: u.Username, UID: u.UID, Groups: u.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: dashboardPath},
	}
	for name, values := range u.Extra {
		question.Extra[name] = authorizationv1.ExtraValue(values)
	}
	key, err := json.Marshal(question)
	if err != nil {
		return err
	}
	allowed, err := a.grants.get(ctx, string(key), func(ctx context.Context) (bool, time.Duration, error) {
		allowed, err := a.options.Cluster.ReviewAccess(ctx, question)
		return allowed, lifeOf(allowed), err
	})
	if err == nil && !allowed {
		return refusal{http.StatusForbidden, fmt.Sprintf("%s may not see the dashboard; bind a ClusterRole that allows get on the non-resource URL %s*", u.Username, dashboardPath)}
	}
	return err
}
