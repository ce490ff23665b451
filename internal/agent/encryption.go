package agent

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/service"
)

// checkKeysKept refuses an encryption file that lacks a key of the intact one at path, which may be the key's last copy.
// A retired key has one in the store, and may go unless it still encrypts.
func (c *change) checkKeysKept(path string, content []byte) error {
	if !slices.ContainsFunc(c.old.Files, func(f recordedFile) bool { return f.Path == path && c.contentProblem(f) == "" }) {
		return nil
	}
	have, next := service.EncryptionKeys(c.read(path)), service.EncryptionKeys(string(content))
	if c.record.confirmed() {
		// This goes back to what last worked. No API server encrypts with a key until all have proved themselves with it.
		have = have[:min(len(have), 1)]
	}
	for i, key := range have {
		if retired := i > 0 && slices.Contains(c.retiredKeys, key.Digest()); !retired && !slices.Contains(next, key) {
			return fmt.Errorf("%s is left as it is, since the store lacks its key %s, which Secrets may need; "+
				"keep a copy of that file, and import an export of the store from after the last `ckecli vault enckey` or `rotate encryption-key`", path, key.Name)
		}
	}
	return nil
}
