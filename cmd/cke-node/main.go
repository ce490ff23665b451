// Command cke-node is the one program of Slipway's that runs on nodes. It is
// static and small, because every node is sent a copy and every pod runs it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/slipway-k8s/slipway/internal/agent"
	"github.com/slipway-k8s/slipway/internal/version"
)

const usage = `Usage: cke-node COMMAND [FLAGS]

Slipway installs and runs this program on each node.

  agent     serve the controller's requests on stdin and stdout
  rivers    proxy TCP to the API servers or to etcd
  network   keep the pod network's routes and CNI configuration
  images    keep the built-in images in containerd
  pause     hold a pod's namespaces
  smoke     serve and probe in the pods of "ckecli smoke-test"
  version   print the version

"cke-node COMMAND --help" lists a command's flags.
`

// errUsage means that the mistake has been printed, with the usage.
var errUsage = errors.New("wrong usage")

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		_, _ = io.WriteString(stderr, usage)
		return 2
	}
	var err error
	switch command := args[0]; command {
	case "agent":
		return agent.Main(args[1:], stdin, stdout, stderr)
	case "rivers":
		err = runRivers(args[1:], stderr)
	case "network":
		err = runNetwork(args[1:], stderr)
	case "images":
		err = runImages(args[1:], stderr)
	case "pause":
		pause()
	case "smoke":
		err = runSmoke(args[1:], stdout, stderr)
	case "version", "--version":
		_, err = fmt.Fprintf(stdout, "cke-node %s %s/%s\n", version.Version, runtime.GOOS, runtime.GOARCH)
	case "help", "--help", "-h":
		_, err = io.WriteString(stdout, usage)
	default:
		_, _ = fmt.Fprintf(stderr, "cke-node: unknown command %q\n\n%s", command, usage)
		return 2
	}
	switch {
	case err == nil, errors.Is(err, flag.ErrHelp):
		return 0
	case errors.Is(err, errUsage):
		return 2
	}
	_, _ = fmt.Fprintf(stderr, "cke-node %s: %v\n", args[0], err)
	return 1
}
