// Command cke is the controller that keeps a Slipway cluster as its file describes it.
package main

import (
	"os"

	"github.com/slipway-k8s/slipway/internal/daemon"
)

func main() { os.Exit(daemon.Run(os.Args[1:], os.Stdout, os.Stderr)) }
