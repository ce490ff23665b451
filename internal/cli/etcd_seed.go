package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/etcdfolder"
	"github.com/slipway-k8s/slipway/internal/etcdseed"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/plan"
)

// chooseSeed finds a control plane of the file that answers, and says what becomes of those that do not.
func (r *restorer) chooseSeed(preferred string) (seed etcdHost, err error) {
	for _, h := range r.hosts {
		switch {
		case h.err != nil:
			r.line(markWarning, "%s is left out, and gets the new data when it is back: %v", h.Name(), h.err)
		case h.ControlPlane && plan.Combined(h.ManagementState) == slipway.Managed && (seed.report == nil || h.Address == preferred):
			seed = h
		}
	}
	if seed.report == nil {
		return seed, errors.New("no Managed control plane answers, so nothing was stopped; mend that, or name others with `ckecli cluster set --force FILE`, and run this again")
	}
	return seed, nil
}

// lastRevision is the highest that is known to have been used.
func (r *restorer) lastRevision(source restoreSource) int64 {
	last := source.Revision
	for _, earlier := range []*state.Restore{r.st.Restore, r.st.Restored} {
		if earlier != nil {
			last = max(last, earlier.Revision)
		}
	}
	for _, h := range r.hosts {
		if h.report != nil {
			last = max(last, h.report.Restore.Cleared)
		}
	}
	return last
}

// firstMember takes over the old etcd's ID. If no disk tells it, it is worked out as it was at the bootstrap.
func (r *restorer) firstMember(seed etcdHost, revision int64) etcdseed.Member {
	m := etcdseed.Member{Name: seed.Address, PeerURL: etcd.PeerURL(seed.Address), Revision: revision}
	for _, h := range r.hosts {
		for _, f := range h.folders {
			if f.Problem == "" {
				m.Removed = append(m.Removed, f.MemberID)
				if m.ClusterID == 0 || f.Kept == "" {
					m.ClusterID = f.ClusterID
				}
			}
		}
	}
	if r.st.Restored != nil {
		m.Removed = append(m.Removed, r.st.Restored.MemberID)
	}
	if m.ClusterID == 0 {
		var peers []string
		for _, address := range r.st.Bootstrap.Members {
			peers = append(peers, etcd.PeerURL(address))
		}
		m.ClusterID = etcdseed.FoundedID(etcd.Token(r.st.Trust), peers)
	}
	return m
}

func (r *restorer) stage(ctx context.Context, seed etcdHost, source restoreSource, revision int64) (memberID uint64, err error) {
	r.setLive("sending the new data to " + seed.Name())
	defer r.setLive("")
	folder := r.work.path("seed")
	if memberID, err = etcdseed.Build(source.database, folder, r.firstMember(seed, revision)); err != nil {
		return 0, err
	}
	archive, err := os.Create(r.work.path("archive"))
	if err != nil {
		return 0, err
	}
	defer func() { _ = archive.Close() }()
	if err := etcdfolder.Pack(folder, archive); err != nil {
		return 0, err
	}
	size, err := archive.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	if err := r.enrol(ctx, seed.Node); err != nil {
		return 0, err
	}
	return memberID, r.visitAsLeader(ctx, r.st, seed.Node, func(agent *agentclient.Client) error {
		if err := agent.Claim(ctx, r.st.Cluster.Options.Kubelet.CRISocket()); err != nil {
			return err
		}
		return agent.StageEtcdFolder(ctx, r.st.Bootstrap.Volume, revision, size, io.NewSectionReader(archive, 0, size))
	})
}

// enrol puts a new machine in the roster, so that no host is ever changed and then forgotten. A leader completes the entry.
func (r *restorer) enrol(ctx context.Context, n slipway.Node) error {
	return r.store.EditEntries(ctx, func(now *state.State) ([]state.Swap, error) {
		if _, enrolled := now.Roster[n.Address]; enrolled {
			return nil, nil
		}
		return []state.Swap{{Change: state.PutMember(state.Member{Address: n.Address, Hostname: n.Hostname, User: n.User, SSH: n.SSH, ControlPlane: true})}}, nil
	}, nil)
}

func (s *session) visitAsLeader(ctx context.Context, st *state.State, n slipway.Node, do func(*agentclient.Client) error) error {
	voice, release, err := s.actAsLeader(ctx)
	if err != nil {
		return err
	}
	defer release()
	options := fleet.Options{Caller: voice.Caller, Pins: s.store, Keys: s.loginKeys, Passphrases: s.passphrases, Agent: s.agentFrom(st.Cluster.Artifacts)}
	return fleet.NewVisitor(options, st.Cluster.SSH).Visit(ctx, n, do)
}
