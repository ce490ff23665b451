package state

import "github.com/slipway-k8s/slipway/internal/service"

// TokenSigner names the key with which every API server signs tokens, from the moment that the last of them has
// taken it up. It is empty until that key is first rotated.
func (t Trust) TokenSigner() string {
	if r := t.Rotations[KindServiceAccountKey]; r.Stage == StageSwitching && !r.Progress.SwitchedAt.IsZero() {
		return service.Digest([]byte(r.TokenCertificate))
	}
	return t.LastTokenSigner
}
