package slipway

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const issuerFlags = "--oidc-issuer-url=https://id.example --oidc-client-id=k8s "

func TestFlagsAboutLogins(t *testing.T) {
	issuer := func(o OIDCIssuer) *OIDCIssuer {
		o.IssuerURL, o.Audiences = "https://id.example", []string{"k8s"}
		return &o
	}
	for _, tc := range []struct {
		args, obstacle string
		issuer         *OIDCIssuer
		anonymous      *bool
		left           []string
	}{
		{args: "--v 2", left: []string{"--v", "2"}},
		{args: "--anonymous-auth --v 2", anonymous: new(true), left: []string{"--v", "2"}},
		{args: "--anonymous-auth=true --anonymous_auth=0", anonymous: new(false)},
		{args: "--anonymous-auth=maybe", left: []string{"--anonymous-auth=maybe"}},
		{args: issuerFlags + `--other="it's \\ $a" ''`, issuer: issuer(OIDCIssuer{}), left: []string{`--other=it's \ $a`, ""}},
		{
			args: issuerFlags + "--oidc-username-claim email --oidc-username-prefix - --oidc_groups_claim=g --oidc-groups-prefix='a b:' " +
				"--oidc-required-claim=a=b=c --oidc-required-claim 'd = e,f'",
			issuer: issuer(OIDCIssuer{
				UsernameClaim: "email", UsernamePrefix: "-", GroupsClaim: "g", GroupsPrefix: "a b:", RequiredClaims: map[string]string{"a": "b=c", "d": "e,f"},
			}),
		},
		{args: issuerFlags + "--oidc-ca-file=/host/ca", issuer: issuer(OIDCIssuer{CA: "PEM"})},
		{args: issuerFlags + "--oidc-ca-file=/bound/ca", issuer: issuer(OIDCIssuer{CA: "PEM"})},
		{args: issuerFlags + "--oidc-ca-file=/elsewhere/ca", obstacle: "not among extra_files"},
		{args: issuerFlags + "--oidc-signing-algs=ES256", obstacle: "--oidc-signing-algs"},
		{args: "--oidc-client-id=k8s", obstacle: "is missing"},
		{args: "--authentication-config /own --anonymous-auth=true", anonymous: new(true), obstacle: "your own file"},
	} {
		t.Run(tc.args, func(t *testing.T) {
			p := APIServerParams{ServiceParams: ServiceParams{
				ExtraArgs: []string{tc.args}, ExtraFiles: []ExtraFile{{Path: "/host/ca", Content: "PEM"}}, ExtraBinds: []Mount{{Source: "/host", Destination: "/bound"}},
			}}
			if tc.obstacle != "" {
				tc.left = p.Args()
			}
			got := p.Authentication()
			left := ServiceParams{ExtraArgs: got.ExtraArgs}.Args()
			if (got.Obstacle == "") != (tc.obstacle == "") || !strings.Contains(got.Obstacle, tc.obstacle) || !slices.Equal(left, tc.left) ||
				!reflect.DeepEqual(got.FlagIssuer, tc.issuer) || !reflect.DeepEqual(got.Anonymous, tc.anonymous) {
				t.Errorf("got %+v, with the issuer %+v and the arguments %q", got, got.FlagIssuer, left)
			}
		})
	}
}

func TestUsernameDefaults(t *testing.T) {
	for given, want := range map[[2]string][2]string{
		{"", ""}: {"sub", "https://id.example#"}, {"email", ""}: {"email", ""}, {"name", "-"}: {"name", ""}, {"email", "sso:"}: {"email", "sso:"},
	} {
		claim, prefix := OIDCIssuer{IssuerURL: "https://id.example", UsernameClaim: given[0], UsernamePrefix: given[1]}.Username()
		if got := [2]string{claim, prefix}; got != want {
			t.Errorf("%q gives %q, want %q", given, got, want)
		}
	}
}

