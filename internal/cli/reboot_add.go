package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/yamlfile"
)

const maxNodeList = 4 << 20

func (a *app) rebootAdd() *cobra.Command {
	c := &cobra.Command{
		Use: "add [NODE... | FILE | -]", Short: "Queue reboots, for all of the given nodes or for none",
		Long: `Queue reboots, for all of the given nodes or for none.

A node is given by its address or name. A file, or standard input as -, lists nodes apart by white space or commas.`,
		Example: "  ckecli reboot-queue add w1 192.0.2.12\n  ckecli reboot-queue add --all\n  ckecli reboot-queue add -l rack=7",
	}
	all := c.Flags().Bool("all", false, "queue every node")
	selector := c.Flags().StringP("selector", "l", "", "queue the nodes whose labels match, as for kubectl")
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		st, err := s.readCluster(ctx)
		if err != nil {
			return err
		}
		var words []string
		switch bySelector := c.Flags().Changed("selector"); {
		case *all && !bySelector && len(args) == 0:
			words, err = s.selectNodes(ctx, st, labels.Everything())
		case bySelector && !*all && len(args) == 0:
			words, err = s.nodesMatching(ctx, st, *selector)
		case len(args) > 0 && !*all && !bySelector:
			words, err = s.nodeWords(st.Cluster, args)
		default:
			err = errors.New("give either nodes, a file of nodes, --all or --selector")
		}
		if err != nil {
			return err
		}
		added := 0
		err = s.store.Enqueue(ctx, func(now *state.State) ([]state.Swap, error) {
			addresses, err := resolveNodes(now.Cluster, words)
			if err != nil {
				return nil, fmt.Errorf("nothing was queued: %w", err)
			}
			added = len(addresses)
			return now.AddReboots(addresses...), nil
		})
		if err != nil {
			return err
		}
		s.line(markDone, "queued %s", count(added, "reboot"))
		reboots.noteIfIdle(ctx, s, st)
		return nil
	})
	return c
}

func (s *session) nodesMatching(ctx context.Context, st *state.State, text string) ([]string, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	if selector.Empty() {
		// An unset variable in a script must not reboot the fleet.
		return nil, errors.New("--selector is empty; to queue every node, use --all")
	}
	return s.selectNodes(ctx, st, selector)
}

// selectNodes matches the labels of the Node objects. Without them a selector such as rack!=7 would match too much.
func (s *session) selectNodes(ctx context.Context, st *state.State, selector labels.Selector) (addresses []string, err error) {
	live := map[string]labels.Set{}
	if !selector.Empty() {
		status, _, err := s.clusterStatus(ctx)
		if err != nil {
			return nil, err
		}
		if status.Kubernetes.Unknown != "" {
			return nil, fmt.Errorf("the nodes' labels are not known: %s", status.Kubernetes.Unknown)
		}
		for _, n := range status.Nodes {
			live[n.Address] = n.Labels
		}
	}
	for _, n := range st.Cluster.Nodes {
		if selector.Matches(labels.Merge(live[n.Address], n.Labels)) {
			addresses = append(addresses, n.Address)
		}
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("no node matches %s", selector)
	}
	return addresses, nil
}

// nodeWords reads the arguments. A lone one that names no node is a file, as CKE has it.
func (s *session) nodeWords(cluster *slipway.Cluster, args []string) ([]string, error) {
	if _, isNode := cluster.FindNode(args[0]); isNode || len(args) > 1 {
		return args, nil
	}
	from := s.stdin
	if args[0] != "-" {
		file, err := s.files.Open(args[0])
		if err != nil {
			return nil, fmt.Errorf("%s is no node of the cluster, and no file of nodes: %w", args[0], err)
		}
		defer func() { _ = file.Close() }()
		from = file
	}
	text, err := io.ReadAll(io.LimitReader(from, maxNodeList+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", args[0], err)
	}
	if len(text) > maxNodeList {
		return nil, fmt.Errorf("%s is over %d MiB, which no list of nodes is", args[0], maxNodeList>>20)
	}
	var words []string
	for line := range strings.Lines(string(yamlfile.Normalize(text))) {
		line, _, _ = strings.Cut(line, "#")
		words = append(words, strings.Fields(strings.ReplaceAll(line, ",", " "))...)
	}
	return words, nil
}

// resolveNodes gives each node's address once, in order.
func resolveNodes(cluster *slipway.Cluster, words []string) (addresses []string, err error) {
	if cluster == nil {
		return nil, errNoCluster
	}
	known, taken := map[string]string{}, map[string]bool{}
	for _, n := range cluster.Nodes {
		known[n.Name()] = n.Address
	}
	for _, n := range cluster.Nodes {
		for _, address := range n.Addresses() {
			known[address.String()] = n.Address
		}
	}
	var unknown []string
	for _, word := range words {
		if address := known[slipway.CanonicalAddress(strings.ToLower(word))]; address == "" {
			unknown = append(unknown, word)
		} else if !taken[address] {
			addresses, taken[address] = append(addresses, address), true
		}
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("the cluster has no node %.64q (%d unknown in all); `ckecli status` lists the nodes", unknown[0], len(unknown))
	}
	return addresses, nil
}
