package artifact

import (
	"errors"
	"fmt"
)

// permanentError is a failure that lasts until somebody changes a file or a setting.
type permanentError struct{ error }

func (permanentError) Permanent() bool { return true }
func (e permanentError) Unwrap() error { return e.error }

func permanentf(format string, args ...any) error {
	return permanentError{fmt.Errorf(format, args...)}
}

func isPermanent(err error) bool {
	return errors.As(err, new(permanentError))
}

// downloadError is a failure of a whole asset, whichever of its programs was asked for.
type downloadError struct{ error }

func (e downloadError) Unwrap() error { return e.error }

// missingError means that a folder has no file for a program, as opposed to a bad one.
type missingError struct{ error }

func (e missingError) Unwrap() error { return e.error }

func isMissing(err error) bool {
	return errors.As(err, new(missingError))
}
