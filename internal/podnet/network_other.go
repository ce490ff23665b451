//go:build !linux

package podnet

import "errors"

var errNotLinux = errors.New("the pod network needs Linux")

// Apply fails: nodes run Linux.
func (Network) Apply(Config) error { return errNotLinux }

// Remove fails: nodes run Linux.
func (Network) Remove() error { return errNotLinux }
