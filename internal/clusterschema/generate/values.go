package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
)

// syntax is a pattern that Go and JavaScript read alike, with what an editor says of a text that fails it.
type syntax struct{ pattern, wanted string }

func (x syntax) apply(s *jsonschema.Schema) {
	s.Pattern = x.pattern
	set(s, "patternErrorMessage", "Must be "+x.wanted+".")
}

const durationPattern = `[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)`

var (
	quotedNumber = syntax{`^[-+]?(\.?[0-9][0-9_.]*([eE][-+]?[0-9]+)?|0[xXoObB][0-9a-fA-F_]+)$`, "a number"}
	duration     = syntax{`^` + durationPattern + `$`, "a duration such as 30s or 1h30m"}
	quantity     = syntax{`^\s*[-+]?[0-9.]*([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?\s*$`, "a quantity such as 500m or 2Gi"}
	timestamp    = syntax{`^[0-9]{4}-[0-9]{2}-[0-9]{2}T`, "a time such as 2030-01-02T15:04:05Z"}
)

func booleanWord() syntax {
	var pattern strings.Builder
	for _, letter := range strings.Join(clusterfile.BooleanWords(), "|") {
		if letter == '|' {
			pattern.WriteRune(letter)
		} else {
			fmt.Fprintf(&pattern, "[%c%s]", letter, strings.ToUpper(string(letter)))
		}
	}
	return syntax{"^(" + pattern.String() + ")$", "true or false"}
}

// typesOf returns the JSON types that s takes. The library has a field for only one.
func typesOf(s *jsonschema.Schema) []string {
	if s.Type != "" {
		return []string{s.Type}
	}
	types, _ := s.Extras["type"].([]string)
	return slices.Clone(types)
}

func setTypes(s *jsonschema.Schema, types ...string) {
	if len(types) == 1 {
		s.Type = types[0]
		delete(s.Extras, "type")
	} else {
		s.Type = ""
		set(s, "type", types)
	}
}

func allowNull(s *jsonschema.Schema) {
	if types := typesOf(s); len(types) > 0 && !slices.Contains(types, "null") {
		setTypes(s, append(types, "null")...)
	}
}

// loosen widens what a Go type gives to what the file may hold: any value as text, yes for true,
// a number in quotes, and a key without a value. In a component's config, a text must be one.
func loosen(s *jsonschema.Schema, inConfig bool) {
	if name, ok := strings.CutPrefix(s.Ref, "#/$defs/"); ok {
		s.Ref = definitionsPath + name
	}
	switch s.Type {
	case "string":
		if s.ContentEncoding != "" {
			setTypes(s, "string", "array") // Bytes may be listed as numbers too.
		} else if !inConfig && s.Pattern == "" {
			setTypes(s, "string", "number", "boolean")
		}
	case "boolean":
		setTypes(s, "boolean", "string")
		booleanWord().apply(s)
	case "integer", "number":
		setTypes(s, s.Type, "string")
		quotedNumber.apply(s)
	case "array":
		loosen(s.Items, inConfig)
	case "object":
		values := slices.Collect(s.Properties.ValuesFromOldest())
		if s.AdditionalProperties != nil {
			values = append(values, s.AdditionalProperties)
		}
		for _, value := range values {
			loosen(value, inConfig)
			allowNull(value)
		}
	}
}

// selfDecoding describes a type that has a syntax of its own, and returns nil for any other.
func (g *generator) selfDecoding(t reflect.Type) *jsonschema.Schema {
	if !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	s := &jsonschema.Schema{Type: "string"}
	switch {
	case t == reflect.TypeFor[slipway.ComponentConfig](), t == reflect.TypeFor[runtime.RawExtension]():
		return &jsonschema.Schema{}
	case t == reflect.TypeFor[metav1.Duration]():
		duration.apply(s)
	case t == reflect.TypeFor[metav1.Time]():
		timestamp.apply(s)
	case t == reflect.TypeFor[resource.Quantity](), t == reflect.TypeFor[resource.QuantityValue]():
		setTypes(s, "string", "number")
		quantity.apply(s)
	case t.Name() == "TimeOrMetaDuration": // By name, since its module is not one that we import.
		setTypes(s, "string", "integer")
		duration.apply(s)
	default:
		g.errs = append(g.errs, fmt.Errorf("%s decodes itself; say in values.go what it takes", t))
	}
	return s
}
