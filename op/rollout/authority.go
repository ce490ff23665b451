package rollout

import (
	"context"
	"slices"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// neededCertificates are those that are due, less those that can wait until the authority is back.
func (r *rollout) neededCertificates(s *slot, t target) []dueCertificate {
	due := r.dueCertificates(s, t)
	if r.Seen.AuthorityOutage == "" {
		return due
	}
	return slices.DeleteFunc(due, func(c dueCertificate) bool { return c.usable })
}

// unsigned names the authority as what t waits for, or is empty.
func (r *rollout) unsigned(s *slot, t target) string {
	if r.Seen.AuthorityOutage == "" || len(r.neededCertificates(s, t)) == 0 {
		return ""
	}
	return r.wantedAuthority()
}

func (r *rollout) wantedAuthority() string { return "a certificate: " + r.Seen.AuthorityOutage }

// noteLateRenewal shows the renewals that neededCertificates puts off.
func (r *rollout) noteLateRenewal(s *slot) {
	if r.Seen.AuthorityOutage == "" || s.placement != Present {
		return
	}
	for _, c := range r.dueCertificates(s, s.want) {
		if c.usable {
			o := r.operation(s, "renew a certificate of", "repair", c.reason)
			o.ID, o.WaitsFor = o.ID+"/renew", r.wantedAuthority()
			r.plan.Add(o)
		}
	}
}

// secretsOf lists what t's files may be made of. A node that stays on what worked there, or goes back to it, needs the keys from before.
func (r *rollout) secretsOf(t target) (names []service.Secret) {
	for _, f := range t.Files {
		names = append(names, f.Credentials()...)
		if f.Secret != "" {
			names = append(names, f.Secret)
		}
		if f.Secret == service.EncryptionConfig && t.proven && r.State.Trust.SecretDigests[service.PreviousEncryptionConfig] != "" {
			names = append(names, service.PreviousEncryptionConfig)
		}
	}
	return names
}

// onPreviousKeys reports whether the keys for Secrets are all that the node is behind in.
func (r *rollout) onPreviousKeys(s *slot) bool {
	i := slices.IndexFunc(s.want.Files, func(f service.File) bool { return f.Secret == service.EncryptionConfig })
	if i < 0 {
		return false
	}
	before := *s.want.Spec
	before.Files = slices.Clone(before.Files)
	before.Files[i].SecretDigest = r.State.Trust.SecretDigests[service.PreviousEncryptionConfig]
	return before.Hashes().Restart == s.have.ProvenHash
}

// readSecrets returns those that can be read, even with an error.
func readSecrets(ctx context.Context, authority plan.Authority, names []service.Secret) (secrets map[service.Secret][]byte, failure error) {
	secrets = map[service.Secret][]byte{}
	for _, name := range names {
		if content, err := authority.Secret(ctx, name); err != nil {
			failure = err
		} else {
			secrets[name] = content
		}
	}
	return secrets, failure
}
