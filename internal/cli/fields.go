package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway"
)

// changedFields names where two cluster files differ, such as "nodes" or "options.kubelet". It gives no values, which may be secret.
func changedFields(before, after *slipway.Cluster) ([]string, error) {
	was, wasErr := json.Marshal(before)
	now, nowErr := json.Marshal(after)
	if err := errors.Join(wasErr, nowErr); err != nil {
		return nil, err
	}
	return changedPaths("", was, now, 2), nil
}

func changedPaths(path string, was, now json.RawMessage, depth int) []string {
	if bytes.Equal(was, now) {
		return nil
	}
	wasFields, wasObject := fieldsOf(was)
	nowFields, nowObject := fieldsOf(now)
	if depth == 0 || !wasObject || !nowObject {
		return []string{path}
	}
	if path != "" {
		path += "."
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(wasFields)), maps.Keys(nowFields))
	slices.Sort(names)
	var paths []string
	for _, name := range slices.Compact(names) {
		paths = append(paths, changedPaths(path+name, wasFields[name], nowFields[name], depth-1)...)
	}
	return paths
}

// fieldsOf takes an absent value for an empty object.
func fieldsOf(value json.RawMessage) (fields map[string]json.RawMessage, isObject bool) {
	isObject = value == nil || json.Unmarshal(value, &fields) == nil
	return fields, isObject
}
