package slipway

import (
	"net/url"
	"slices"
)

// HTTPProxy is the proxy through which nodes pull images and programs.
type HTTPProxy struct {
	// URL holds no user or password.
	URL string `json:"url"`
	// Credential names a login that `ckecli credential set` has stored.
	Credential string `json:"credential,omitempty"`
	// NoProxy lists the names, domains, addresses and ranges to reach directly, beside the cluster's own.
	NoProxy []string `json:"no_proxy,omitempty"`
}

// Registry says how nodes pull the images whose names begin with Host.
type Registry struct {
	// Host is as in an image's name, such as docker.io or registry.example:5000.
	Host      string `json:"host"`
	PlainHTTP bool   `json:"plain_http,omitempty"`
	RegistryAccess
	// Mirrors are tried in order, before the registry itself.
	Mirrors []RegistryMirror `json:"mirrors,omitempty"`
}

// RegistryMirror is another source of a registry's images.
type RegistryMirror struct {
	URL string `json:"url"`
	RegistryAccess
}

// RegistryAccess is what it takes to pull from one server.
type RegistryAccess struct {
	// CA holds PEM certificates to trust beside the host's own.
	CA string `json:"ca,omitempty"`
	// Credential names a login that `ckecli credential set` has stored.
	Credential string `json:"credential,omitempty"`
}

// Server returns the host, with any port, that serves the registry.
func (r Registry) Server() string {
	if r.Host == "docker.io" {
		return "registry-1.docker.io"
	}
	return r.Host
}

// Server returns the host, with any port, that serves the mirror.
func (m RegistryMirror) Server() string {
	u, err := url.Parse(m.URL)
	if err != nil {
		return ""
	}
	return u.Host
}

// RegistryCredentials maps each registry's or mirror's server that has a credential to its name.
func (c *Cluster) RegistryCredentials() map[string]string {
	names := map[string]string{}
	add := func(server, name string) {
		if name != "" {
			names[server] = name
		}
	}
	for _, r := range c.Registries {
		add(r.Server(), r.Credential)
		for _, m := range r.Mirrors {
			add(m.Server(), m.Credential)
		}
	}
	return names
}

// Credentials returns the names of the credentials that the file uses, sorted.
func (c *Cluster) Credentials() []string {
	names := c.PullCredentials()
	if c.Backup != nil && c.Backup.S3 != nil {
		names = append(names, c.Backup.S3.Credential)
	}
	if c.Artifacts.Credential != "" {
		names = append(names, c.Artifacts.Credential)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// PullCredentials returns those of the Credentials that nodes keep to pull images, sorted.
func (c *Cluster) PullCredentials() []string {
	var names []string
	if c.HTTPProxy != nil && c.HTTPProxy.Credential != "" {
		names = append(names, c.HTTPProxy.Credential)
	}
	for _, name := range c.RegistryCredentials() {
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
