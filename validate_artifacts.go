package slipway

import (
	"net/url"
	"strings"
)

func (v *validator) artifacts(a Artifacts) {
	if a.Mirror != "" && a.Directory != "" {
		v.fail("artifacts", "set mirror or directory, not both")
	}
	if a.Mirror != "" {
		v.artifactMirror(a)
	} else {
		if a.CA != "" {
			v.fail("artifacts.ca", "is only for a mirror; set artifacts.mirror, or remove it")
		}
		if a.Credential != "" {
			v.fail("artifacts.credential", "is only for a mirror; set artifacts.mirror, or remove it")
		}
	}
	if a.Directory != "" {
		v.line("artifacts.directory", a.Directory)
	}
	switch a.Delivery {
	case "", DeliveryPush:
	case DeliveryPull:
		if a.Mirror == "" {
			v.fail("artifacts.delivery", "pull needs artifacts.mirror, from which the nodes download")
		}
	default:
		v.fail("artifacts.delivery", "%q is neither push nor pull", a.Delivery)
	}
	if a.PushLimitMbps < 0 {
		v.fail("artifacts.push_limit_mbps", "must be at least 1; leave it out for no limit")
	}
}

func (v *validator) artifactMirror(a Artifacts) {
	v.credential("artifacts.credential", a.Credential)
	u, err := url.Parse(a.Mirror)
	switch {
	case strings.Contains(a.Mirror, "@"):
		// A password with a slash would pass for a port and a path, so the parser is not asked.
		v.fail("artifacts.mirror", "must hold no user or password, since this file is stored in clear; store them with `ckecli credential set NAME`, and write `credential: NAME` beside mirror")
	case err != nil, u.Scheme != "https" && u.Scheme != "http", u.Hostname() == "", strings.ContainsAny(a.Mirror, "?#"):
		v.fail("artifacts.mirror", "must be an https:// or http:// URL without a query; for a local folder, use directory")
	case u.Scheme == "http" && a.CA != "":
		v.fail("artifacts.ca", "has no use with plain HTTP; remove it, or use HTTPS")
	case a.CA != "":
		v.certificates("artifacts.ca", a.CA)
	}
}
