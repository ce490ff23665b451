package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/state"
)

// allNodes returns the nodes of the file, and then those that have left it but are not cleaned yet.
func allNodes(st *state.State) []slipway.Node {
	var nodes []slipway.Node
	if st.Cluster != nil {
		nodes = slices.Clone(st.Cluster.Nodes)
	}
	left := maps.Clone(st.Roster)
	for _, n := range nodes {
		delete(left, n.Address)
	}
	for _, address := range slices.Sorted(maps.Keys(left)) {
		nodes = append(nodes, left[address].Node())
	}
	return nodes
}

func findNode(st *state.State, addressOrName string) (slipway.Node, error) {
	known := slipway.Cluster{Nodes: allNodes(st)}
	node, found := known.FindNode(addressOrName)
	if !found {
		return node, fmt.Errorf("the cluster has no node with the name or address %q", addressOrName)
	}
	return node, nil
}

func (s *session) hostKeyDialer(st *state.State) *ssh.Dialer {
	return fleet.NewDialer(ssh.Options{Settings: st.Cluster.SSH, Pins: s.store, Observer: true, Passphrases: s.passphrases})
}

// An sshHost is a node or a bastion.
type sshHost struct {
	ssh.Host
	label string
}

// sshHosts returns the nodes, and then the bastions on the way to them.
func sshHosts(dialer *ssh.Dialer, nodes []slipway.Node) ([]sshHost, error) {
	var hosts, bastions []sshHost
	for _, n := range nodes {
		way, err := dialer.Hosts(ssh.TargetOf(n))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.Name(), err)
		}
		hosts = append(hosts, sshHost{way[0], n.Name()})
		for _, b := range way[1:] {
			if !slices.ContainsFunc(bastions, func(h sshHost) bool { return h.Name == b.Name }) {
				bastions = append(bastions, sshHost{b, "(bastion)"})
			}
		}
	}
	return append(hosts, bastions...), nil
}

// findSSHHost finds a node, a bastion, or another machine whose key `ckecli ssh` has pinned.
func (s *session) findSSHHost(ctx context.Context, dialer *ssh.Dialer, st *state.State, name string) (sshHost, error) {
	name = slipway.CanonicalAddress(name)
	node, err := findNode(st, name)
	if err != nil {
		hosts, _ := sshHosts(dialer, allNodes(st)) // A node without a route is not what was asked about.
		if i := slices.IndexFunc(hosts, func(h sshHost) bool { return h.Name == name }); i >= 0 {
			return sshHost{hosts[i].Host, name}, nil
		}
		if _, unpinned := s.store.HostKey(ctx, name); unpinned != nil {
			return sshHost{}, err
		}
		node.Address = name
	}
	hosts, err := sshHosts(dialer, []slipway.Node{node})
	if err != nil {
		return sshHost{}, err
	}
	return hosts[0], nil
}

func (a *app) hostKeyList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the host keys that are trusted for each node", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			st, err := s.readCluster(ctx)
			if err != nil {
				return err
			}
			dialer := s.hostKeyDialer(st)
			hosts, err := sshHosts(dialer, allNodes(st))
			if err != nil {
				return err
			}
			rows := [][]string{{"NODE", "ADDRESS", "TYPE", "FINGERPRINT", "SOURCE"}}
			for _, h := range hosts {
				keys, err := dialer.Trusted(ctx, h.Host)
				if err != nil {
					return fmt.Errorf("%s: %w", h.label, err)
				}
				if len(keys) == 0 {
					rows = append(rows, []string{h.label, h.Name, "-", "-", "none yet"})
				}
				for _, key := range keys {
					source := key.Source()
					if key.Authority {
						source += " (authority)"
					}
					rows = append(rows, []string{h.label, h.Name, key.Type, key.Fingerprint, source})
				}
			}
			var p page
			p.table(rows)
			return p.writeTo(a.stdout)
		}),
	}
}

func (a *app) hostKeyAccept() *cobra.Command {
	c := &cobra.Command{Use: "accept NODE", Short: "Trust the host key that a node shows now, in place of its pinned one", Args: arguments(1, 1)}
	yes := c.Flags().BoolP("yes", "y", false, "trust the key without asking")
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		st, err := s.readCluster(ctx)
		if err != nil {
			return err
		}
		dialer := s.hostKeyDialer(st)
		host, err := s.findSSHHost(ctx, dialer, st, args[0])
		if err != nil {
			return err
		}
		return s.acceptHostKey(ctx, dialer, host, *yes)
	})
	return c
}

func (s *session) acceptHostKey(ctx context.Context, dialer *ssh.Dialer, host sshHost, yes bool) error {
	shown, err := dialer.Scan(ctx, host.Host)
	if err != nil {
		return fmt.Errorf("%s: %w", host.label, err)
	}
	trusted, err := dialer.Trusted(ctx, host.Host)
	if err != nil {
		// A damaged pin is among the things that this command mends.
		s.line(markWarning, "%s: %v", host.label, err)
	}
	trusted = slices.DeleteFunc(trusted, func(key ssh.TrustedKey) bool { return key.Authority })
	if slices.ContainsFunc(trusted, func(key ssh.TrustedKey) bool { return key.Fingerprint == shown.Fingerprint }) {
		s.line(markDone, "the key that %s shows is trusted already: %s %s", host.label, shown.Type, shown.Fingerprint)
		return nil
	}
	s.say("%s shows %s %s", host.label, shown.Type, shown.Fingerprint)
	for _, key := range trusted {
		if key.File != "" {
			return fmt.Errorf("%s holds another key for %s, and a pin would have no effect: replace that line", key.Source(), host.label)
		}
		s.say("Its pinned key is %s %s", key.Type, key.Fingerprint)
	}
	s.say("Compare it with what `ssh-keygen -l` prints for the host key on the machine: whoever holds it will get the node's secrets.")
	if err := s.confirm(ctx, yes, "Trust this key?"); err != nil {
		return err
	}
	if err := s.store.ReplaceHostKey(ctx, host.Name, shown.Text); err != nil {
		return err
	}
	s.line(markDone, "pinned the key of %s", host.label)
	_, err = s.store.RequestRefresh(ctx)
	return err
}
