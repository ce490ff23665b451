package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/remote"
	"github.com/slipway-k8s/slipway/internal/userfile"
)

const vaultInitPath = "ckecli vault init"

// localCommands run on this machine in spite of --host.
var localCommands = []string{"validate", "init", "schema", "bundle show", "completion", "scp"}

// commandName is the words that name c, such as "vault init".
func commandName(c *cobra.Command) string {
	return strings.TrimPrefix(c.CommandPath(), c.Root().Name()+" ")
}

// execute runs a command here, or on the control host that --host names.
func (a *app) execute(ctx context.Context, root *cobra.Command, args []string) error {
	if side, from := remote.Caller(); side != nil {
		a.files, a.calledFrom = userfile.NewClient(side), from
		return root.ExecuteContext(ctx)
	}
	args, err := fromSCP(args)
	if err != nil {
		return err
	}
	url, args := cutHost(args)
	if url == "" {
		return root.ExecuteContext(ctx)
	}
	host, err := remote.ParseHost(url)
	if err != nil {
		return err
	}
	a.hostGiven = true
	c, _, err := root.Find(args)
	if err == nil && c.Name() == "scp" {
		c.RunE = a.scpThrough(url)
	}
	if err != nil || c == root || slices.Contains(localCommands, commandName(c)) {
		root.SetArgs(args)
		return root.ExecuteContext(ctx)
	}
	if ca := os.Getenv("VAULT_CACERT"); ca != "" && c.CommandPath() == vaultInitPath {
		args = append([]string{"--cacert=" + ca}, args...) // It names a file of this machine. The user's own flag comes later, and wins.
	}
	if c.CommandPath() == dashboardCommand {
		args = append([]string{"--" + tunnelFlag + "=" + host.Destination()}, args...)
	}
	granted := grantFor(root, args)
	switch commandName(c) {
	case "support-bundle":
		if c.Flags().NArg() == 0 { // The name must be chosen here, to be granted.
			name := supportFileName()
			args, granted = append(args, name), grant{read: []string{name}, write: []string{name}}
		}
	case "logs":
		var stop context.CancelFunc
		ctx, stop = whileRead(ctx, a.stdout)
		defer stop()
	}
	code, err := host.Run(ctx, remote.Command{
		Args: args, Env: passedEnvironment(c), From: hostName(), Stdin: a.stdin, Stdout: a.stdout, Stderr: a.w,
		Side: func(conn io.ReadWriter) { userfile.Serve(conn, granted.allows) },
	})
	if err == nil && code != 0 {
		return exitCode(code)
	}
	return err
}

// cutHost takes --host out of the arguments. It goes by the scheme, since `vault ssh-privkey` has a --host of its own.
func cutHost(args []string) (url string, rest []string) {
	for i, arg := range args {
		if arg == "--" || arg == "ssh" { // What follows may be another program's.
			break
		}
		if strings.HasPrefix(arg, "--host="+remote.Scheme) {
			return strings.TrimPrefix(arg, "--host="), append(append([]string{}, args[:i]...), args[i+1:]...)
		}
		if arg == "--host" && i+1 < len(args) && strings.HasPrefix(args[i+1], remote.Scheme) {
			return args[i+1], append(append([]string{}, args[:i]...), args[i+2:]...)
		}
	}
	return "", args
}

// misplacedHost is the flag --host, which is parsed only when cutHost did not take it.
type misplacedHost struct{}

func (misplacedHost) String() string { return "" }
func (misplacedHost) Type() string   { return "URL" }
func (misplacedHost) Set(string) error {
	return errors.New("give it once, before the command, as " + remote.Scheme + "[user@]host[:port]")
}

func passedEnvironment(c *cobra.Command) (env []string) {
	names := []string{"TERM", "NO_COLOR", "CKE_INSTANCE"}
	if c.CommandPath() == vaultInitPath {
		names = append(names, "VAULT_ADDR", "VAULT_TOKEN", "VAULT_NAMESPACE")
	}
	for _, name := range names {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (a *app) serveRemote() *cobra.Command {
	return &cobra.Command{
		Use: remote.ServeCommand, Short: "Answer a ckecli that was given --host", Hidden: true, Args: arguments(0, 0),
		RunE: func(c *cobra.Command, _ []string) error { return remote.Serve(c.Context(), a.stdin, a.stdout) },
	}
}

func (a *app) readClusterFile(path string) (*slipway.Cluster, []clusterfile.Problem, error) {
	if a.calledFrom == "" {
		return clusterfile.Load(path)
	}
	file, err := a.files.Open(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the cluster file: %w", err)
	}
	defer func() { _ = file.Close() }()
	return clusterfile.LoadSent(path, file)
}

func (a *app) readTemplate(path string) (*slipway.Cluster, []clusterfile.Problem, error) {
	if a.calledFrom == "" {
		return clusterfile.LoadTemplate(path)
	}
	file, err := a.files.Open(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the template: %w", err)
	}
	defer func() { _ = file.Close() }()
	return clusterfile.LoadSentTemplate(path, file)
}

func (a *app) readManifests(path string) ([]manifest.Document, error) {
	if path == manifest.Stdin {
		return manifest.Load(path, a.stdin)
	}
	return a.files.Manifests(path)
}
