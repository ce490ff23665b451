package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
)

func (a *app) validate() *cobra.Command {
	c := &cobra.Command{Use: "validate FILE", Short: "Check a cluster file, without the store or any node", Args: arguments(1, 1)}
	format := outputFlag(c, "print the cluster as it was understood", "json")
	strict := c.Flags().Bool("strict", false, "fail on warnings too")
	c.RunE = func(_ *cobra.Command, args []string) error {
		cluster, warnings, err := a.loadFile(args[0])
		switch {
		case err != nil:
			return err
		case *strict && warnings > 0:
			return fmt.Errorf("%s has %s, and --strict is set", args[0], count(warnings, "warning"))
		case format.value == "json":
			text, err := encodeJSON(cluster, "  ") // It is a cluster file, so it keeps its passwords.
			if err == nil {
				_, err = io.WriteString(a.stdout, text)
			}
			return err
		}
		planes := len(cluster.ControlPlanes())
		a.line(markDone, "%s is valid: cluster %s, with %s and %s",
			args[0], cluster.Name, count(planes, "control plane"), count(len(cluster.Nodes)-planes, "worker"))
		return nil
	}
	return c
}

// loadFile reads a cluster file, and prints each of its problems.
func (a *app) loadFile(path string) (cluster *slipway.Cluster, warned int, err error) {
	cluster, warnings, err := clusterfile.Load(path)
	for _, warning := range warnings {
		a.say("warning: %s", oneLine(warning.String()))
	}
	if problems, ok := errors.AsType[clusterfile.Problems](err); ok {
		for _, problem := range problems {
			a.say("%s", oneLine(problem.String()))
		}
		err = fmt.Errorf("%s has %s", path, count(len(problems), "error"))
	}
	return cluster, len(warnings), err
}
