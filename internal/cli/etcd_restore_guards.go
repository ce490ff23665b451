package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
)

// checkStoreIsLatest keeps a store from an old backup from replacing the nodes' copies, which may be the last of newer keys.
func (r *restorer) checkStoreIsLatest() error {
	for _, h := range r.hosts {
		if h.report == nil || h.report.StoreCopy == nil || !r.identity.Lacks(*h.report.StoreCopy) {
			continue
		}
		later := fmt.Sprintf("%s keeps a later store (%s), whose keys, logins or cluster file this one may lack", h.Name(), h.report.StoreCopy.Time.UTC().Format(time.RFC3339))
		if !r.allowOlder {
			return fmt.Errorf("%s, so no node was changed; do not resume this store: run `ckecli store recover --from %s` with an empty --state-dir, and restore there; "+
				"to give the later store up, wipe the control planes or add --allow-older", later, h.Address)
		}
		r.line(markWarning, "DESTRUCTIVE: %s, and it is replaced", later)
	}
	return nil
}

// checkNoTakeover keeps a drill from stopping and wiping the real control planes, which its imported roster still lists.
func (r *restorer) checkNoTakeover() error {
	if !r.st.Paused || r.identity.Origin.Epoch == 0 {
		return nil
	}
	for _, h := range r.hosts {
		if _, listed := r.st.Cluster.FindNode(h.Address); listed || !h.serves() {
			continue
		}
		if kept := h.report.StoreCopy; kept == nil || kept.Epoch != r.identity.Epoch {
			return fmt.Errorf("%s is not in the cluster file, but serves the etcd that this store was copied from, and would be stopped and wiped, so no node was changed; "+
				"a drill must have no route to it; otherwise stop its cke-etcd.service first", h.Name())
		}
	}
	return nil
}

// warnOfReach names the machines and the place that a restore goes on to use.
func (r *restorer) warnOfReach() {
	var stopped []string
	for _, h := range r.hosts {
		if h.report != nil {
			stopped = append(stopped, fmt.Sprintf("%s (%s)", h.Name(), h.Address))
		}
	}
	var serving string
	if r.hosts.haveQuorum() {
		serving = ", where etcd has a quorum now"
	}
	r.line(markWarning, "outage: the control plane stops on %s%s; the API is down until the new etcd serves", strings.Join(stopped, ", "), serving)
	if b := r.st.Cluster.Backup; b != nil && r.st.Paused {
		r.line(markWarning, "backups then go to %s; in a drill, first take `backup` out of the cluster file", placeOf(b))
	}
}

func placeOf(b *slipway.Backup) string {
	if b.S3 != nil {
		return b.S3.Location()
	}
	return b.Folder
}
