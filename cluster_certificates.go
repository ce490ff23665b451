package slipway

import (
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/defaults"
)

const (
	day = 24 * time.Hour

	defaultCertificateLifetime  = defaults.CertificateLifetimeDays * day
	shortestCertificateLifetime = 5 * time.Minute
	longestCertificateLifetime  = 3650 * day
)

// Certificates configures the certificates of the nodes' services.
type Certificates struct {
	// Lifetime is whole days (90d) or a duration (12h, 5m).
	Lifetime string `json:"lifetime,omitempty"`
}

// CertificateLifetime returns certificates.lifetime, or two years when it is unset.
func (c *Cluster) CertificateLifetime() time.Duration {
	if lifetime, ok := parseLifetime(c.Certificates.Lifetime); ok {
		return lifetime
	}
	return defaultCertificateLifetime
}

func parseLifetime(text string) (lifetime time.Duration, ok bool) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		lifetime, ok = time.Duration(days)*day, err == nil
	} else {
		parsed, err := time.ParseDuration(text)
		lifetime, ok = parsed, err == nil
	}
	return lifetime, ok && lifetime >= shortestCertificateLifetime && lifetime <= longestCertificateLifetime
}

func (v *validator) certificateLifetime(c Certificates) {
	if _, ok := parseLifetime(c.Lifetime); !ok && c.Lifetime != "" {
		v.fail("certificates.lifetime", "%q is not a time from 5m to 3650d; write it as 90d, 12h or 30m", c.Lifetime)
	}
}

func (v *validator) shortCertificates(c *Cluster) {
	if lifetime := c.CertificateLifetime(); lifetime < 3*day {
		v.fail("certificates.lifetime", "the cluster stops working if no controller runs for %s; keep the daemon running, or use a longer one", (lifetime / 3).Round(time.Second))
	}
}
