package slipway

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// ComponentConfig is a partial configuration of the kubelet, kube-proxy or the
// scheduler: a compact JSON object of the user's keys, sorted. It is empty when
// unset. Kubernetes' own types would lose the difference between an absent key
// and a zero, so they only validate it.
type ComponentConfig json.RawMessage

// MarshalJSON returns the object itself.
func (c ComponentConfig) MarshalJSON() ([]byte, error) {
	if len(c) == 0 {
		return []byte("null"), nil
	}
	return c, nil
}

// UnmarshalJSON keeps an object in its compact, sorted form.
func (c *ComponentConfig) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var object map[string]any
	if err := decoder.Decode(&object); err != nil {
		return fmt.Errorf("read a component's config: %w", err)
	}
	if object == nil {
		*c = nil
		return nil
	}
	sorted, err := json.Marshal(object)
	if err != nil {
		return fmt.Errorf("read a component's config: %w", err)
	}
	*c = sorted
	return nil
}

// text returns the string under a top-level key, or "" if there is none.
func (c ComponentConfig) text(key string) string {
	var object map[string]json.RawMessage
	var value string
	if json.Unmarshal(c, &object) != nil || json.Unmarshal(object[key], &value) != nil {
		return ""
	}
	return value
}
