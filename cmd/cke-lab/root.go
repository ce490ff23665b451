package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "cke-lab",
		Short: "Run hosts with real systemd and sshd on this machine",
		Long: `Run hosts with real systemd and sshd on this machine. It needs root.

CKE_LAB names the lab (default "default"), so that several can run side by side.
CKE_CACHE_DIR holds the host image, the artifacts and the labs (default ~/.cache/slipway).`,
		Example: `  cke-lab up
  cke-lab run -- ckecli apply "$(cke-lab dir)/cluster.yml"
  cke-lab run -- kubectl get nodes
  cke-lab down`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		demoCommand(),
		conformanceCommand(),
		upCommand(),
		downCommand(),
		dirCommand(),
		runCommand(),
		execCommand(),
		supply.Command(),
	)
	root.AddCommand(hostCommands()...)
	root.AddCommand(internalCommands()...)
	return root
}

// openLab opens the lab that CKE_LAB names.
func openLab() (*lab.Lab, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return lab.Open("", self)
}

// withLab makes a command's body from a function of the open lab.
func withLab(body func(cmd *cobra.Command, l *lab.Lab, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		l, err := openLab()
		if err != nil {
			return err
		}
		return body(cmd, l, args)
	}
}
