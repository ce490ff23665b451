package slipway

import (
	"maps"
	"net/url"
	"slices"
	"strings"
)

// mostIssuers is Kubernetes' limit.
const mostIssuers = 64

const apiArgs = "options.kube-api.extra_args"

func (v *validator) authentication(c *Cluster) {
	const at = "options.kube-api.oidc"
	p := c.Options.APIServer
	a, issuers := p.Authentication(), firstUses{"https://kubernetes.default.svc." + c.ClusterDomain(): "the cluster's service accounts"}
	if a.refusal != "" {
		v.fail(apiArgs, "the API server would not start, since %s; correct the --oidc flags, or drop them", a.refusal)
		return
	}
	for _, issuer := range a.accountIssuers {
		issuers[issuer] = "--service-account-issuer in extra_args"
	}
	if a.Obstacle != "" && a.Anonymous != nil && !*a.Anonymous {
		v.fail(apiArgs, "--anonymous-auth=false would fail the health checks, since %s; drop it, and allow anonymous requests for /livez and /readyz only in an --authentication-config", a.Obstacle)
	}
	if a.Obstacle != "" && len(p.OIDC) > 0 {
		v.fail(at, "cannot take effect, since in extra_args %s; describe all issuers in one place", a.Obstacle)
	}
	count := len(p.OIDC)
	if a.FlagIssuer != nil {
		issuers[a.FlagIssuer.IssuerURL] = "--oidc-issuer-url in extra_args"
		count++
	}
	if count > mostIssuers {
		v.fail(at, "there are %d issuers, and Kubernetes takes %d", count, mostIssuers)
	}
	for i, o := range p.OIDC {
		v.issuer(item(at, i), o, issuers)
	}
}

func (v *validator) issuer(at string, o OIDCIssuer, issuers firstUses) {
	if v.line(at+".issuer_url", o.IssuerURL) {
		// The URL is not quoted, since it may hold a password.
		if u, err := url.Parse(o.IssuerURL); err != nil || !strings.HasPrefix(o.IssuerURL, "https://") || u.User != nil ||
			!isServer(strings.ToLower(u.Host)) || strings.ContainsAny(o.IssuerURL, "?# ") {
			v.fail(at+".issuer_url", "must be an https:// URL with no login, query or fragment, exactly as in the tokens' iss claim")
		} else if strings.HasSuffix(u.Path, "/.well-known/openid-configuration") {
			v.fail(at+".issuer_url", "must be the issuer itself; leave out /.well-known/openid-configuration")
		} else {
			v.unique(at+".issuer_url", o.IssuerURL, issuers)
		}
	}
	if len(o.Audiences) == 0 {
		v.fail(at+".audiences", "is required; list the client ID that the tokens are issued to")
	}
	audiences := firstUses{}
	for i, audience := range o.Audiences {
		if at := item(at+".audiences", i); v.line(at, audience) {
			v.unique(at, audience, audiences)
		}
	}
	if o.CA != "" {
		v.certificates(at+".ca", o.CA)
	}
	for _, field := range []struct{ key, text string }{
		{"username_claim", o.UsernameClaim}, {"username_prefix", o.UsernamePrefix}, {"groups_claim", o.GroupsClaim}, {"groups_prefix", o.GroupsPrefix},
	} {
		if field.text != "" && v.line(at+"."+field.key, field.text) && strings.HasSuffix(field.key, "_prefix") && strings.HasPrefix(field.text, "system:") {
			v.fail(at+"."+field.key, "must not begin with system:, which is kept for Kubernetes' own users and groups")
		}
	}
	if o.GroupsPrefix != "" && o.GroupsClaim == "" {
		v.fail(at+".groups_prefix", "has no use without groups_claim")
	}
	for _, claim := range slices.Sorted(maps.Keys(o.RequiredClaims)) {
		if strings.TrimSpace(claim) == "" {
			v.fail(at+".required_claims", "has a claim without a name")
		}
	}
}

// openToAnonymous warns of --oidc flags that cost the limit on anonymous requests.
func (v *validator) openToAnonymous(p APIServerParams) {
	if a := p.Authentication(); a.Obstacle != "" && a.Obstacle != ownAuthenticationConfig && a.refusal == "" && a.Anonymous == nil {
		v.fail(apiArgs, "anonymous requests are not limited to health and version, since %s; describe the issuer under options.kube-api.oidc instead", a.Obstacle)
	}
}
