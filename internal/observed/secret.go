package observed

import "strings"

// StoredPrefixSize is enough of a stored Secret to hold the name of its key.
const StoredPrefixSize = 128

// StoredSecret is a Secret as etcd holds it.
type StoredSecret struct {
	// Name is namespace/name.
	Name string
	// Prefix is the beginning of the stored value.
	Prefix string
}

// Under reports whether the key of that name has encrypted the Secret.
func (s StoredSecret) Under(key string) bool {
	return strings.HasPrefix(s.Prefix, "k8s:enc:aescbc:v1:"+key+":")
}
