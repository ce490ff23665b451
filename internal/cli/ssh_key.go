package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/sshkey"
	"github.com/slipway-k8s/slipway/internal/store"
)

// sshKeyOutput is the JSON of `ssh-key`. Next or Old is there while a regeneration is unfinished.
type sshKeyOutput struct {
	sshkey.Public
	Next sshkey.Public `json:"next,omitzero"`
	Old  sshkey.Public `json:"old,omitzero"`
}

func (a *app) sshKey() *cobra.Command {
	c := &cobra.Command{
		Use: "ssh-key", Short: "Print the cluster's own public SSH key, or replace it on every node", Args: arguments(0, 0),
		Long: `Print the cluster's own public SSH key and its fingerprints. The first use makes the key.

Slipway offers it at every login, beside ssh.key_files and the ssh-agent. With --regenerate, a new key is
installed and proved on every node before the old one goes. If that is cut off, run it again.`,
		Example: `  ckecli ssh-key | head -1
  ckecli ssh-key --regenerate`,
	}
	format := outputFlag(c, "the format (default text)", "text", "json")
	regenerate := c.Flags().Bool("regenerate", false, "replace the key on every node, or finish doing so")
	yes := c.Flags().BoolP("yes", "y", false, "replace the key without asking, though no cluster is stored")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		authority, err := pki.Open(ctx, s.store, s.config.KeyFile)
		if err != nil {
			return err
		}
		keys, err := authority.EnsureSSHKeys(ctx)
		if err == nil && *regenerate {
			keys, err = s.regenerateSSHKey(ctx, authority, keys, *yes)
		}
		if err != nil {
			return err
		}
		return s.printSSHKey(keys, format.value == "json")
	})
	return c
}

func (s *session) printSSHKey(keys pki.SSHKeys, asJSON bool) error {
	const unfinished = "a regeneration is unfinished: run `ckecli ssh-key --regenerate`"
	out := sshKeyOutput{Public: sshkey.Describe(keys.Current)}
	if keys.Next != nil {
		out.Next = sshkey.Describe(keys.Next)
		s.line(markWarning, "%s; the next key is %s", unfinished, out.Next.Key)
	}
	if keys.Old != nil {
		out.Old = sshkey.Describe(keys.Old)
		s.line(markWarning, "%s; the old key is %s", unfinished, out.Old.Key)
	}
	if asJSON {
		return writeJSON(s.stdout, out, "  ")
	}
	md5, sha256 := out.Fingerprints.MD5, out.Fingerprints.SHA256
	_, err := fmt.Fprintf(s.stdout, "%s\n\n%s\n%s\n\n%s\n%s\n", out.Key, sha256.Hash, sha256.Randomart, md5.Hash, md5.Randomart)
	return err
}

func (s *session) regenerateSSHKey(ctx context.Context, authority *pki.Authority, keys pki.SSHKeys, yes bool) (pki.SSHKeys, error) {
	st, err := s.store.ReadState(ctx)
	if err != nil {
		return keys, err
	}
	var settings slipway.SSH
	var leaving []slipway.Node
	if st.Cluster != nil {
		settings, leaving = st.Cluster.SSH, allNodes(st)[len(st.Cluster.Nodes):]
	} else {
		s.line(markWarning, "no cluster is stored, so no machine gets the new key, and one that has only the old key will be out of reach")
		if err := s.confirm(ctx, yes, "Replace the key?"); err != nil {
			return keys, err
		}
	}
	voice, release, err := s.actAsLeader(ctx)
	if err != nil {
		return keys, err
	}
	defer release()
	if keys.Next != nil || keys.Old != nil {
		s.line(markDoing, "going on with the regeneration that was begun earlier")
	}
	s.setLive("replacing the SSH key")
	defer s.setLive("")
	keys, err = sshkey.Regeneration{
		Authority: authority,
		Hosts:     fleet.NewVisitor(fleet.Options{Caller: voice.Caller, Pins: s.store, Keys: authority.LoginKeys, Passphrases: s.passphrases, Agent: s.storedAgent(ctx)}, settings),
		Nodes: func(ctx context.Context) ([]slipway.Node, error) {
			st, err := s.store.ReadState(ctx)
			if err != nil || st.Cluster == nil {
				return nil, err
			}
			return st.Cluster.Nodes, nil
		},
		Leaving: leaving,
		Report:  s.reportSSHKey,
	}.Run(ctx, keys)
	if err != nil {
		return keys, err
	}
	s.line(markDone, "replaced the SSH key; update any copy of the old one, as in cloud-init")
	// A controller that a node had been refusing need not wait out its pause.
	_, err = s.store.RequestRefresh(ctx)
	return keys, err
}

func (s *session) reportSSHKey(node slipway.Node, outcome sshkey.Outcome, err error) {
	switch outcome {
	case sshkey.Proved:
		s.line(markDone, "%s accepts the new key", node.Name())
	case sshkey.Removed:
		s.line(markDone, "the old key is off %s", node.Name())
	case sshkey.StillAccepted:
		s.line(markWarning, "%s still accepts the old key, which is not in ~/.ssh/authorized_keys: take it out of sshd's other sources of keys", node.Name())
	case sshkey.LeftBehind:
		s.line(markWarning, "%s has left the cluster file, and may keep the old key: %v", node.Name(), err)
	case sshkey.Failed:
		s.line(markFailed, "%s: %v", node.Name(), err)
	}
}

// loginKeys is an ssh.KeySource for a command that can do without the key file.
func (s *session) loginKeys(ctx context.Context, address string) ([]gossh.Signer, error) {
	authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return authority.LoginKeys(ctx, address)
}
