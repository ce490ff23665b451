// Package clusterschema holds the JSON Schema of cluster.yml, for editors.
//
// It passes what `ckecli validate --strict` passes, if keys are in their proper case and a top-level key that
// only holds anchors begins with x-. It does not find every mistake that validate finds.
package clusterschema

import _ "embed" // for JSON

//go:generate go run ./generate ../.. cluster.schema.json

// InstalledPath is where the packages put the schema.
const InstalledPath = "/usr/share/slipway/cluster.schema.json"

// JSON is the schema, in draft 7.
//
//go:embed cluster.schema.json
var JSON string
