package etcdclient

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// Compact drops all history, and returns when the voters in reach have freed its pages.
func (c *Client) Compact(ctx context.Context) error {
	return c.change(ctx, "compact etcd", maintenanceLimit, func(ctx context.Context, v view) error {
		via, err := v.voter(0)
		if err != nil {
			return err
		}
		request := &pb.CompactionRequest{Revision: via.status.Header.GetRevision(), Physical: true}
		// One request compacts all members, but each waits only for its own database, even when it refuses a repeat.
		for _, a := range v.answers {
			if !a.certain {
				continue
			}
			if _, err := pb.NewKVClient(a.conn).Compact(ctx, request); unless(err, rpctypes.ErrCompacted) != nil {
				return err
			}
		}
		return nil
	})
}

// Defragment shrinks one member's database. The member serves nothing meanwhile.
func (c *Client) Defragment(ctx context.Context, address string) error {
	return c.change(ctx, "defragment etcd on "+address, maintenanceLimit, func(ctx context.Context, v view) error {
		for _, a := range v.answers {
			if a.address == address {
				_, err := pb.NewMaintenanceClient(a.conn).Defragment(ctx, &pb.DefragmentRequest{})
				return err
			}
		}
		return errors.New("no member answers there")
	})
}

// DisarmNoSpace clears every NOSPACE alarm, and no other.
func (c *Client) DisarmNoSpace(ctx context.Context) error {
	return c.change(ctx, "clear etcd's NOSPACE alarm", callLimit, func(ctx context.Context, v view) error {
		via, err := v.voter(0)
		if err != nil {
			return err
		}
		maintenance := pb.NewMaintenanceClient(via.conn)
		raised, err := maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET, Alarm: pb.AlarmType_NOSPACE})
		if err != nil {
			return err
		}
		for _, alarm := range raised.Alarms {
			disarm := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, Alarm: pb.AlarmType_NOSPACE, MemberID: alarm.MemberID}
			if _, err := maintenance.Alarm(ctx, disarm); err != nil {
				return err
			}
		}
		return nil
	})
}
