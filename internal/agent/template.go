package agent

import "github.com/slipway-k8s/slipway/internal/service"

// fill returns a template's content, and notes the digests in want. If the logins were not sent, as
// while Vault is sealed, an intact file that was made from the same template will do.
func (c *change) fill(f service.File, secrets map[service.Secret][]byte, want *recordedFile) ([]byte, error) {
	want.Template = service.Digest([]byte(f.Content))
	content, err := f.Fill(secrets)
	if err == nil {
		want.Digest = service.Digest([]byte(content))
		return []byte(content), nil
	}
	for _, old := range c.old.Files {
		if old.Path == f.Path && old.Template == want.Template && c.contentProblem(old) == "" {
			want.Digest = old.Digest
			return nil, nil
		}
	}
	return nil, err
}
