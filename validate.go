package slipway

import (
	"fmt"
	"strings"
)

// FieldError is a problem with one field of a cluster.
type FieldError struct {
	// Path is the field's place in cluster.yml, such as nodes[3].address or
	// nodes[3].labels[tier].
	Path    string
	Message string
}

func (e FieldError) Error() string { return e.Path + ": " + e.Message }

// FieldErrors is the error that Validate returns. It prints one problem a line.
type FieldErrors []FieldError

func (errs FieldErrors) Error() string {
	lines := make([]string, len(errs))
	for i, e := range errs {
		lines[i] = fmt.Sprint(e)
	}
	return strings.Join(lines, "\n")
}
