package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/etcdfolder"
	"github.com/slipway-k8s/slipway/internal/etcdseed"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/restore"
)

type restoreFlags struct {
	yes, allowOlder bool
	timeout         time.Duration
}

func restoreFlagsOf(c *cobra.Command) *restoreFlags {
	var f restoreFlags
	c.Flags().BoolVarP(&f.yes, "yes", "y", false, yesUsage)
	c.Flags().BoolVar(&f.allowOlder, "allow-older", false, "go on with this store even if a control plane keeps a copy of a later one")
	c.Flags().DurationVar(&f.timeout, "timeout", 30*time.Minute, "how long to wait for the cluster to converge")
	return &f
}

// workDir holds the cluster's data in clear. It is in the state folder, since the system's temporary one may be memory.
type workDir string

// newWorkDir also removes any that a killed command has left.
func newWorkDir(cfg config.Config) (workDir, error) {
	const prefix, abandonedAfter = "restore-", 24 * time.Hour
	entries, _ := os.ReadDir(cfg.StateDir) // It may be new.
	for _, e := range entries {
		if info, err := e.Info(); err == nil && e.IsDir() && strings.HasPrefix(e.Name(), "."+prefix) && time.Since(info.ModTime()) > abandonedAfter {
			workDir(filepath.Join(cfg.StateDir, e.Name())).remove()
		}
	}
	if err := os.MkdirAll(cfg.StateDir, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(cfg.StateDir, "."+prefix)
	return workDir(dir), err
}

func (w workDir) path(name string) string { return filepath.Join(string(w), name) }
func (w workDir) remove()                 { _ = os.RemoveAll(string(w)) }

// restoreSource is a verified snapshot, in a file that may be used up.
type restoreSource struct {
	snapshot.Info
	database string
	// name and digest go into the state.Restore.
	name, digest string
	// kubernetes is the version that wrote it, if that is known.
	kubernetes string
	// live marks a copy of a member's data in use.
	live bool
	// tokenSigners holds the service account certificates of its time, if they are known.
	tokenSigners string
	// filledStore means that this run has filled the store from it.
	filledStore bool
}

// restorer is what `etcd restore` and `etcd recover` have in common.
type restorer struct {
	*session
	restoreFlags
	work      workDir
	st        *state.State
	identity  store.Identity
	authority *pki.Authority
	hosts     etcdHosts
}

func (s *session) newRestorer(ctx context.Context, work workDir, flags restoreFlags) (*restorer, error) {
	st, err := s.readCluster(ctx)
	if err != nil {
		return nil, err
	}
	if err := restore.CheckCluster(st); err != nil {
		return nil, err
	}
	identity, err := s.store.Identity(ctx)
	if err != nil {
		return nil, err
	}
	authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
	return &restorer{session: s, restoreFlags: flags, work: work, st: st, identity: identity, authority: authority}, err
}

// vet makes sure that this cluster can serve a snapshot.
func (r *restorer) vet(ctx context.Context, source restoreSource) error {
	if err := source.CheckOwner(r.identity.ClusterID, r.st.Trust.CAs[service.CAKubernetes].PEM); err != nil {
		return err
	}
	warning, err := restore.CheckVersions(plan.Newest(r.st).Versions, source.kubernetes, source.EtcdVersion)
	if err != nil {
		return err
	} else if warning != "" {
		r.line(markWarning, "%s", warning)
	}
	return r.authority.CheckEncryptionKeys(ctx, r.neededKeys(source))
}

// neededKeys leaves alone the keys of a file that the user has given the API servers.
func (r *restorer) neededKeys(source restoreSource) []string {
	if slices.ContainsFunc(r.st.Cluster.Options.APIServer.Args(), func(arg string) bool { return strings.HasPrefix(arg, "--encryption-provider-config") }) {
		return nil
	}
	return source.EncryptionKeys
}

// resumes reports whether a restore from the same source is under way, and can go on.
func (r *restorer) resumes(digest string) bool {
	begun := r.st.Restoring()
	if begun == nil || begun.Digest != digest {
		return false
	}
	seed, _ := r.hosts.find(begun.Seed)
	return begun.Serving && r.hosts.haveQuorum() ||
		seed.report != nil && (seed.report.Restore.Staged == begun.Revision || seed.report.Restore.Cleared == begun.Revision && seed.folder("") != nil)
}

// begin asks, leaves the new data on a control plane, records the restore, and follows it.
func (r *restorer) begin(ctx context.Context, source restoreSource, preferred string) error {
	if err := r.checkNoTakeover(); err != nil {
		return err
	}
	if err := r.checkStoreIsLatest(); err != nil {
		return err
	}
	seed, err := r.chooseSeed(preferred)
	if err != nil {
		return err
	}
	dropped, err := r.droppedSigners(source)
	if err != nil {
		return err
	}
	r.line(markDone, "verified %s: revision %d, etcd %s", source.name, source.Revision, source.EtcdVersion)
	r.line(markWarning, "DESTRUCTIVE: Kubernetes' objects become those of %s, and pods that it lacks are ended; each control plane keeps its old data", source.name)
	r.warnOfReach()
	if begun := r.st.Restoring(); begun != nil {
		r.line(markWarning, "this takes the place of the unfinished restore from %s", begun.Source)
	}
	if r.st.Paused {
		r.line(markWarning, "the cluster is paused, and this ends the pause")
	}
	if err := r.confirm(ctx, r.yes, "Go ahead?"); err != nil && source.filledStore {
		return fmt.Errorf("%w (the store stays filled, and paused)", err)
	} else if err != nil {
		return err
	}

	asked := state.Restore{
		Revision: restore.NextRevision(time.Now(), r.lastRevision(source)), Source: source.name, Digest: source.digest,
		Author: author(), AskedAt: time.Now().UTC(), Seed: seed.Address, EncryptionKeys: r.neededKeys(source),
		NeedsLostQuorum: source.live, DroppedTokenSigners: dropped,
	}
	if asked.MemberID, err = r.stage(ctx, seed, source, asked.Revision); err != nil {
		return fmt.Errorf("leave the new data on %s: %w; nothing was stopped", seed.Name(), err)
	}
	r.work.remove()
	if err := r.record(ctx, asked); err != nil {
		return err
	}
	r.line(markDone, "left the new data on %s and recorded the restore; any controller can finish it", seed.Name())
	return r.follow(ctx, asked)
}

// record ends the pause in the same write, or a killed command would leave a restore that goes off at the next `resume`.
func (r *restorer) record(ctx context.Context, asked state.Restore) error {
	return r.store.EditEntries(ctx, func(now *state.State) ([]state.Swap, error) {
		if now.Restored != nil && now.Restored.Revision > asked.Revision {
			return nil, errors.New("a later restore has come between, so this one gave way")
		}
		swaps := []state.Swap{now.AskRestore(asked)}
		if now.Paused {
			swaps = append(swaps, store.EndPause())
		}
		return swaps, nil
	}, nil)
}

// droppedSigners returns the certificates whose tokens must be renewed, or warns if only a backup could have told them.
func (r *restorer) droppedSigners(source restoreSource) (string, error) {
	if source.tokenSigners != "" {
		return restore.DroppedSigners(source.tokenSigners, r.st.Trust.ServiceAccountCertificate)
	}
	if !source.live && r.st.Trust.LastTokenSigner != "" {
		r.line(markWarning, "if this data is from before `ckecli rotate service-account-key`, its token Secrets are refused; afterwards, delete the key `token` from each to have it filled anew")
	}
	return "", nil
}

// chooseSeed finds a control plane of the file that answers, and says what becomes of those that do not.
func (r *restorer) chooseSeed(preferred string) (seed etcdHost, err error) {
	for _, h := range r.hosts {
		switch {
		case h.err != nil:
			r.line(markWarning, "%s is left out, and gets the new data when it is back: %v", h.Name(), h.err)
		case h.ControlPlane && restore.Managed(h.ManagementState) && (seed.report == nil || h.Address == preferred):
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
	return fleet.NewVisitor(fleet.Options{Caller: voice.Caller, Pins: s.store, Keys: s.loginKeys, Passphrases: s.passphrases}, st.Cluster.SSH).Visit(ctx, n, do)
}

// resume follows the restore that is under way.
func (r *restorer) resume(ctx context.Context) error {
	if r.st.Paused {
		if err := r.store.SetPaused(ctx, false); err != nil {
			return err
		}
	}
	return r.follow(ctx, *r.st.Restoring())
}

// follow succeeds once the restore has finished, even if a node that is away keeps the cluster from converging.
func (r *restorer) follow(ctx context.Context, asked state.Restore) error {
	unconverged := r.converge(ctx, anyGeneration, r.serverOptions(r.authority), r.timeout)
	if unconverged != nil && !errors.Is(unconverged, errFailed) {
		return unconverged
	}
	st, err := r.store.ReadState(ctx)
	switch {
	case err != nil:
		return err
	case st.Restoring() != nil && st.Restoring().Revision == asked.Revision:
		return errors.Join(unconverged, errors.New("the restore has not finished; run the same command again to resume"))
	case asked.NeedsLostQuorum && (st.Restored == nil || st.Restored.Revision != asked.Revision):
		return errors.New("the recovery was given up, as it is when the quorum returns, or another took its place; see `ckecli etcd status`")
	case st.Restored == nil || st.Restored.Revision != asked.Revision:
		return errors.New("the restore was given up meanwhile, or another took its place")
	}
	r.line(markDone, "restored etcd from %s; `ckecli etcd status` lists the old data that was kept", asked.Source)
	if unconverged != nil {
		r.line(markWarning, "the cluster has not converged; mend what failed above, or take those nodes out of the cluster file, and run `ckecli apply FILE`")
	}
	return nil
}
