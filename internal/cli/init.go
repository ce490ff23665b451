package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/clusterschema"
	"github.com/slipway-k8s/slipway/internal/hostlist"
	"github.com/slipway-k8s/slipway/internal/starter"
	"github.com/slipway-k8s/slipway/internal/userfile"
)

func (a *app) initCluster() *cobra.Command {
	var (
		request starter.Request
		lists   []string
		output  string
		force   bool
	)
	c := &cobra.Command{
		Use: "init [[USER@]ADDRESS[:PORT]...]", Short: "Write a first cluster.yml from a list of hosts",
		Long: `Write a first cluster.yml from a list of hosts. It contacts no host, and needs no store.

Hosts are IP addresses, between spaces, commas or line ends. As in /etc/hosts, a name may follow an address,
and # begins a comment. The first hosts become the control planes. Without any host or --file, the list
is read from standard input.`,
		Example: `  ckecli init --user ops 192.0.2.11 192.0.2.12 192.0.2.13
  ckecli init --name prod --file hosts.txt
  getent hosts cp1 cp2 cp3 worker1 | ckecli init --user ops`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := c.Flags()
	flags.StringArrayVarP(&lists, "file", "f", nil, "read hosts from this `file`, or - for standard input; may be repeated")
	flags.StringVarP(&output, "output", "o", "cluster.yml", "the `file` to write, or - for standard output")
	flags.BoolVar(&force, "force", false, "replace that file if it exists")
	flags.StringVar(&request.Name, "name", "kubernetes", "the cluster's `name`, which cannot change later")
	flags.StringVarP(&request.User, "user", "u", "", "the SSH `login` for hosts that name none (default your own name)")
	flags.StringArrayVarP(&request.KeyFiles, "key-file", "i", nil, "a private key `file` to log in with; may be repeated (default the usual keys and the ssh-agent)")
	flags.IntVar(&request.ControlPlanes, "control-planes", 0, "the `number` of control planes (default 1; 3 from three hosts, and 5 from fifty)")
	flags.StringVar(&request.ServiceSubnet, "service-subnet", "", "the `subnet` for Services (default a private one, clear of the hosts)")
	flags.StringVar(&request.PodSubnet, "pod-subnet", "", "the `subnet` for pods (default a private one, clear of the hosts)")
	flags.StringVar(&request.KubernetesVersion, "kubernetes-version", "", "a minor or a `release` (default the newest at the first apply)")
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		switch {
		case flags.Changed("control-planes") && request.ControlPlanes < 1:
			return errors.New("--control-planes: a cluster needs at least one")
		case output == "":
			return errors.New("--output: name a file, or - for standard output")
		case output != "-" && !force && exists(output): // Better said before a list is pasted than after.
			return alreadyThere(output)
		}
		if request.Hosts, err = a.readHosts(c.Context(), args, lists); err != nil {
			return err
		}
		if request.KeyFiles, err = a.absoluteKeyFiles(request.KeyFiles); err != nil {
			return err
		}
		guessUser := !flags.Changed("user")
		if guessUser {
			request.User = ownLogin()
		}
		if exists(clusterschema.InstalledPath) {
			request.SchemaPath = clusterschema.InstalledPath
		}
		file, err := starter.Make(request)
		if err != nil {
			return a.nothingWritten(err)
		}
		if err := a.writeFirstFile(output, file.Text, force); err != nil {
			return err
		}
		if guessUser && slices.ContainsFunc(request.Hosts, func(h hostlist.Host) bool { return h.User == "" }) {
			file.Warnings = append(file.Warnings, fmt.Sprintf("the SSH login is your own name, %s, where a host names none; --user sets another", request.User))
		}
		a.reportFirstFile(output, file)
		return nil
	}
	return c
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// absoluteKeyFiles is needed since a relative path in the file would start at the file's folder.
func (a *app) absoluteKeyFiles(paths []string) (absolute []string, err error) {
	for _, path := range paths {
		if path != "" && !strings.HasPrefix(path, "~/") {
			if path, err = filepath.Abs(path); err != nil {
				return nil, fmt.Errorf("--key-file: %w", err)
			}
			if !exists(path) {
				a.line(markWarning, "--key-file: %s is not on this machine; it must be where the controller runs", path)
			}
		}
		absolute = append(absolute, path)
	}
	return absolute, nil
}

// nothingWritten prints mistakes, which are one a line.
func (a *app) nothingWritten(mistakes error) error {
	if !strings.Contains(mistakes.Error(), "\n") {
		return mistakes
	}
	a.say("%v", mistakes)
	return errors.New("nothing was written; correct the mistakes above")
}

func alreadyThere(path string) error {
	return fmt.Errorf("%s exists, and was left as it is; name another file with --output, or replace it with --force", path)
}

func (a *app) writeFirstFile(path string, text []byte, force bool) error {
	if path == "-" {
		_, err := a.stdout.Write(text)
		return err
	}
	// Claiming the name first keeps a file that has appeared since the command began.
	claim, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	switch {
	case errors.Is(err, fs.ErrExist) && force:
		old, err := os.Lstat(path)
		if err != nil {
			return err
		}
		return userfile.Write(userfile.Local{}, path, text, old.Mode().Perm())
	case errors.Is(err, fs.ErrExist):
		return alreadyThere(path)
	case err != nil:
		return fmt.Errorf("write the cluster file: %w", err)
	}
	_, err = claim.Write(text)
	if err = errors.Join(err, claim.Close()); err != nil {
		return errors.Join(fmt.Errorf("write the cluster file: %w", err), os.Remove(path))
	}
	return nil
}

func (a *app) reportFirstFile(path string, file starter.File) {
	for _, warning := range file.Warnings {
		a.line(markWarning, "%s", warning)
	}
	if path == "-" {
		return
	}
	c := file.Cluster
	planes := len(c.ControlPlanes())
	a.line(markDone, "wrote %s: cluster %s, with %s and %s", path, c.Name, count(planes, "control plane"), count(len(c.Nodes)-planes, "worker"))
	a.say("Services get %s and pods %s. If your network uses either, change it in the file now.", c.ServiceSubnet, c.PodNetwork.Subnet)
	a.say(`Next:
  ckecli preflight %[1]s   # check the hosts
  ckecli apply %[1]s       # build the cluster
  ckecli kubernetes issue > kubeconfig
Each user has a store of their own, and the daemon uses root's: if it is to look after this cluster, run these as root.`, pathToPaste(path))
}

var plainPath = regexp.MustCompile(`^[\w./-]+$`)

// pathToPaste returns a path as one word of a shell that is no flag.
func pathToPaste(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if plainPath.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
