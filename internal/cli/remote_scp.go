package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// scpVariable tells a ckecli that scp has started it in place of ssh, and holds the flags that lead to the store.
const scpVariable = "CKE_SCP_FLAGS"

// scpThrough is `scp` under --host. The files are here and the keys there, so this machine's scp runs over `ckecli --host URL ssh`.
func (a *app) scpThrough(url string) func(*cobra.Command, []string) error {
	return func(c *cobra.Command, files []string) error {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		toStore := []string{"--host", url, "--config=" + a.configPath, "--state-dir=" + a.stateDir}
		if a.instance != "" {
			toStore = append(toStore, "--instance="+a.instance)
		}
		flags, err := json.Marshal(toStore)
		if err != nil {
			return err
		}
		args := []string{"-3", "-S", self}
		if recursive, _ := c.Flags().GetBool("recursive"); recursive {
			args = append(args, "-r")
		}
		scp := exec.CommandContext(c.Context(), "scp", slices.Concat(args, []string{"--"}, files)...)
		scp.Env = append(os.Environ(), scpVariable+"="+string(flags))
		scp.Stdin, scp.Stdout, scp.Stderr = a.stdin, a.stdout, a.w
		scp.Cancel = func() error { return scp.Process.Signal(syscall.SIGTERM) }
		if err := scp.Run(); err != nil && c.Context().Err() == nil {
			return fmt.Errorf("scp: %w", err)
		}
		return c.Context().Err()
	}
}

// fromSCP turns what scp passes to ssh, OPTIONS -- HOST COMMAND, into arguments of ckecli. Others stay as they are.
func fromSCP(args []string) ([]string, error) {
	encoded := os.Getenv(scpVariable)
	if encoded == "" {
		return args, nil
	}
	_ = os.Unsetenv(scpVariable) // An ssh_config may run ckecli too.
	var flags []string
	end := slices.Index(args, "--")
	if json.Unmarshal([]byte(encoded), &flags) != nil || end < 0 || len(args) != end+3 {
		return nil, fmt.Errorf("this scp calls ssh in an unknown way: %s", strings.Join(args, " "))
	}
	options, node, command := args[:end], args[end+1], args[end+2:]
	if i := slices.Index(options, "-l"); i >= 0 && i+1 < len(options) {
		node = options[i+1] + "@" + node
	}
	if slices.Contains(options, "-s") {
		command = []string{"-s", command[0]}
	}
	return slices.Concat(flags, []string{"ssh", "--", node}, command), nil
}
