package slipway

import (
	"testing"
	"time"
)

func TestCertificateLifetime(t *testing.T) {
	for text, want := range map[string]time.Duration{"": 730 * day, "5m": 5 * time.Minute, "1h30m": 90 * time.Minute, "90d": 90 * day, "3650d": 3650 * day} {
		c := Cluster{Certificates: Certificates{Lifetime: text}}
		var v validator
		if v.certificateLifetime(c.Certificates); len(v.errs) > 0 || c.CertificateLifetime() != want {
			t.Errorf("%q gives %s and %v", text, c.CertificateLifetime(), v.errs)
		}
		if v.shortCertificates(&c); len(v.errs) > 0 != (want < day) {
			t.Errorf("%q gives the warnings %v", text, v.errs)
		}
	}
	for _, text := range []string{"299s", "0", "-1h", "300", "2y", "1.5d", "-5d", "3651d", "213504d", "d", " 90d"} {
		var v validator
		if v.certificateLifetime(Certificates{Lifetime: text}); len(v.errs) != 1 {
			t.Errorf("%q is accepted", text)
		}
	}
}
