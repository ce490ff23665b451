package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/lab/conformance"
)

func conformanceCommand() *cobra.Command {
	var options conformance.Options
	var buildOnly bool
	cmd := &cobra.Command{
		Use:   "conformance",
		Short: "Run Kubernetes' conformance tests against a cluster that Slipway builds",
		Long: `Run the conformance tests of Kubernetes ` + conformance.KubernetesVersion + ` in a new lab named "conformance", which replaces any of that name.

Results are saved as they come. Without --focus, a run does the tests that have not passed yet.`,
		Example: `  cke-lab conformance
  cke-lab conformance --focus '\[sig-network\] DNS' --keep`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if buildOnly {
				programs, _, err := conformance.Build(cmd.Context(), options.Artifacts, cmd.ErrOrStderr())
				if err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), programs.Dir)
				}
				return err
			}
			if options.Binary, err = os.Executable(); err != nil {
				return err
			}
			options.Out = cmd.OutOrStdout()
			return conformance.Run(cmd.Context(), options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Artifacts, "artifacts", "", "folder of programs to fill and use (default: artifacts in the cache)")
	flags.StringVar(&options.Results, "results", "conformance", "folder for the results, junit.xml and the logs")
	flags.StringVar(&options.Focus, "focus", "", "run the tests whose names match this regular expression, even if they have passed")
	flags.IntVar(&options.Parallel, "parallel", 8, "tests to run at once")
	flags.BoolVar(&options.Fresh, "fresh", false, "forget earlier results")
	flags.BoolVar(&options.Keep, "keep", false, "leave the lab up afterwards")
	flags.BoolVar(&buildOnly, "build-only", false, "only build the programs, which needs no root, and print their folder")
	return cmd
}
