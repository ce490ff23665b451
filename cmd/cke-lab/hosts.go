package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/lab"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run -- COMMAND [ARG...]",
		Short:   "Run a command on the lab's network, where cke, ckecli and kubectl need no flags",
		Example: "  cke-lab run -- kubectl get nodes",
		Args:    cobra.MinimumNArgs(1),
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
			signal.Reset(os.Interrupt, syscall.SIGTERM) // An early signal is meant for the command, and must not be lost.
			return l.Become(cmd.Context(), args)
		}),
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "exec HOST -- COMMAND [ARG...]",
		Short:   "Run a command as root on a host, without SSH",
		Example: "  cke-lab exec cp1 -- journalctl -u cke-etcd",
		Args:    cobra.MinimumNArgs(1),
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
			argv := args[1:]
			if len(argv) > 0 && argv[0] == "--" {
				argv = argv[1:]
			}
			if len(argv) == 0 {
				return errors.New("no command: write `cke-lab exec HOST -- COMMAND`")
			}
			code, err := l.RunOnHost(cmd.Context(), args[0], argv)
			if err == nil && code != 0 {
				return exitCode(code)
			}
			return err
		}),
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func hostCommands() []*cobra.Command {
	var commands []*cobra.Command
	for _, verb := range []struct {
		name, summary string
		act           func(*lab.Lab, context.Context, string) error
	}{
		{"stop", "Cut a host's power", (*lab.Lab).Stop},
		{"start", "Power a host on", (*lab.Lab).Start},
		{"reboot", "Shut a host down cleanly, and boot it again", (*lab.Lab).Reboot},
		{"wipe", "Reinstall a host, keeping its host key", (*lab.Lab).Wipe},
		{"cut", "Unplug a host's network cable", (*lab.Lab).Cut},
		{"heal", "Plug a host's network cable in", (*lab.Lab).Heal},
	} {
		commands = append(commands, &cobra.Command{
			Use:   verb.name + " HOST",
			Short: verb.summary,
			Args:  cobra.ExactArgs(1),
			RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
				return verb.act(l, cmd.Context(), args[0])
			}),
		})
	}
	return commands
}