func TestValidateIssuers(t *testing.T) {
	url := func(text string) func(*APIServerParams) {
		return func(p *APIServerParams) { p.OIDC[0].IssuerURL = text }
	}
	args := func(text string) func(*APIServerParams) {
		return func(p *APIServerParams) { p.ExtraArgs = []string{text} }
	}
	for _, tc := range []struct {
		want   string
		change func(*APIServerParams)
	}{
		{"", url("https://ID.example:8443/realms/a%20b/")},
		{"", args("--anonymous-auth=false --oidc-issuer-url=https://other.example --oidc-client-id=k8s")},
		{"oidc[0].issuer_url: is required", url("")},
		{"oidc[0].issuer_url: must be an https:// URL", url("http://id.example")},
		{"oidc[0].issuer_url: must be an https:// URL", url("https://me:secret@id.example")},
		{"oidc[0].issuer_url: must be an https:// URL", url("https://id.example?a=b")},
		{"oidc[0].issuer_url: must be an https:// URL", url("https://")},
		{"leave out /.well-known", url("https://id.example/.well-known/openid-configuration")},
		{"the cluster's service accounts", url("https://kubernetes.default.svc.cluster.local")},
		{"already used by --oidc-issuer-url", args(issuerFlags)},
		{"already used by --service-account-issuer", args("--service-account-issuer https://id.example")},
		{"", args("--service-account-issuer=https://accounts.example")},
		{"oidc: cannot take effect", args("--authentication-config=/own")},
		{"oidc[1].issuer_url", func(p *APIServerParams) { p.OIDC = append(p.OIDC, p.OIDC[0]) }},
		{"oidc[0].audiences: is required", func(p *APIServerParams) { p.OIDC[0].Audiences = nil }},
		{"oidc[0].audiences[1]", func(p *APIServerParams) { p.OIDC[0].Audiences = []string{"a", "a"} }},
		{"oidc[0].ca: must hold the certificate itself", func(p *APIServerParams) { p.OIDC[0].CA = "/etc/ca.crt" }},
		{"oidc[0].username_prefix: must not begin", func(p *APIServerParams) { p.OIDC[0].UsernamePrefix = "system:" }},
		{"oidc[0].groups_prefix: has no use", func(p *APIServerParams) { p.OIDC[0].GroupsPrefix = "sso:" }},
		{"oidc[0].required_claims", func(p *APIServerParams) { p.OIDC[0].RequiredClaims = map[string]string{"": "a"} }},
		{"there are 65 issuers", func(p *APIServerParams) {
			for i := range mostIssuers {
				p.OIDC = append(p.OIDC, OIDCIssuer{IssuerURL: "https://id.example/" + strconv.Itoa(i), Audiences: []string{"k8s"}})
			}
		}},
	} {
		c := validCluster()
		c.Options.APIServer.OIDC = []OIDCIssuer{{IssuerURL: "https://id.example", Audiences: []string{"k8s"}}}
		tc.change(&c.Options.APIServer)
		err := c.Validate()
		if (err == nil) != (tc.want == "") || err != nil && (!strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

func TestFlagsThatNoAPIServerStartsWith(t *testing.T) {
	for args, want := range map[string]string{
		"--oidc-client-id=k8s":                          "is missing",
		"--oidc-signing-algs=ES256":                     "is missing",
		issuerFlags + "--oidc-client-id=":               "is missing",
		issuerFlags + "--oidc-issuer-url=id.example":    "not an https:// URL",
		issuerFlags + "--authentication-config /own":    "beside --authentication-config",
		"--authentication-config=/own " + issuerFlags:   "beside --authentication-config",
		issuerFlags + "--authentication-config=":        "",
		issuerFlags + "--oidc-signing-algs=RS256,ES256": "",
	} {
		c := validCluster()
		c.Options.APIServer.ExtraArgs = []string{args}
		if err := c.Validate(); (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || len(c.Warnings()) > 0) {
			t.Errorf("%s gives %v with the warnings %v, want %q", args, err, c.Warnings(), want)
		}
	}
}

func TestFlagsThatOpenTheAPIWarn(t *testing.T) {
	for args, want := range map[string]int{issuerFlags: 0, issuerFlags + "--oidc-ca-file=/ca": 1, "--authentication-config=/own": 0} {
		c := validCluster()
		c.Options.APIServer.ExtraArgs = []string{args}
		if warnings := c.Warnings(); len(warnings) != want {
			t.Errorf("%s gives the warnings %v", args, warnings)
		}
	}
}
