package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/recovery"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

type recoverFlags struct {
	from, keyFile, bastion string
	ssh                    slipway.SSH
	allowOlder             bool
	minEpoch               *int64
}

func (a *app) storeRecover() *cobra.Command {
	var f recoverFlags
	c := &cobra.Command{
		Use: "recover --from [USER@]NODE --key FILE", Short: "Fill an unused store from the sealed copy on a control plane", Args: arguments(0, 0),
		Long: `Fill an unused store from the sealed copy on a control plane, after the control host was lost.

It needs the cluster's key file, and an SSH login that is root or may sudo. It only reads the nodes. The store
comes up paused, and once a controller of it has reached a node, that node refuses the old store.`,
		Example: "  ckecli store recover --from ops@10.0.0.11 --key cke.key\n  ckecli store recover --from cp1 --key cke.key --ssh-key ~/.ssh/nodes --bastion ops@gate:2222",
	}
	flags := c.Flags()
	flags.StringVar(&f.from, "from", "", "a control plane, as `[USER@]NODE` with an address, a host name or a Host of ssh_config")
	flags.StringVar(&f.keyFile, "key", "", "the cluster's key `file`, which is copied into place (default: the one in place)")
	flags.IntVar(&f.ssh.Port, "ssh-port", 0, "the nodes' SSH `port` (default: that of ssh_config, or 22)")
	flags.StringArrayVar(&f.ssh.KeyFiles, "ssh-key", nil, "a private key `file` to log in with; may be repeated")
	flags.StringArrayVar(&f.ssh.ConfigFiles, "ssh-config", nil, "a `file` to read in place of ~/.ssh/config; may be repeated")
	flags.StringArrayVar(&f.ssh.KnownHostsFiles, "known-hosts", nil, "a `file` to read in place of ~/.ssh/known_hosts; may be repeated")
	flags.BoolVar(&f.ssh.StrictHostKeys, "strict-host-keys", false, "refuse a host that no known_hosts file vouches for")
	flags.StringVar(&f.bastion, "bastion", "", "reach the nodes through `[USER@]HOST[:PORT]`")
	flags.BoolVar(&f.allowOlder, "allow-older", false, "use the copy even if another control plane has a newer one")
	f.minEpoch = minEpochFlag(c)
	c.RunE = func(c *cobra.Command, _ []string) error {
		from, err := f.login()
		if err != nil {
			return err
		}
		return a.recoverStore(c.Context(), from, f)
	}
	return c
}

// login checks the flags for SSH, and completes f.ssh.
func (f *recoverFlags) login() (ssh.Target, error) {
	if f.from == "" {
		return ssh.Target{}, errors.New("name a control plane with --from [USER@]NODE")
	}
	user, address, err := (&logins{st: &state.State{}}).add(f.from)
	if err != nil {
		return ssh.Target{}, fmt.Errorf("--from: %w", err)
	}
	if f.ssh.Port < 0 || f.ssh.Port > math.MaxUint16 {
		return ssh.Target{}, fmt.Errorf("--ssh-port: %d is not a port from 1 to 65535", f.ssh.Port)
	}
	if f.bastion != "" {
		u, err := url.Parse("ssh://" + f.bastion)
		var port uint64
		if err == nil {
			port, err = strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16)
		}
		if err != nil || u.Path != "" || !hostSyntax.MatchString(u.Hostname()) {
			return ssh.Target{}, fmt.Errorf("--bastion: %q is not [USER@]HOST[:PORT]", f.bastion)
		}
		f.ssh.Bastion = slipway.Bastion{Host: u.Hostname(), User: u.User.Username(), Port: int(port)}
	}
	return ssh.Target{Address: address, User: strings.TrimSuffix(user, "@")}, nil
}

