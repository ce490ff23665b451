package service

import (
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
)

// HasCA reports whether a PEM bundle has a certificate with that subject key identifier, which is in hex.
func HasCA(bundle, keyID string) bool {
	_, found := splitBundle(bundle, keyID)
	return found
}

// WithoutCA returns the blocks of a PEM bundle but for the certificates with that subject key identifier.
func WithoutCA(bundle, keyID string) string {
	others, _ := splitBundle(bundle, keyID)
	return others
}

func splitBundle(bundle, keyID string) (others string, found bool) {
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && hex.EncodeToString(c.SubjectKeyId) == keyID {
			found = true
		} else {
			others += string(pem.EncodeToMemory(block))
		}
	}
	return others, found
}
