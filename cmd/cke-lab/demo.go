package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/lab/demo"
)

func demoCommand() *cobra.Command {
	var options demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Boot five hosts, build a cluster on them, and run a pod",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Binary, err = os.Executable(); err != nil {
				return err
			}
			options.Out = cmd.OutOrStdout()
			return demo.Run(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&options.Artifacts, "artifacts", "", "folder of programs to fill and use (default: artifacts in the cache)")
	return cmd
}
