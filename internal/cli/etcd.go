package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/etcdclient"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/userfile"
	"github.com/slipway-k8s/slipway/server"
)

func (a *app) etcd() *cobra.Command {
	return group("etcd", "Use, back up and restore the etcd that holds Kubernetes' data", a.etcdUserAdd(), a.etcdIssue(), a.etcdRootIssue(), a.etcdLocalBackup(),
		a.etcdStatus(), a.etcdRestore(), a.etcdRecover())
}

var errNoKeys = errors.New("the cluster has no keys yet; `ckecli apply` or the daemon makes them")

// withEtcd runs a command's work on the cluster's etcd.
func (s *session) withEtcd(ctx context.Context, run func(*etcdclient.Client) error) error {
	st, err := s.readCluster(ctx)
	if err != nil {
		return err
	}
	if !st.Trust.Exists() {
		return errNoKeys
	}
	authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
	if err != nil {
		return err
	}
	client, done, err := server.ReachEtcd(ctx, s.serverOptions(authority), st)
	if err != nil {
		return err
	}
	defer done()
	return run(client)
}

func (a *app) etcdUserAdd() *cobra.Command {
	return &cobra.Command{
		Use: "user-add NAME PREFIX", Short: "Add a user who may read and write the keys under a prefix", Args: arguments(2, 2),
		Example: "  ckecli etcd user-add cilium /cilium/\n  ckecli etcd issue cilium --output file",
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			name, prefix := args[0], args[1]
			switch {
			case name == "" || prefix == "":
				return errors.New("NAME and PREFIX must not be empty")
			case name == "root" || name == "backup":
				return fmt.Errorf("the name %s is reserved; choose another", name)
			}
			return s.withEtcd(ctx, func(client *etcdclient.Client) error { return client.AddUser(ctx, name, prefix) })
		}),
	}
}

const etcdOutputUsage = "print JSON (the default), or write three files in the current folder"

func (a *app) etcdIssue() *cobra.Command {
	c := &cobra.Command{Use: "issue NAME", Short: "Make a client certificate for a user of etcd", Args: arguments(1, 1)}
	ttl := ttlFlag(c, 87600*time.Hour)
	format := outputFlag(c, etcdOutputUsage, "json", "file")
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		return s.issueForEtcd(ctx, args[0], *ttl, format.value == "file")
	})
	return c
}

func (a *app) etcdRootIssue() *cobra.Command {
	c := &cobra.Command{Use: "root-issue", Short: "Make a client certificate for etcd's root, which lasts an hour", Args: arguments(0, 0)}
	format := outputFlag(c, etcdOutputUsage, "json", "file")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		return s.issueForEtcd(ctx, "root", time.Hour, format.value == "file")
	})
	return c
}

type etcdCredentials struct {
	Certificate string `json:"certificate"`
	Key         string `json:"private_key"`
	CA          string `json:"ca_certificate"`
}

func (s *session) issueForEtcd(ctx context.Context, name string, ttl time.Duration, toFiles bool) error {
	switch {
	case name == "":
		return errors.New("NAME must not be empty")
	case ttl <= 0:
		return fmt.Errorf("--ttl must be positive, not %s", ttl)
	case toFiles && !namesEtcdFiles(name):
		return fmt.Errorf("the files cannot be named after %q; use --output json", name)
	}
	pair, ca, err := s.issue(ctx, service.CAEtcdClient, service.CAServer, service.Identity{CommonName: name, Client: true}, ttl)
	if err != nil {
		return err
	}
	issued := etcdCredentials{string(pair.Certificate), string(pair.Key), string(ca)}
	if toFiles {
		return issued.save(s.files, name, s.stdout)
	}
	return writeJSON(s.stdout, issued, "  ")
}

func namesEtcdFiles(user string) bool {
	return user != "ca" && !strings.Contains(user, "/") && oneLine(user) == user
}

func etcdFiles(user string) (ca, certificate, key string) {
	return "etcd-ca.crt", "etcd-" + user + ".crt", "etcd-" + user + ".key"
}

func (c etcdCredentials) save(files userfile.Files, name string, stdout io.Writer) error {
	ca, certificate, key := etcdFiles(name)
	if err := userfile.Write(files, key, []byte(c.Key), 0o600); err != nil {
		return err
	}
	if err := errors.Join(userfile.Write(files, certificate, []byte(c.Certificate), 0o644), userfile.Write(files, ca, []byte(c.CA), 0o644)); err != nil {
		return err
	}
	_, err := fmt.Fprintln(stdout, "cert files: ", ca, certificate, key)
	return err
}
