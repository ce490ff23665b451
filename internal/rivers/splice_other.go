//go:build !linux

package rivers

import "syscall"

// splice moves nothing, which leaves all to the buffer.
func splice(_, _ syscall.RawConn) error { return nil }
