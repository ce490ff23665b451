package controlplane

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/parts"
)

const authenticationFile = apiDir + "/authentication.yml"

// These are the parts of Kubernetes' AuthenticationConfiguration that every supported version takes.
type (
	authenticationConfig struct {
		parts.TypeMeta
		Anonymous anonymousAccess    `json:"anonymous"`
		JWT       []jwtAuthenticator `json:"jwt,omitempty"`
	}
	anonymousAccess struct {
		Enabled    bool            `json:"enabled"`
		Conditions []anonymousPath `json:"conditions,omitempty"`
	}
	anonymousPath struct {
		Path string `json:"path"`
	}
	jwtAuthenticator struct {
		Issuer        jwtIssuer     `json:"issuer"`
		ClaimRules    []claimRule   `json:"claimValidationRules,omitempty"`
		ClaimMappings claimMappings `json:"claimMappings"`
		UserRules     []userRule    `json:"userValidationRules,omitempty"`
	}
	jwtIssuer struct {
		URL            string   `json:"url"`
		CA             string   `json:"certificateAuthority,omitempty"`
		Audiences      []string `json:"audiences"`
		AudiencePolicy string   `json:"audienceMatchPolicy"`
	}
	claimRule struct {
		Claim         string `json:"claim"`
		RequiredValue string `json:"requiredValue"`
	}
	claimMappings struct {
		Username prefixedClaim  `json:"username"`
		Groups   *prefixedClaim `json:"groups,omitempty"`
	}
	prefixedClaim struct {
		Claim  string `json:"claim"`
		Prefix string `json:"prefix"`
	}
	userRule struct {
		Expression string `json:"expression"`
		Message    string `json:"message"`
	}
)

// noSystemNames keeps an issuer from making anybody a node, an API server or one of system:masters.
var noSystemNames = []userRule{
	{"!user.username.startsWith('system:') && user.username != '" + kubeletClient + "'", "the name is kept for the cluster's own components"},
	{"user.groups.all(group, !group.startsWith('system:'))", "groups that begin with system: are kept for Kubernetes"},
}

// apiServerParams leaves out the user's flags that the authentication file stands for.
func apiServerParams(o slipway.Options) slipway.ServiceParams {
	params := o.APIServer.ServiceParams
	params.ExtraArgs = o.APIServer.Authentication().ExtraArgs
	return params
}

// authenticate adds the authentication file, unless the API server would refuse it beside the user's flags.
func authenticate(spec *service.Spec, params slipway.APIServerParams) {
	flags := params.Authentication()
	if flags.Obstacle != "" {
		return
	}
	config := authenticationConfig{
		TypeMeta:  parts.TypeMeta{APIVersion: "apiserver.config.k8s.io/v1", Kind: "AuthenticationConfiguration"},
		Anonymous: anonymousAccess{Enabled: true},
	}
	// A path must match exactly, but for its query. The agent and rivers need the first two.
	switch {
	case flags.Anonymous == nil:
		config.Anonymous.Conditions = []anonymousPath{{"/livez"}, {"/readyz"}, {"/healthz"}, {"/version"}, {"/version/"}}
	case !*flags.Anonymous:
		config.Anonymous.Conditions = []anonymousPath{{"/livez"}, {"/readyz"}}
	}
	if flags.FlagIssuer != nil {
		config.JWT = append(config.JWT, authenticator(*flags.FlagIssuer, nil))
	}
	for _, issuer := range params.OIDC {
		config.JWT = append(config.JWT, authenticator(issuer, noSystemNames))
	}
	file := parts.ConfigFile(authenticationFile, config, nil, struct{}{})
	// It then holds the content of an extra file, which plans hide.
	file.Private = flags.FlagIssuer != nil && flags.FlagIssuer.CA != ""
	spec.Files = append(spec.Files, file)
	spec.Args = append(spec.Args, "--authentication-config="+authenticationFile)
}

func authenticator(o slipway.OIDCIssuer, rules []userRule) jwtAuthenticator {
	a := jwtAuthenticator{Issuer: jwtIssuer{URL: o.IssuerURL, CA: o.CA, Audiences: o.Audiences, AudiencePolicy: "MatchAny"}, UserRules: rules}
	a.ClaimMappings.Username.Claim, a.ClaimMappings.Username.Prefix = o.Username()
	if o.GroupsClaim != "" {
		a.ClaimMappings.Groups = &prefixedClaim{Claim: o.GroupsClaim, Prefix: o.GroupsPrefix}
	}
	for _, claim := range slices.Sorted(maps.Keys(o.RequiredClaims)) {
		a.ClaimRules = append(a.ClaimRules, claimRule{Claim: claim, RequiredValue: o.RequiredClaims[claim]})
	}
	return a
}
