// Command ckecli builds, changes and inspects a Slipway cluster.
package main

import (
	"os"

	"github.com/slipway-k8s/slipway/internal/cli"
)

func main() { os.Exit(cli.Run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
