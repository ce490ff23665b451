package slipway

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The messages of this file quote no URL and no credential's name, where a password may have been put by mistake.

// maxNoProxy keeps NO_PROXY far below the 128 KiB that Linux allows a variable.
const maxNoProxy = 32 << 10

var plainURLPath = regexp.MustCompile(`^[\w./~-]*$`)

// ValidateCredentialName says why a credential cannot have the name.
func ValidateCredentialName(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return errors.New("a credential's name has at most 63 lower-case letters, digits and '-', and no '-' at either end")
	}
	return nil
}

func (v *validator) credential(at, name string) {
	if err := ValidateCredentialName(name); name != "" && err != nil {
		v.fail(at, "must be the name given to `ckecli credential set`: %v", err)
	}
}

func isNameOrAddress(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Zone() == ""
	}
	return strings.Trim(host, "0123456789.") != "" && len(validation.IsDNS1123Subdomain(host)) == 0
}

// isServer accepts a name or an address, with or without a port, as in a URL.
func isServer(server string) bool {
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		host, port, err = net.SplitHostPort(server + ":443")
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && number > 0 && isNameOrAddress(host)
}

// serverURL returns nil unless text is the URL of an HTTP server.
func (v *validator) serverURL(at, text, example string) *url.URL {
	u, err := url.Parse(text)
	switch {
	case text == "":
		v.fail(at, "is required")
	case strings.Contains(text, "@"):
		v.fail(at, "must hold no user or password, since this file is stored in clear; store them with `ckecli credential set NAME`, and write `credential: NAME` beside url")
	case err != nil, u.Scheme != "http" && u.Scheme != "https", text != u.Scheme+"://"+u.Host+u.Path, !isServer(u.Host), !plainURLPath.MatchString(u.Path):
		v.fail(at, "must be an http:// or https:// URL such as %s, with its host in lower case and no query", example)
	default:
		return u
	}
	return nil
}

func (v *validator) httpProxy(p *HTTPProxy) {
	if p == nil {
		return
	}
	if u := v.serverURL("http_proxy.url", p.URL, "http://proxy.example:3128"); u != nil && strings.Trim(u.Path, "/") != "" {
		v.fail("http_proxy.url", "must have no path; it names the proxy itself, not a PAC file")
	}
	v.credential("http_proxy.credential", p.Credential)
	for i, entry := range p.NoProxy {
		_, notRange := netip.ParsePrefix(entry)
		host := strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(entry), "*."), ".")
		if notRange != nil && !isServer(host) && !isNameOrAddress(host) {
			v.fail(item("http_proxy.no_proxy", i), "must be one name, .domain, address or range such as 192.0.2.0/24; give each its own entry")
		}
	}
	if size := len(strings.Join(p.NoProxy, ",")); size > maxNoProxy {
		v.fail("http_proxy.no_proxy", "has %d bytes, and the limit is %d; use domains and ranges", size, maxNoProxy)
	}
}

func (v *validator) registries(registries []Registry) {
	type use struct{ at, credential string }
	hosts, logins := firstUses{}, map[string]use{}
	access := func(at, server string, plain bool, a RegistryAccess) {
		v.credential(at+".credential", a.Credential)
		if first, seen := logins[server]; seen && a.Credential != "" && a.Credential != first.credential {
			v.fail(at+".credential", "differs from that of %s, and containerd takes only one for %s", first.at, server)
		} else if !seen && a.Credential != "" {
			logins[server] = use{at, a.Credential}
		}
		if plain && a.CA != "" {
			v.fail(at+".ca", "has no use with plain HTTP; remove it, or use HTTPS")
		} else if a.CA != "" {
			v.certificates(at+".ca", a.CA)
		}
	}
	for i, r := range registries {
		at := item("registries", i)
		switch {
		case !isServer(r.Host):
			v.fail(at+".host", "must be the host that images' names begin with, such as docker.io or registry.example:5000, with no scheme or path")
		case v.unique(at+".host", r.Host, hosts):
			access(at, r.Server(), r.PlainHTTP, r.RegistryAccess)
		}
		mirrors := firstUses{}
		for j, m := range r.Mirrors {
			at := item(at+".mirrors", j)
			if u := v.serverURL(at+".url", m.URL, "https://mirror.example:5000"); u != nil && v.unique(at+".url", m.URL, mirrors) {
				access(at, u.Host, u.Scheme == "http", m.RegistryAccess)
			}
		}
	}
}

func (v *validator) certificates(at, text string) {
	block, rest := pem.Decode([]byte(text))
	if block == nil {
		v.fail(at, "must hold the certificate itself in PEM, not a file's name; write `ca: |` and indent its lines")
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err != nil || block.Type != "CERTIFICATE" {
			v.fail(at, "holds a PEM block that is not a valid certificate; leave out any key")
			return
		}
	}
}

func (v *validator) apiExtraNames(names []string) {
	seen := firstUses{}
	for i, name := range names {
		if at := item("api_extra_names", i); v.unique(at, name, seen) && !isNameOrAddress(name) {
			v.fail(at, "%q must be a lower-case DNS name or an IP address, with no port or wildcard", name)
		}
	}
}
