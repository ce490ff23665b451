package etcdclient

import (
	"context"
	"math"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/slipway-k8s/slipway/internal/observed"
)

// secretsPerPage bounds memory, since a Secret may take a megabyte.
const secretsPerPage = 100

// StoredSecrets lists, in order and as of now, a page of the Secrets under folder whose names come after the given one.
func (c *Client) StoredSecrets(ctx context.Context, folder, after string) (page []observed.StoredSecret, err error) {
	request := &pb.RangeRequest{Key: []byte(folder + after + "\x00"), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(folder)), Limit: secretsPerPage}
	err = c.change(ctx, "read Secrets from etcd", 6*callLimit, func(ctx context.Context, v view) error {
		via, err := v.voter(0)
		if err != nil {
			return err
		}
		answer, err := pb.NewKVClient(via.conn).Range(ctx, request, grpc.MaxCallRecvMsgSize(math.MaxInt32))
		for _, kv := range answer.GetKvs() {
			page = append(page, observed.StoredSecret{Name: strings.TrimPrefix(string(kv.Key), folder), Prefix: string(kv.Value[:min(len(kv.Value), observed.StoredPrefixSize)])})
		}
		return err
	})
	return page, err
}