func (a *app) recoverStore(ctx context.Context, from ssh.Target, f recoverFlags) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	f.keyFile = cmp.Or(f.keyFile, cfg.KeyFile)
	key, err := pki.ReadCopyKey(f.keyFile)
	if err != nil {
		return fmt.Errorf("--key: %w", err)
	}
	a.allowPassphrases(ctx)
	reader := recovery.Reader{SSH: ssh.Options{Settings: f.ssh, Passphrases: a.passphrases}, Key: key}
	found, epoch, err := a.findCopy(ctx, reader, from, f)
	if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}

	m, err := store.OpenMover(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }() // Every write was acknowledged before.
	// The copy may lack the last changes, which a controller would roll back.
	err = m.Import(ctx, found.Copy, store.ImportOptions{MinEpoch: max(*f.minEpoch, epoch+1), Pause: true, Accepted: func() error {
		return placeKey(cfg.KeyFile, []byte(pki.KeyFileText(key)))
	}})
	if err != nil {
		return err
	}
	a.line(markDone, "recovered %s into %s, from %s as of %s", count(len(found.Copy.Entries), "key"), m, found.Copy.Source, found.Label.Time.Format(time.RFC3339))
	a.warnOfMissingFiles(ctx, cfg)
	a.line(markWarning, "the copy lacks whatever was stored after that, so this store is paused")
	a.say("Next, stop any controller of the old store, read `ckecli plan`, and run `ckecli resume`. Then start `cke`, or run `ckecli wait`.")
	return nil
}

// findCopy also returns the highest epoch that any control plane's copy has.
func (a *app) findCopy(ctx context.Context, reader recovery.Reader, from ssh.Target, f recoverFlags) (found recovery.Found, epoch int64, err error) {
	a.setLive("reading the control planes' copies of the store")
	defer a.setLive("")
	switch found, err = reader.Read(ctx, from); {
	case errors.Is(err, ssh.ErrNoCopy):
		return found, 0, fmt.Errorf("%s: %w: only control planes do, and only in a cluster that has a key file, which one that began with Vault has not", from.Address, err)
	case errors.Is(err, storefile.ErrWrongKey):
		return found, 0, fmt.Errorf("%s is not the key that seals the copy on %s: use the cke.key of that cluster's control host", f.keyFile, from.Address)
	case errors.Is(err, storefile.ErrDamaged):
		return found, 0, fmt.Errorf("%s: %w; try another control plane", from.Address, err)
	case err != nil:
		return found, 0, fmt.Errorf("%s: %w", from.Address, err)
	}
	peers, err := reader.Peers(ctx, found, from)
	if err != nil {
		return found, 0, err
	}
	for _, p := range peers {
		if p.Err != nil {
			a.line(markWarning, "cannot compare with the copy on %s: %v", p.Node().Name(), p.Err)
		}
	}
	newest, exists := found.Newest(peers)
	if exists {
		newer := fmt.Sprintf("%s has a newer copy (%s) than %s (%s)", newest.Node().Name(), newest.Label.Time.Format(time.RFC3339), from.Address, found.Label.Time.Format(time.RFC3339))
		if !f.allowOlder {
			return found, 0, fmt.Errorf("%s: use --from %s, or add --allow-older", newer, strings.TrimPrefix(cmp.Or(from.User, newest.User)+"@", "@")+cmp.Or(newest.SSH.Host, newest.Address))
		}
		a.line(markWarning, "%s", newer)
	}
	return found, newest.Label.Epoch, nil
}

// warnOfMissingFiles names the paths of the lost machine that the stored cluster file relies on.
func (a *app) warnOfMissingFiles(ctx context.Context, cfg config.Config) {
	s, err := store.Open(ctx, cfg)
	if err != nil {
		return // The next command says why.
	}
	defer func() { _ = s.Close() }()
	st, err := s.ReadState(ctx)
	if err != nil || st.Cluster == nil {
		return
	}
	c := st.Cluster
	paths := slices.Concat(c.SSH.KeyFiles, c.SSH.KnownHostsFiles, c.SSH.ConfigFiles, []string{c.SSH.Bastion.KeyFile, c.Artifacts.Directory})
	for _, n := range c.Nodes {
		paths = append(paths, n.SSH.KeyFile)
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if _, err := os.Stat(ssh.ExpandHome(path)); path != "" && err != nil {
			a.line(markWarning, "the cluster file names %s, which this machine lacks: put it there, or store a cluster file with another path", path)
		}
	}
}
