package etcdclient

import (
	"path/filepath"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/version"

	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestASnapshotSaysWhoseItIs(t *testing.T) {
	c, path := newCluster(t), filepath.Join(t.TempDir(), "snapshot")
	c.options.ClusterID = "ours"
	c.start(c.a, "new", c.a)
	c.SetMembers([]string{c.a})
	c.awaitInSync(1)
	testkit.Must(t, c.EnableAuth(t.Context()))
	testkit.Must(t, c.SaveSnapshot(t.Context(), path))
	info, err := snapshot.Verify(t.Context(), path)
	testkit.Must(t, err)
	if info.ClusterID != "ours" || info.Revision != 2 || !strings.HasPrefix(version.Version, info.EtcdVersion+".") {
		t.Errorf("got %+v from etcd %s", info, version.Version)
	}
}

func TestAddingAUserResumesButNeverRepeats(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	c.start(c.a, "new", c.a)
	c.SetMembers([]string{c.a})
	c.awaitInSync(1)
	testkit.Must(t, c.EnableAuth(ctx))
	testkit.Must(t, c.AddUser(ctx, "app", "/app/"))
	testkit.WantError(t, c.AddUser(ctx, "app", "/app/"), "exists already")

	auth := pb.NewAuthClient(c.connect(root, c.a).conn)
	_, err := auth.UserRevokeRole(ctx, &pb.AuthUserRevokeRoleRequest{Name: "app", Role: "app"})
	testkit.Must(t, err)
	testkit.Must(t, c.AddUser(ctx, "app", "/app/"))

	_, err = auth.UserDelete(ctx, &pb.AuthUserDeleteRequest{Name: "app"})
	testkit.Must(t, err)
	testkit.WantError(t, c.AddUser(ctx, "app", "/other/"), "other permissions")
}
