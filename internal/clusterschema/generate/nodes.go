package main

import "github.com/invopop/jsonschema"

// having is a mapping with a key whose value passes s.
func having(key string, s *jsonschema.Schema) *jsonschema.Schema {
	object := where(key, s)
	object.Required = []string{key}
	return object
}

// where is a mapping whose value at key, if it has one, passes s.
func where(key string, s *jsonschema.Schema) *jsonschema.Schema {
	object := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties()}
	object.Properties.Set(key, s)
	return object
}

// nodeRules are those that look at more than one key.
func nodeRules() []*jsonschema.Schema {
	eachNodeNeeds := func(key string) *jsonschema.Schema {
		return where("nodes", &jsonschema.Schema{Items: &jsonschema.Schema{Required: []string{key}}})
	}
	onePlane := &jsonschema.Schema{Contains: having("control_plane", &jsonschema.Schema{
		AnyOf: []*jsonschema.Schema{{Const: true}, {Type: "string", Pattern: "^([tTyY]|[oO][nN])"}},
	})}
	set(onePlane, "errorMessage", "Needs at least one node with control_plane: true.")
	return []*jsonschema.Schema{
		where("nodes", onePlane),
		{
			Comments: "Only a sabakan template goes without addresses, and it has at least two nodes.",
			If: where("nodes", &jsonschema.Schema{AnyOf: []*jsonschema.Schema{
				{Contains: having("address", &jsonschema.Schema{Type: "string", MinLength: new(uint64(1))})},
				{MaxItems: new(uint64(1))},
			}}),
			Then: eachNodeNeeds("address"),
		},
		{
			Comments: "Only ssh.config_files can stand in for a node's user.",
			If:       &jsonschema.Schema{Not: having("ssh", having("config_files", &jsonschema.Schema{Type: "array", MinItems: new(uint64(1))}))},
			Then:     eachNodeNeeds("user"),
		},
	}
}
