package agent

import (
	"bytes"
	"os"
	"path"
	"testing"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/etcdfolder"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func stage(t *testing.T, n *testNode, c *agentclient.Client, revision int64, database string) {
	t.Helper()
	n.put("/source/"+etcdfolder.Database, database)
	n.put("/source/"+etcdfolder.LogDir+"/0.wal", "")
	var archive bytes.Buffer
	testkit.Must(t, etcdfolder.Pack(n.at("/source"), &archive))
	if c.StageEtcdFolder(t.Context(), "etcd", revision, int64(archive.Len()-1), bytes.NewReader(archive.Bytes())) == nil || c.Report().Restore.Staged != 0 {
		t.Fatal("an archive that is cut short was staged")
	}
	testkit.Must(t, c.StageEtcdFolder(t.Context(), "etcd", revision, int64(archive.Len()), &archive))
}

func TestRestoreKeepsOldData(t *testing.T) {
	const data = service.VolumeRoot + "/etcd"
	for _, ownDisk := range []bool{false, true} {
		n := newTestNode(t)
		c := n.claimed()
		if ownDisk {
			testkit.Must(t, os.Mkdir(n.at("/disk"), 0o700))
			testkit.Must(t, os.Symlink(n.at("/disk"), n.at(data)))
		}
		n.put(path.Join(data, etcdfolder.Database), "first")
		n.put(path.Join(data, etcdfolder.LogDir, "0.wal"), "")
		place := agentapi.Restore{Action: agentapi.PlaceNewData, Revision: 1e6, Volume: "etcd"}
		testkit.WantError(t, c.Restore(t.Context(), place), "no longer here")

		stage(t, n, c, place.Revision, "second")
		testkit.Must(t, c.Restore(t.Context(), place))
		testkit.Must(t, c.Restore(t.Context(), place))

		// An agent dies between the last rename and the mark.
		place.Revision = 2e6
		stage(t, n, c, place.Revision, "third")
		before := n.restoreRecord()
		testkit.Must(t, c.Restore(t.Context(), place))
		testkit.Must(t, n.makePath(before.StagedDir))
		testkit.Must(t, n.writeJSON(restoreFile, before))
		testkit.Must(t, c.Restore(t.Context(), place))
		if got := n.read(path.Join(data, etcdfolder.Database)); got != "third" || c.Report().Restore != (agentapi.RestoreMarks{Cleared: 2e6}) {
			t.Fatalf("the database is %q, with %+v", got, c.Report().Restore)
		}

		testkit.Must(t, c.SetAsideEtcdData(t.Context(), "etcd"))
		testkit.Must(t, c.DeleteEtcdData(t.Context(), "etcd"))
		folders, err := c.EtcdFolders(t.Context(), "etcd")
		if err != nil || len(folders) != 2 {
			t.Fatalf("kept are %+v: %v", folders, err)
		}
		for i, want := range []string{"first", "second"} {
			fetched := t.TempDir()
			testkit.Must(t, c.FetchEtcdFolder(t.Context(), "etcd", folders[i].Kept, fetched))
			if got, err := os.ReadFile(path.Join(fetched, etcdfolder.Database)); string(got) != want {
				t.Errorf("%s holds %q: %v", folders[i].Path, got, err)
			}
		}
		testkit.WantError(t, c.FetchEtcdFolder(t.Context(), "etcd", "/../..", t.TempDir()), "is not a name")
	}
}
