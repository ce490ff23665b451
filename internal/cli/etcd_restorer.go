package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/op/controlplane"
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
	if controlplane.OwnEncryption(r.st.Cluster) != "" {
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
