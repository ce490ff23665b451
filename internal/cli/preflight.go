package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/preflight"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

const (
	// workerPatience is how long apply waits for new workers once the new control planes have answered.
	workerPatience = 3 * time.Second
	// surveyPatience is far more than a host needs, even with the agent to be sent first.
	surveyPatience = 10 * time.Minute
)

// preflightOutput is what `preflight -o json` prints.
type preflightOutput struct {
	Hosts    int                 `json:"hosts"`
	Errors   int                 `json:"errors"`
	Warnings int                 `json:"warnings"`
	Findings []preflight.Finding `json:"findings"`
}

func (a *app) preflight() *cobra.Command {
	c := &cobra.Command{
		Use: "preflight [FILE]", Short: "Check that the hosts of a file, or else of the stored one, are fit to be nodes", Args: arguments(0, 1),
		Long: `Check that the hosts of a file, or else of the stored one, are fit to be nodes.

It lists every finding with its remedy, and exits 1 if any is an error. It changes nothing, except
that it puts the agent in /opt/slipway on hosts that lack it, as plan does.`,
		Example: "  ckecli preflight cluster.yml\n  ckecli preflight -o json",
	}
	format := outputFlag(c, "print the findings for programs", "json")
	a.strictFlag(c)
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		var file *slipway.Cluster
		if len(args) > 0 {
			if file, err = a.loadFile(args[0]); err != nil {
				return err
			}
		}
		return a.withStore(c.Context(), func(s *session) error { return s.showPreflight(c.Context(), file, format.value == "json") })
	}
	return c
}

// showPreflight takes the stored file if cluster is nil.
func (s *session) showPreflight(ctx context.Context, cluster *slipway.Cluster, asJSON bool) error {
	if cluster == nil {
		st, err := s.readCluster(ctx)
		if err != nil {
			return err
		}
		cluster = st.Cluster
	}
	hosts, err := s.survey(ctx, cluster, cluster.Nodes, surveyPatience)
	if err != nil {
		return err
	}
	result := preflightOutput{Hosts: len(cluster.Nodes), Findings: preflight.Judge(cluster, hosts)}
	for _, f := range result.Findings {
		if f.Severity == preflight.Error {
			result.Errors++
		} else {
			result.Warnings++
		}
	}
	if asJSON {
		err = writeJSON(s.stdout, result, "  ")
	} else {
		p := findingsPage(result.Findings)
		p.linef(0, "Checked %s: %s, %s.", count(result.Hosts, "host"), count(result.Errors, "error"), count(result.Warnings, "warning"))
		err = p.writeTo(s.stdout)
	}
	if err == nil && result.Errors > 0 {
		return exitCode(1)
	}
	return err
}

func findingsPage(findings []preflight.Finding) *page {
	var p page
	for _, f := range findings {
		m, where := markWarning, f.Node
		if f.Severity == preflight.Error {
			m = markFailed
		}
		if f.Node != f.Address {
			where += " (" + f.Address + ")"
		}
		p.linef(0, "%s %s: %s: %s", m.symbol, where, f.Check, f.Problem)
		p.linef(2, "remedy: %s", f.Remedy)
	}
	return &p
}

// checkNewHosts is apply's preflight. It fails if a new control plane is unfit.
func (s *session) checkNewHosts(ctx context.Context, c change) error {
	nodes := newHosts(c.from, c.next)
	// A worker that stays away must not slow down every later apply.
	if len(nodes) == 0 || !c.differs() && !slices.ContainsFunc(nodes, func(n slipway.Node) bool { return n.ControlPlane }) {
		return nil
	}
	hosts, err := s.survey(ctx, c.next, nodes, workerPatience)
	if err != nil {
		return err
	}
	late := 0
	for _, n := range nodes {
		if host := hosts[n.Address]; errors.Is(host.Err, errLate) {
			late++
		} else if host.Err == nil && host.Report.Claimed {
			delete(hosts, n.Address)
		}
	}
	// The controller reports a host that it cannot use, and keeps trying. But it would wait for a silent control plane all over again.
	findings := slices.DeleteFunc(preflight.Judge(c.next, hosts), func(f preflight.Finding) bool {
		return f.Check == preflight.CheckAccess && (!f.ControlPlane || !errors.Is(hosts[f.Address].Err, ssh.ErrNoAnswer))
	})
	if err := findingsPage(findings).writeTo(s.console); err != nil {
		return err
	}
	if late > 0 {
		s.line(markWarning, "did not wait to check %s; `ckecli preflight` does", count(late, "slow host"))
	}
	if i := slices.IndexFunc(findings, func(f preflight.Finding) bool { return f.ControlPlane && f.Severity == preflight.Error }); i >= 0 {
		return fmt.Errorf("%s is not fit to be a control plane, so nothing was changed: mend what is listed above, or add --skip-preflight", findings[i].Node)
	}
	return nil
}

// newHosts are the nodes that applying a file would take into the cluster.
func newHosts(st *state.State, next *slipway.Cluster) []slipway.Node {
	managed := func(s slipway.ManagementState) bool { return s != slipway.Unmanaged && s != slipway.Removed }
	return slices.DeleteFunc(slices.Clone(next.Nodes), func(n slipway.Node) bool {
		_, enrolled := st.Roster[n.Address]
		return enrolled || !managed(next.ManagementState) || !managed(n.ManagementState)
	})
}

var errLate = errors.New("the host did not answer in time: check its load, its disks and the network")

// survey asks all nodes at once. Workers get until a grace after the last control plane has answered.
func (s *session) survey(ctx context.Context, cluster *slipway.Cluster, nodes []slipway.Node, grace time.Duration) (map[string]preflight.Host, error) {
	visitor, err := s.observingVisitorWith(ctx, cluster.SSH, s.agentFrom(cluster.Artifacts))
	if err != nil {
		return nil, err
	}
	s.setLive("checking " + count(len(nodes), "host"))
	defer s.setLive("")
	limited, giveUp := context.WithTimeout(ctx, surveyPatience)
	defer giveUp()

	surveys, hosts := preflight.Surveys(cluster, nodes), map[string]preflight.Host{}
	var mu sync.Mutex
	var planes, workers sync.WaitGroup
	for _, n := range nodes {
		group := &workers
		if n.ControlPlane {
			group = &planes
		}
		group.Go(func() {
			host := visitor.Survey(limited, n, surveys[n.Address])
			if host.Err != nil && limited.Err() != nil {
				host.Err = errLate
			}
			mu.Lock()
			defer mu.Unlock()
			hosts[n.Address] = host
		})
	}
	planes.Wait()
	defer time.AfterFunc(grace, giveUp).Stop()
	workers.Wait()
	return hosts, ctx.Err()
}

// observingVisitor pins no host key, and works with an empty store.
func (s *session) observingVisitor(ctx context.Context, settings slipway.SSH) (*fleet.Visitor, error) {
	return s.observingVisitorWith(ctx, settings, s.storedAgent(ctx))
}

func (s *session) observingVisitorWith(ctx context.Context, settings slipway.SSH, agent fleet.AgentFinder) (*fleet.Visitor, error) {
	identity, err := s.store.Identity(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	options := fleet.Options{Caller: agentapi.Caller{ClusterID: identity.ClusterID}, Pins: s.store, Passphrases: s.passphrases, Agent: agent}
	if authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile); err == nil {
		options.Keys = authority.LoginKeys
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	return fleet.NewVisitor(options, settings), nil
}
