package agent

import (
	"bytes"
	"os"
	"testing"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func sealedCopy(t *testing.T, clusterID string, epoch, revision int64) []byte {
	sealed, err := storefile.Seal(&storefile.Copy{}, storefile.Label{ClusterID: clusterID, Epoch: epoch, Revision: revision}, storefile.Key{Secret: make([]byte, 32)})
	testkit.Must(t, err)
	return sealed
}

func TestKeepsOnlyTheLatestWholeCopyOfTheStore(t *testing.T) {
	n, ctx, ours := newTestNode(t), t.Context(), leader(1).ClusterID
	c := n.claimed()
	wantKept := func(epoch, revision int64) {
		t.Helper()
		if kept := c.Report().StoreCopy; kept == nil || kept.Epoch != epoch || kept.Revision != revision {
			t.Fatalf("the node keeps %+v, not revision %d of epoch %d", kept, revision, epoch)
		}
	}
	testkit.Must(t, c.KeepStoreCopy(ctx, sealedCopy(t, ours, 2, 20)))
	later := sealedCopy(t, ours, 3, 1)
	testkit.WantError(t, c.KeepStoreCopy(ctx, later[:len(later)-1]), "damaged")
	testkit.WantError(t, c.KeepStoreCopy(ctx, sealedCopy(t, ours, 2, 19)), "holds a later copy")
	testkit.WantError(t, c.KeepStoreCopy(ctx, sealedCopy(t, ours, 1, 99)), "holds a later copy")
	testkit.WantError(t, c.KeepStoreCopy(ctx, sealedCopy(t, "theirs", 3, 1)), "another cluster")
	wantKept(2, 20)
	testkit.Must(t, c.KeepStoreCopy(ctx, later))
	wantKept(3, 1)

	n.put(agentapi.StoreCopyFile, string(later[:len(later)-1]))
	_, err := c.Probe(ctx)
	testkit.Must(t, err)
	wantKept(0, 0)
	testkit.Must(t, c.KeepStoreCopy(ctx, sealedCopy(t, ours, 2, 21)))
	wantKept(2, 21)

	testkit.Must(t, c.DropStoreCopy(ctx))
	if kept := c.Report().StoreCopy; kept != nil {
		t.Errorf("the node still keeps %+v", kept)
	}
}

func TestKeepsTheLastCopyOfThePreviousEpoch(t *testing.T) {
	n, ctx, ours := newTestNode(t), t.Context(), leader(1).ClusterID
	c, last := n.claimed(), sealedCopy(t, ours, 2, 20)
	for _, sealed := range [][]byte{sealedCopy(t, ours, 1, 5), last, sealedCopy(t, ours, 3, 1), sealedCopy(t, ours, 3, 2)} {
		testkit.Must(t, c.KeepStoreCopy(ctx, sealed))
	}
	if kept, err := os.ReadFile(n.at(previousStoreCopy)); err != nil || !bytes.Equal(kept, last) {
		t.Errorf("the last copy of epoch 2 is gone: %v", err)
	}
	testkit.Must(t, c.DropStoreCopy(ctx))
	if _, err := os.Stat(n.at(previousStoreCopy)); !isAbsent(err) {
		t.Errorf("it outlasts the control plane: %v", err)
	}
}
