package config

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"
)

func (d *decoder) serving(s *Serving) setting {
	return d.mapping(map[string]setting{
		"bind-address": func(n *yaml.Node, name string) {
			s.BindAddress = d.textOf(n, name)
			_, port, _ := net.SplitHostPort(s.BindAddress)
			if _, err := strconv.ParseUint(port, 10, 16); err != nil {
				d.complain(n, name, `must be an address and a port, such as 0.0.0.0:8443 or "[::1]:8443"`)
			}
		},
		"bind-network": func(n *yaml.Node, name string) {
			if s.BindNetwork = n.Value; !slices.Contains([]string{"tcp", "tcp4", "tcp6"}, n.Value) {
				d.complain(n, name, "must be tcp, tcp4 or tcp6")
			}
		},
		"cert-file":      d.text(&s.CertFile),
		"key-file":       d.text(&s.KeyFile),
		"client-ca-file": d.text(&s.ClientCAFile),
		"named-certificates": d.list(func(n *yaml.Node, name string) {
			var named NamedCertificate
			d.mapping(map[string]setting{
				"names":     d.list(func(n *yaml.Node, name string) { named.Names = append(named.Names, d.serverName(n, name)) }),
				"cert-file": d.text(&named.CertFile),
				"key-file":  d.text(&named.KeyFile),
			})(n, fmt.Sprintf("%s[%d]", name, len(s.NamedCertificates)))
			s.NamedCertificates = append(s.NamedCertificates, named)
		}),
		"min-tls-version": func(n *yaml.Node, name string) { s.MinTLSVersion = d.tlsVersion(n, name) },
		"cipher-suites":   d.list(func(n *yaml.Node, name string) { s.CipherSuites = append(s.CipherSuites, d.cipherSuite(n, name)) }),
		"max-requests-in-flight": orNoLimit(&s.MaxRequestsInFlight, func(n *yaml.Node, name string) {
			var err error
			if s.MaxRequestsInFlight, err = strconv.Atoi(n.Value); err != nil || s.MaxRequestsInFlight < 1 {
				d.complain(n, name, "must be a positive whole number, or none")
			}
		}),
		"request-timeout": orNoLimit(&s.RequestTimeout, d.duration(&s.RequestTimeout, time.Second)),
		"header-timeout":  d.duration(&s.HeaderTimeout, time.Second),
		"idle-timeout":    d.duration(&s.IdleTimeout, time.Second),
	})
}

// orNoLimit also takes 0 and -1, which is how other servers' settings say none.
func orNoLimit[N int | time.Duration](to *N, otherwise setting) setting {
	return func(n *yaml.Node, name string) {
		if slices.Contains([]string{"none", "0", "0s", "-1"}, strings.ToLower(n.Value)) {
			*to = NoLimit
		} else {
			otherwise(n, name)
		}
	}
}

func (d *decoder) serverName(n *yaml.Node, name string) string {
	host := strings.ToLower(strings.TrimSuffix(d.textOf(n, name), "."))
	if net.ParseIP(host) != nil {
		d.complain(n, name, "%s is an address, and clients ask only for DNS names; one that connects by address gets cert-file", host)
	} else if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*."))) > 0 {
		d.complain(n, name, `%q must be a DNS name, which may begin with "*."`, host)
	}
	return host
}

func (d *decoder) tlsVersion(n *yaml.Node, name string) uint16 {
	switch n.Value {
	case "VersionTLS12", "1.2":
		return tls.VersionTLS12
	case "VersionTLS13", "1.3":
		return tls.VersionTLS13
	case "VersionTLS10", "1.0", "VersionTLS11", "1.1":
		d.complain(n, name, "TLS before 1.2 is not safe for logins; use VersionTLS12 or VersionTLS13")
	default:
		d.complain(n, name, "must be VersionTLS12 or VersionTLS13")
	}
	return 0
}

func (d *decoder) cipherSuite(n *yaml.Node, name string) uint16 {
	wanted := strings.ToUpper(d.textOf(n, name))
	if strings.HasSuffix(wanted, "_POLY1305") {
		wanted += "_SHA256" // Go has both names.
	}
	var usable []string
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		forTLS12 := slices.Contains(suite.SupportedVersions, tls.VersionTLS12)
		switch {
		case suite.Name != wanted:
			if forTLS12 && !suite.Insecure {
				usable = append(usable, suite.Name)
			}
		case suite.Insecure:
			d.complain(n, name, "%s has known weaknesses; remove it", wanted)
		case !forTLS12:
			d.complain(n, name, "%s belongs to TLS 1.3, whose suites are always all on; remove it", wanted)
		default:
			return suite.ID
		}
	}
	d.complain(n, name, "%q is not one of %s", n.Value, strings.Join(usable, ", "))
	return 0
}

func (d *decoder) election(e *Election) setting {
	noLeaseObject := func(n *yaml.Node, name string) {
		d.complain(n, name, "means nothing here: the election is held in the store, not through a Lease in Kubernetes; to keep two clusters apart, set prefix")
	}
	return d.mapping(map[string]setting{
		"lease-duration": func(n *yaml.Node, name string) {
			if d.duration(&e.LeaseDuration, time.Second)(n, name); e.LeaseDuration%time.Second != 0 {
				d.complain(n, name, "must be whole seconds, as etcd's leases are")
			}
		},
		"renew-deadline": d.duration(&e.RenewDeadline, time.Second),
		"retry-period":   d.duration(&e.RetryPeriod, 100*time.Millisecond),
		"disable": func(n *yaml.Node, name string) {
			var disable bool
			if d.flag(&disable)(n, name); disable {
				d.complain(n, name, "the election cannot be disabled: it keeps `ckecli apply` and a daemon from acting at once, "+
					"and nodes obey only its winner; a lone daemon wins it at once")
			}
		},
		"name":      noLeaseObject,
		"namespace": noLeaseObject,
	})
}
