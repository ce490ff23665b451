package cli

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/state"
)

func (a *app) ssh() *cobra.Command {
	return &cobra.Command{
		Use: "ssh [USER@]NODE [COMMAND...]", Short: "Run ssh with the cluster's keys", Args: arguments(1, math.MaxInt),
		Example: "  ckecli ssh cp1\n  ckecli ssh w1 -- sudo journalctl -u cke-kubelet",
		RunE: func(c *cobra.Command, args []string) error {
			return a.runOpenSSH(c.Context(), "ssh", func(l *logins) ([]string, error) {
				user, address, err := l.add(args[0])
				return append([]string{user + address}, args[1:]...), err
			})
		},
	}
}

// logins gathers the hosts that a command line names.
type logins struct {
	st      *state.State
	targets []ssh.Target
}

var hostSyntax = regexp.MustCompile(`^[0-9A-Za-z_:][0-9A-Za-z_.:-]*$`)

// add reads [USER@]NODE. The user that it returns ends in @, or is empty if the word names none.
func (l *logins) add(word string) (user, address string, err error) {
	at := strings.LastIndexByte(word, '@')
	user, address = word[:at+1], strings.Trim(word[at+1:], "[]")
	if !hostSyntax.MatchString(address) || user == "@" || strings.HasPrefix(user, "-") {
		return "", "", fmt.Errorf("%q is not [USER@]NODE, with a node's name or an address", word)
	}
	target := ssh.Target{Address: slipway.CanonicalAddress(address)}
	if node, err := findNode(l.st, address); err == nil {
		target = ssh.TargetOf(node)
	}
	if !slices.Contains(l.targets, target) {
		l.targets = append(l.targets, target)
	}
	return user, target.Address, nil
}

// runOpenSSH lets go of the store before the program starts, since a login may last for days.
func (a *app) runOpenSSH(ctx context.Context, program string, rewrite func(*logins) ([]string, error)) error {
	path, err := exec.LookPath(program)
	if err != nil {
		return fmt.Errorf("%w; install OpenSSH's client", err)
	}
	var args []string
	var access *ssh.OpenSSH
	err = a.withStore(ctx, func(s *session) (err error) {
		var l logins
		if l.st, err = s.store.ReadState(ctx); err != nil {
			return err
		}
		if args, err = rewrite(&l); err != nil {
			return err
		}
		var settings slipway.SSH
		if l.st.Cluster != nil {
			settings = l.st.Cluster.SSH
		}
		access, err = fleet.NewDialer(ssh.Options{Settings: settings, Pins: s.store, Keys: s.loginKeys, Passphrases: s.passphrases}).OpenSSH(ctx, l.targets...)
		return err
	})
	if err != nil {
		return err
	}
	defer access.Close()

	cmd := exec.CommandContext(ctx, path, slices.Concat(access.Options, args)...)
	cmd.Env = append(os.Environ(), access.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.stdin, a.stdout, a.w
	// Killed outright, ssh would leave the terminal raw.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	if err = cmd.Run(); err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	const loginFailed = 255
	if cmd.ProcessState.ExitCode() == loginFailed {
		for _, problem := range access.Problems {
			a.line(markWarning, "%s", problem)
		}
		if err := access.CheckHosts(ctx); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s: %w", program, err)
}
