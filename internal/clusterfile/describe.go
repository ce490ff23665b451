package clusterfile

import (
	"maps"
	"reflect"
	"slices"
)

// ConfigType returns the type of Kubernetes against which the config in a component's settings is read.
func ConfigType(params reflect.Type) reflect.Type { return components[params].config }

// RetiredKeys returns what to do about each key of an older CKE, by its path.
func RetiredKeys() map[string]string { return maps.Clone(retiredKeys) }

// BooleanWords returns the words that a switch takes, sorted and in lower case.
func BooleanWords() []string { return slices.Sorted(maps.Keys(booleans)) }
