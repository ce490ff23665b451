package slipway

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/internal/defaults"
)

// OIDCIssuer is an OpenID Connect provider whose ID tokens log users in to the API server.
type OIDCIssuer struct {
	IssuerURL string `json:"issuer_url"`
	// Audiences are client IDs. A token must be meant for one of them.
	Audiences []string `json:"audiences"`
	// CA verifies the issuer's server, in place of the host's authorities. It is in PEM.
	CA            string `json:"ca,omitempty"`
	UsernameClaim string `json:"username_claim,omitempty"`
	// UsernamePrefix is "-" for none. Username gives its default.
	UsernamePrefix string            `json:"username_prefix,omitempty"`
	GroupsClaim    string            `json:"groups_claim,omitempty"`
	GroupsPrefix   string            `json:"groups_prefix,omitempty"`
	RequiredClaims map[string]string `json:"required_claims,omitempty"`
}

// Username returns the claim that names a user and what is put before it, with the defaults of Kubernetes' --oidc flags.
func (o OIDCIssuer) Username() (claim, prefix string) {
	switch claim = cmp.Or(o.UsernameClaim, defaults.UsernameClaim); {
	case o.UsernamePrefix == "-":
		return claim, ""
	case o.UsernamePrefix == "" && claim != "email":
		return claim, o.IssuerURL + "#"
	}
	return claim, o.UsernamePrefix
}

// Authentication is what the flags about logins in the API server's extra_args come to.
// Kubernetes takes neither --oidc flags nor --anonymous-auth beside a configuration file that covers the same.
type Authentication struct {
	// Obstacle says why Slipway cannot give the API server a configuration file, or is empty.
	Obstacle string
	// Anonymous is the value of --anonymous-auth, or nil.
	Anonymous *bool
	// FlagIssuer is what the --oidc flags describe, or nil. It is also nil with an Obstacle.
	FlagIssuer *OIDCIssuer
	// ExtraArgs are the user's, less the flags that the configuration file stands for.
	ExtraArgs []string

	// refusal says why no API server would start with these flags, or is empty.
	refusal string
	// accountIssuers are the values of --service-account-issuer.
	accountIssuers []string
}

const ownAuthenticationConfig = "--authentication-config names your own file"

// Authentication reads the flags about logins.
func (p APIServerParams) Authentication() Authentication {
	var (
		a       Authentication
		kept    []string
		ownFile bool
		args    = p.Args()
	)
	for i := 0; i < len(args); i++ {
		name, value, joined := strings.Cut(args[i], "=")
		switch name = strings.ReplaceAll(name, "_", "-"); {
		case name == "--authentication-config":
			a.Obstacle, ownFile = ownAuthenticationConfig, !joined || value != ""
		case name == "--service-account-issuer":
			if !joined && i+1 < len(args) {
				value = args[i+1]
			}
			a.accountIssuers = append(a.accountIssuers, value)
		case name == "--anonymous-auth":
			if allowed, err := strconv.ParseBool(value); err == nil || !joined {
				a.Anonymous = new(allowed || !joined)
				continue
			}
		case strings.HasPrefix(name, "--oidc-"):
			if !joined && i+1 < len(args) {
				i++
				value = args[i]
			}
			a.FlagIssuer = cmp.Or(a.FlagIssuer, &OIDCIssuer{})
			a.Obstacle = cmp.Or(a.Obstacle, a.FlagIssuer.takeFlag(name, value, p.ServiceParams))
			continue
		}
		kept = append(kept, "'"+strings.ReplaceAll(args[i], "'", `'\''`)+"'")
	}
	switch o := a.FlagIssuer; {
	case o == nil:
	case ownFile:
		a.refusal = "--oidc flags stand beside --authentication-config"
	case o.IssuerURL == "" || len(o.Audiences) == 0 || o.Audiences[0] == "":
		a.refusal = "--oidc-issuer-url or --oidc-client-id is missing"
	case !strings.HasPrefix(strings.ToLower(o.IssuerURL), "https://"):
		a.refusal = "--oidc-issuer-url is not an https:// URL"
	}
	a.Obstacle = cmp.Or(a.Obstacle, a.refusal)
	if a.ExtraArgs = p.ExtraArgs; a.Obstacle != "" {
		a.FlagIssuer = nil
	} else if len(kept) < len(args) {
		a.ExtraArgs = kept
	}
	return a
}

// takeFlag sets what an --oidc flag does, or says why a configuration file cannot.
func (o *OIDCIssuer) takeFlag(name, value string, p ServiceParams) (obstacle string) {
	switch name {
	case "--oidc-issuer-url":
		o.IssuerURL = value
	case "--oidc-client-id":
		o.Audiences = []string{value}
	case "--oidc-username-claim":
		o.UsernameClaim = value
	case "--oidc-username-prefix":
		o.UsernamePrefix = value
	case "--oidc-groups-claim":
		o.GroupsClaim = value
	case "--oidc-groups-prefix":
		o.GroupsPrefix = value
	case "--oidc-required-claim":
		if o.RequiredClaims == nil {
			o.RequiredClaims = map[string]string{}
		}
		claim, required, _ := strings.Cut(value, "=")
		o.RequiredClaims[strings.TrimSpace(claim)] = strings.TrimSpace(required)
	case "--oidc-ca-file":
		var known bool
		if o.CA, known = p.fileSeenAt(value); !known && value != "" {
			return "the file of --oidc-ca-file is not among extra_files"
		}
	default:
		return fmt.Sprintf("a configuration file has nothing like %s", name)
	}
	return ""
}

// fileSeenAt returns the extra file that the component finds at a path, through its binds.
func (p ServiceParams) fileSeenAt(name string) (content string, known bool) {
	onHost, depth := name, 0
	for _, m := range p.ExtraBinds {
		if rest, inside := strings.CutPrefix(name, m.Destination); inside && (rest == "" || rest[0] == '/') && len(m.Destination) > depth {
			onHost, depth = m.Source+rest, len(m.Destination)
		}
	}
	i := slices.IndexFunc(p.ExtraFiles, func(f ExtraFile) bool { return f.Path == onHost })
	if i < 0 {
		return "", false
	}
	return p.ExtraFiles[i].Content, true
}
