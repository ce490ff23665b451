package main

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/lab"
)

func upCommand() *cobra.Command {
	var options lab.Options
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Boot empty hosts, and write a cluster.yml for them",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Binary, err = os.Executable(); err != nil {
				return err
			}
			options.Progress = cmd.ErrOrStderr()
			l, err := lab.Up(cmd.Context(), options)
			if err != nil {
				return err
			}
			var summary strings.Builder
			for _, h := range l.Hosts {
				fmt.Fprintf(&summary, "  %-4s %-13s %s\n", h.Name, h.Role, strings.TrimSpace(h.Address+" "+h.SecondaryAddress))
			}
			cmd.PrintErrf("lab %q is up:\n%sits cluster file is %s\n", l.Name, summary.String(), l.Path(lab.ClusterFile))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&options.ControlPlanes, "control-planes", 3, "number of control planes: cp1, cp2, ...")
	flags.IntVar(&options.Workers, "workers", 2, "number of workers: w1, w2, ...")
	flags.IntVar(&options.Spare, "spare", 0, "number of hosts that cluster.yml leaves out: s1, s2, ...")
	flags.IntVar(&options.Subnets, "subnets", 1, "number of routed subnets to spread the hosts over")
	flags.StringVar((*string)(&options.IPFamily), "ip-family", string(lab.IPv4), "addresses of the hosts and the cluster: ipv4, ipv6 or dual")
	flags.StringVar(&options.KubernetesVersion, "kubernetes-version", lab.DefaultKubernetesVersion, "version for cluster.yml")
	flags.StringVar(&options.Artifacts, "artifacts", "", "folder of programs for cluster.yml (default: artifacts in the cache)")
	flags.StringSliceVar(&options.Debian12, "debian12", nil, "`hosts` that run Debian 12 and not 13, such as cp1,w1")
	flags.StringSliceVar(&options.OwnContainerd, "own-containerd", nil, "`hosts` that run Debian's containerd from the start")
	return cmd
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Remove the lab: its hosts, its folder, and the commands on its network",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return lab.Down(cmd.Context(), "") },
	}
}

func dirCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dir",
		Short: "Print the lab's folder",
		Args:  cobra.NoArgs,
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), l.Dir)
			return err
		}),
	}
}

// internalCommands are the processes that a lab consists of.
func internalCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use:    lab.KeeperCommand,
		Hidden: true,
		RunE: withLab(func(_ *cobra.Command, l *lab.Lab, _ []string) error {
			signal.Reset(os.Interrupt, syscall.SIGTERM) // A keeper has nothing to finish.
			return l.Keep()
		}),
	}, {
		Use:    lab.BootCommand,
		Hidden: true,
		RunE:   func(cmd *cobra.Command, _ []string) error { return lab.Boot(cmd.InOrStdin()) },
	}}
}
