package main

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/invopop/jsonschema"
)

// rule is what the validation and the docs know of a key, beyond its type and comment.
type rule struct {
	// text stands in for a comment that is missing, or is meant for programmers.
	text     string
	required bool
	// preset is the default: a text or a number.
	preset      any
	oneOf       []string
	least, most *int
	// syntax must allow the empty text unless the key is required.
	syntax syntax
	// mayBeBare means that a text in that syntax can look like a number or a truth value.
	mayBeBare bool
}

func (r rule) apply(object *jsonschema.Schema, key string) {
	s := object.Properties.Value(key)
	s.Default = r.preset
	if r.least != nil {
		s.Minimum = json.Number(strconv.Itoa(*r.least))
	}
	if r.most != nil {
		s.Maximum = json.Number(strconv.Itoa(*r.most))
	}
	if r.syntax != (syntax{}) {
		r.syntax.apply(s)
	}
	s.Enum = nil // Two keys share the kubelet's config.
	for _, word := range r.oneOf {
		s.Enum = append(s.Enum, word)
	}
	if r.oneOf != nil && !r.required {
		s.Enum = append(s.Enum, "", nil) // `ckecli cluster get` prints some that are unset.
	}
	if r.oneOf != nil || r.syntax != (syntax{}) && !r.mayBeBare {
		setTypes(s, "string", "null")
	}
	if r.required && !slices.Contains(object.Required, key) {
		object.Required = append(object.Required, key)
		slices.Sort(object.Required)
	}
	if r.required {
		refuseEmpty(s)
	}
}

func refuseEmpty(s *jsonschema.Schema) {
	setTypes(s, slices.DeleteFunc(typesOf(s), func(name string) bool { return name == "null" })...)
	switch {
	case s.Type == "array":
		s.MinItems = new(uint64(1))
	case s.Type == "object":
		s.MinProperties = new(uint64(1))
	case s.Enum == nil && s.Pattern == "":
		s.MinLength = new(uint64(1))
	}
}
