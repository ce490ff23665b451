package etcdclient

import (
	"context"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/slipway-k8s/slipway/internal/snapshot"
)

// Each of these names both a user and its role.
const (
	root      = "root"
	apiServer = "kube-apiserver"
)

// EnableAuth writes the cluster's ID, makes the users root and kube-apiserver and turns authentication on.
// They have no passwords: the common name of a client's certificate says who it is.
func (c *Client) EnableAuth(ctx context.Context) error {
	return c.change(ctx, "turn on etcd's authentication", callLimit, func(ctx context.Context, v view) error {
		via, err := v.voter(0)
		if err != nil {
			return err
		}
		if id := c.options.ClusterID; id != "" {
			if _, err := pb.NewKVClient(via.conn).Put(ctx, &pb.PutRequest{Key: []byte(snapshot.ClusterIDKey), Value: []byte(id)}); err != nil {
				return err
			}
		}
		auth := pb.NewAuthClient(via.conn)
		for _, name := range []string{root, apiServer} {
			if err := addUserWithRole(ctx, auth, name); err != nil {
				return err
			}
		}
		registry := &authpb.Permission{PermType: authpb.Permission_READWRITE, Key: []byte("/registry/"), RangeEnd: []byte("/registry0")}
		if _, err := auth.RoleGrantPermission(ctx, &pb.AuthRoleGrantPermissionRequest{Name: apiServer, Perm: registry}); err != nil {
			return err
		}
		// The API server compacts the key space, which etcd allows only to the role root.
		if _, err := auth.UserGrantRole(ctx, &pb.AuthUserGrantRoleRequest{User: apiServer, Role: root}); err != nil {
			return err
		}
		_, err = auth.AuthEnable(ctx, &pb.AuthEnableRequest{})
		return err
	})
}

func addUserWithRole(ctx context.Context, auth pb.AuthClient, name string) error {
	_, err := auth.UserAdd(ctx, &pb.AuthUserAddRequest{Name: name, Options: &authpb.UserAddOptions{NoPassword: true}})
	if unless(err, rpctypes.ErrUserAlreadyExist) != nil {
		return err
	}
	_, err = auth.RoleAdd(ctx, &pb.AuthRoleAddRequest{Name: name})
	if unless(err, rpctypes.ErrRoleAlreadyExist) != nil {
		return err
	}
	_, err = auth.UserGrantRole(ctx, &pb.AuthUserGrantRoleRequest{User: name, Role: name})
	return err
}
