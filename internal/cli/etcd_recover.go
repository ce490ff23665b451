package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/etcdseed"
)

func (a *app) etcdRecover() *cobra.Command {
	c := &cobra.Command{
		Use: "recover --from NODE", Short: "Make a new etcd from one member's data, after the quorum is lost", Args: arguments(0, 0),
		Long: `Make a new etcd from one member's data, after the quorum is lost.

Writes that this member never got are lost, so bring the others back if you can. Its data is copied and verified before
anything stops, and each control plane keeps its old data. If the command is cut off, run it again, or let a controller finish.`,
		Example: "  ckecli etcd status\n  ckecli etcd recover --from cp1\n  ckecli etcd recover --from cp1 --kept 20300101-120000",
	}
	flags := restoreFlagsOf(c)
	from := c.Flags().String("from", "", "the name or address of the `NODE` whose data is used")
	kept := c.Flags().String("kept", "", "use the folder that the restore of this `TIME` has kept there, which undoes that restore")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		switch {
		case *from == "":
			return errors.New("name a control plane with --from; `ckecli etcd status` shows which has the newest data")
		case flags.timeout <= 0:
			return fmt.Errorf("--timeout must be positive, not %s", flags.timeout)
		}
		work, err := newWorkDir(s.config)
		if err != nil {
			return err
		}
		defer work.remove()
		r, err := s.newRestorer(ctx, work, *flags)
		if err != nil {
			return err
		}
		return r.recoverFrom(ctx, *from, *kept)
	})
	return c
}

func (r *restorer) recoverFrom(ctx context.Context, name, kept string) error {
	node, err := findNode(r.st, name)
	if err != nil {
		return err
	}
	if r.hosts, err = r.surveyEtcd(ctx, r.st); err != nil {
		return err
	}
	source := restoreSource{name: "the data on " + node.Name(), digest: node.Address + "/" + kept, live: kept == ""}
	if kept != "" {
		source.name = fmt.Sprintf("the data that %s kept at %s", node.Name(), oneLine(kept))
	}
	if r.resumes(source.digest) {
		return r.resume(ctx)
	}
	err = r.checkRecoverable(node.Address, kept)
	if err == nil {
		err = r.fetch(ctx, node.Address, kept, &source)
	}
	if err == nil {
		err = r.vet(ctx, source)
	}
	if err != nil {
		return fmt.Errorf("cannot recover from %s: %w; nothing was changed", node.Name(), err)
	}
	return r.begin(ctx, source, node.Address)
}

func (r *restorer) checkRecoverable(address, kept string) error {
	host, found := r.hosts.find(address)
	folder := host.folder(kept)
	switch {
	case !found:
		return errors.New("it is not a control plane")
	case host.err != nil:
		return host.err
	case kept == "" && r.hosts.haveQuorum():
		return errors.New("etcd has a quorum, and the controller rebuilds lost members by itself")
	case folder == nil:
		return errors.New("it has no such data; `ckecli etcd status` lists what there is")
	case folder.Problem != "":
		return errors.New(folder.Problem)
	}
	newest := r.hosts.newest()
	if _, among := newest.find(address); !among && kept == "" && len(newest) > 0 {
		r.line(markWarning, "%s has newer data than %s", newest[0].Name(), host.Name())
	}
	return nil
}

// fetch copies a member's folder, and makes a verified snapshot of it.
func (r *restorer) fetch(ctx context.Context, address, kept string, source *restoreSource) error {
	visitor, err := r.observingVisitor(ctx, r.st.Cluster.SSH)
	if err != nil {
		return err
	}
	r.setLive("copying and verifying " + source.name)
	defer r.setLive("")
	host, _ := r.hosts.find(address)
	copied := r.work.path("copy")
	err = visitor.Visit(ctx, host.Node, func(agent *agentclient.Client) error {
		return agent.FetchEtcdFolder(ctx, r.st.Bootstrap.Volume, kept, copied)
	})
	if err != nil {
		return err
	}
	source.database = r.work.path("snapshot")
	source.Info, err = etcdseed.Snapshot(ctx, copied, source.database)
	return err
}
