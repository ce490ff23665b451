package podnet

import "log/slog"

// Network is the pod network of the machine that the program runs on.
type Network struct {
	// Root goes before the path of every file. It is empty except in tests.
	Root string
	// Log gets a line for each change.
	Log *slog.Logger
}
