package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

// maxPassword leaves room for the JSON keys and long tokens that cloud registries take as passwords.
const maxPassword = 16 << 10

func (a *app) credential() *cobra.Command {
	return group("credential", "Keep the logins to registries, the HTTP proxy and the bucket of backups", a.credentialSet(), a.credentialList(), a.credentialDelete())
}

func (a *app) credentialSet() *cobra.Command {
	c := &cobra.Command{
		Use: "set NAME --username USER", Short: "Seal and store a login, with the password from standard input", Args: arguments(1, 1),
		Long: `Seal and store a login, which cluster.yml then names as "credential: NAME".

The password is asked for on a terminal, and otherwise read from standard input. No command prints it again.`,
		Example: "  ckecli credential set hub --username robot < token.txt",
	}
	username := c.Flags().String("username", "", "the `user` to log in as")
	c.RunE = func(c *cobra.Command, args []string) error {
		ctx, name := c.Context(), args[0]
		if err := slipway.ValidateCredentialName(name); err != nil {
			return err
		}
		if *username == "" || strings.Contains(*username, ":") || strings.ContainsFunc(*username, unicode.IsControl) {
			return errors.New("--username must name a user, with no ':' or control character; the password goes to standard input")
		}
		password, err := a.readPassword(ctx, *username)
		if err != nil {
			return err
		}
		return a.withStore(ctx, func(s *session) error { return s.setCredential(ctx, name, *username, password) })
	}
	return c
}

func (a *app) readPassword(ctx context.Context, username string) (string, error) {
	var typed []byte
	var err error
	if fd, ok := terminal(a.stdin); ok {
		typed, err = a.askSecret(ctx, fd, "Password for "+username+": ")
	} else {
		typed, err = io.ReadAll(io.LimitReader(a.stdin, maxPassword+1))
	}
	password := strings.TrimRight(strings.TrimPrefix(string(typed), "\ufeff"), "\r\n")
	switch {
	case err != nil:
		return "", fmt.Errorf("read the password: %w", err)
	case password == "":
		return "", errors.New("the password is empty; give it on standard input")
	case len(typed) > maxPassword:
		return "", fmt.Errorf("the password is longer than %d KiB; check what standard input is", maxPassword>>10)
	case !utf8.ValidString(password) || strings.ContainsRune(password, 0):
		return "", errors.New("the password is not UTF-8 text; save it as UTF-8")
	}
	return password, nil
}

func (s *session) setCredential(ctx context.Context, name, username, password string) error {
	authority, err := pki.Open(ctx, s.store, s.config.KeyFile)
	if err != nil {
		return err
	}
	st, err := s.store.ReadState(ctx)
	if err != nil {
		return err
	}
	changed, err := authority.SetCredential(ctx, name, username, password)
	switch {
	case err != nil:
		return err
	case !changed:
		s.line(markDone, "credential %s is stored already", name)
	case st.Cluster != nil && slices.Contains(st.Cluster.PullCredentials(), name):
		s.line(markDone, "stored credential %s; it reaches the nodes in a rollout of containerd", name)
		s.noteIfLeaderless(ctx)
	default:
		s.line(markDone, "stored credential %s", name)
	}
	return nil
}

func usesCredential(st *state.State, name string) bool {
	return st.Cluster != nil && slices.Contains(st.Cluster.Credentials(), name)
}

func (a *app) credentialList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the stored logins, without their passwords", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			st, err := s.store.ReadState(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "USERNAME", "CHANGED", "IN USE"}}
			for _, name := range slices.Sorted(maps.Keys(st.Credentials)) {
				c, used := st.Credentials[name], "no"
				if usesCredential(st, name) {
					used = "yes"
				}
				rows = append(rows, []string{name, c.Username, c.ChangedAt.Format(time.RFC3339), used})
			}
			var p page
			p.table(rows)
			return p.writeTo(a.stdout)
		}),
	}
}

func (a *app) credentialDelete() *cobra.Command {
	return &cobra.Command{
		Use: "delete NAME", Short: "Forget a login that is no longer in use", Args: arguments(1, 1),
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			name := args[0]
			st, err := s.store.ReadState(ctx)
			if err != nil {
				return err
			}
			if _, stored := st.Credentials[name]; !stored {
				return fmt.Errorf("there is no credential %q; see `ckecli credential list`", name)
			}
			if err := s.checkUnused(ctx, st, name); err != nil {
				return err
			}
			if err := s.store.DeleteCredential(ctx, name); err != nil {
				return err
			}
			s.line(markDone, "deleted credential %s", name)
			return nil
		}),
	}
}

// checkUnused says what still needs a credential.
func (s *session) checkUnused(ctx context.Context, st *state.State, name string) error {
	if usesCredential(st, name) {
		return fmt.Errorf("the cluster file uses the credential %s; take it out of the file and apply that first", name)
	}
	template, err := s.store.SabakanTemplate(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if slices.Contains(template.Credentials(), name) {
		return fmt.Errorf("the sabakan template uses the credential %s; store a template without it first", name)
	}
	report, err := s.store.Report(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if node := st.NodeOnCredential(name, report.Status); node != "" {
		return fmt.Errorf("containerd on %s still has the credential %s, and needs it to go back; let the rollout finish, and see `ckecli status`", node, name)
	}
	return nil
}
