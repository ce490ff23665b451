package service

import "regexp"

// EncryptionKey is a key for Secrets. Both parts are quoted, as they stand in the file.
type EncryptionKey struct{ Name, Secret string }

// Digest names a key without giving it away.
func (k EncryptionKey) Digest() string { return Digest([]byte(k.Name + k.Secret)) }

var encryptionKey = regexp.MustCompile(`- name: (".*")\n +secret: (".*")\n`)

// EncryptionKeys lists the keys in an EncryptionConfig. The first encrypts.
// It knows only the form that Slipway writes, since every copy of cke-node would carry a YAML parser.
func EncryptionKeys(config string) (keys []EncryptionKey) {
	for _, match := range encryptionKey.FindAllStringSubmatch(config, -1) {
		keys = append(keys, EncryptionKey{Name: match[1], Secret: match[2]})
	}
	return keys
}
