// Package cli is the program ckecli.
//
// Data goes to stdout, and all else to stderr. Text that came from a node or the store loses its control
// characters on the way, and a URL its password, unless a cluster file is what was asked for.
// A command that would destroy something asks first, and changes nothing if refused.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/slipway-k8s/slipway/internal/cli/logging"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/userfile"
	"github.com/slipway-k8s/slipway/internal/version"
)

// exitCode ends a command that has said all there is to say.
type exitCode int

const (
	exitDifferences exitCode = 2
	exitNoStatus    exitCode = 4
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

var errInterrupted = errors.New("interrupted")

// app is what all commands share.
type app struct {
	// passphrases is nil without a terminal.
	passphrases *ssh.Passphrases
	stdin       io.Reader
	stdout      io.Writer
	*console
	// files are those that the user names. Under --host they are on another machine.
	files userfile.Files
	// calledFrom is that machine's name, or empty.
	calledFrom string
	// hostGiven means that the store is on another machine, which --host names.
	hostGiven bool

	configPath, stateDir string
	instance             string
	strict               bool
	logFlags             logging.Flags
	log                  *slog.Logger
	logFile              *os.File
}

// Run runs one command and returns its exit code.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the program at once.

	a := &app{stdin: stdin, stdout: stdout, console: newConsole(stderr), files: userfile.Local{}, log: slog.New(slog.DiscardHandler)}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // With nil, cobra would read os.Args.
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := a.execute(ctx, root, args)
	if a.logFile != nil {
		defer func() { _ = a.logFile.Close() }()
	}
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	a.log.Error("the command failed", "error", err)
	a.say("Error: %v", err)
	return 1
}

// Command describes ckecli, for its manual.
func Command() *cobra.Command { return new(app).rootCommand() }

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ckecli",
		Short: "Build, change and inspect a Kubernetes cluster",
		Example: `  ckecli apply cluster.yml
  ckecli kubernetes issue > kubeconfig
  ckecli status`,
		Version: version.Version, SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(c *cobra.Command, _ []string) error {
			// A script's unset variable must not lead to another cluster.
			if c.Flags().Changed("instance") && a.instance == "" {
				return errors.New("--instance is empty: name an instance, or leave the flag out for the cluster of cke.service")
			}
			return a.openLog(c.Flags().Changed("loglevel"))
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.configPath, "config", "", "the `file` that says where the store is (default $CKE_CONFIG, or "+config.DefaultPath+" if it exists)")
	flags.StringVar(&a.stateDir, "state-dir", "", "the `folder` of the embedded store, its key and caches (default $CKE_STATE_DIR, or /var/lib/cke for root)")
	flags.StringVar(&a.instance, "instance", "", "work on the cluster of the unit cke@`NAME`, with its config file and state folder (default $CKE_INSTANCE)")
	flags.Var(misplacedHost{}, "host", "run the command on the control host at this `URL`: ssh://[user@]host[:port]")
	a.logFlags.Register(flags)
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, c.CommandPath())
	})

	constraints := group("constraints", "Set and show limits that are kept apart from the cluster file", a.constraintsSet(), a.constraintsShow())
	constraints.Aliases = []string{"cstr"}
	root.AddCommand(
		a.apply(), a.validate(), a.preflight(), a.plan(), a.status(), a.history(), a.leader(), a.retry(), a.pause(), a.resume(), a.reset(), a.sync(),
		group("cluster", "Store and read the cluster file", a.clusterSet(), a.clusterGet(), a.clusterHistory(), a.clusterRollback()),
		group("host-key", "List and accept the SSH host keys of nodes", a.hostKeyList(), a.hostKeyAccept()),
		a.sshKey(), a.credential(),
		a.ssh(), a.scp(), a.etcd(), a.images(), a.sabakan(),
		a.vault(), a.ca(),
		a.certs(), a.rotate(),
		group("kubernetes", "Get credentials for Kubernetes", a.kubernetesIssue()),
		a.resource(),
		a.handover(),
		a.storeCommands(), a.backupCommands(), a.serveRemote(),
		a.workloads(), a.export(), a.ping(), a.wait(), a.smokeTest(),
		a.initCluster(), a.schema(), a.bundle(), a.dashboard(), a.logs(), a.supportBundle(),
		a.rebootQueue(), a.repairQueue(), a.autoRepair(), constraints, a.completion(),
	)
	return root
}

// openLog leaves the log off unless a flag asks for it: commands speak for themselves.
func (a *app) openLog(levelGiven bool) (err error) {
	w := io.Discard
	if a.logFlags.File != "" {
		if a.logFile, err = os.OpenFile(a.logFlags.File, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return fmt.Errorf("--logfile: %w", err)
		}
		w = a.logFile
	} else if levelGiven {
		w = a.console
	}
	log, err := a.logFlags.New(w, "ckecli")
	if err != nil {
		return err
	}
	a.log = log
	klog.SetSlogLogger(log)
	return nil
}

// group prints its help when called alone, and refuses a command that it does not have.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	c := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(c *cobra.Command, _ []string) error { return c.Help() }}
	c.AddCommand(commands...)
	return c
}

// arguments accepts from least to most arguments, and otherwise shows how the command is used.
func arguments(least, most int) cobra.PositionalArgs {
	return func(c *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", c.UseLine())
		}
		return nil
	}
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func outputFlag(c *cobra.Command, usage string, allowed ...string) *choice {
	format := &choice{allowed: allowed}
	c.Flags().VarP(format, "output", "o", usage)
	_ = c.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return format
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use %s", strings.Join(c.allowed, " or "))
	}
	c.value = value
	return nil
}

func (a *app) completion() *cobra.Command {
	return &cobra.Command{
		Use: "completion [bash|zsh|fish]", Short: "Print a completion script, by default for bash",
		ValidArgs: []string{"bash", "zsh", "fish"}, Args: cobra.MatchAll(arguments(0, 1), cobra.OnlyValidArgs),
		RunE: func(c *cobra.Command, args []string) error {
			switch strings.Join(args, "") {
			case "zsh":
				return c.Root().GenZshCompletion(a.stdout)
			case "fish":
				return c.Root().GenFishCompletion(a.stdout, true)
			}
			return c.Root().GenBashCompletionV2(a.stdout, true)
		},
	}
}
