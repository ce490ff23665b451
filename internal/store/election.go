package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/filelock"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// The election follows the protocol of etcd's concurrency package, so that CKE and Slipway exclude each other:
// each candidate puts a key under its lease, and the oldest key leads. That package can neither
// try without waiting nor repeat a call that a change of server cut off.

// Campaign waits until this controller leads. ctx limits only the wait: the caller must Resign.
// On an external etcd, ttl is how long a dead leader holds the others up.
func (s *Store) Campaign(ctx context.Context, name string, ttl time.Duration) (*Leadership, error) {
	return s.CampaignWith(ctx, name, config.Election{LeaseDuration: ttl})
}

// CampaignWith is Campaign with all of the lease's timings.
func (s *Store) CampaignWith(ctx context.Context, name string, timings config.Election) (*Leadership, error) {
	for {
		// A candidate that lost its lease while waiting joins the queue again.
		if l, err := s.campaign(ctx, name, timings, true); !errors.Is(err, ErrDeposed) {
			return l, err
		}
	}
}

// TryCampaign is Campaign, but returns ErrNotLeader in place of waiting.
func (s *Store) TryCampaign(ctx context.Context, name string, ttl time.Duration) (*Leadership, error) {
	return s.campaign(ctx, name, config.Election{LeaseDuration: ttl}, false)
}

func (s *Store) campaign(ctx context.Context, name string, timings config.Election, wait bool) (*Leadership, error) {
	if timings.LeaseDuration <= 0 {
		return nil, fmt.Errorf("the session's time to live must be positive, not %s", timings.LeaseDuration)
	}
	l := &Leadership{store: s}
	l.life, l.end = context.WithCancel(s.life)
	bounded, cancel := endingWith(ctx, l.life)
	defer cancel()
	err := l.win(bounded, name, timings, wait)
	if err == nil {
		err = l.takeOffice(bounded)
	}
	if err == nil {
		err = s.enrol(l)
	}
	if err != nil {
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case s.life.Err() != nil:
			err = ErrClosed
		case l.life.Err() != nil && !errors.Is(err, ErrOutOfUse):
			err = ErrDeposed
		}
		l.Resign()
		return nil, err
	}
	go func() {
		l.awaitLoss()
		l.Resign()
	}()
	return l, nil
}

func (s *Store) enrol(l *Leadership) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	s.leaders[l] = struct{}{}
	return nil
}

func (l *Leadership) win(ctx context.Context, name string, timings config.Election, wait bool) error {
	s := l.store
	if s.host != nil {
		if err := l.lockOutOthers(ctx, wait); err != nil {
			return err
		}
	}
	granted, err := s.grant(ctx, timings.LeaseDuration)
	if err != nil {
		return err
	}
	l.lease, l.key = granted.ID, fmt.Sprintf("%s/%x", leaderPrefix, int64(granted.ID))
	timings.LeaseDuration = time.Duration(granted.TTL) * time.Second // etcd has a minimum.
	go l.keepAlive(timings.WithDefaults())

	join := clientv3.OpTxn([]clientv3.Cmp{absent(l.key)}, []clientv3.Op{clientv3.OpPut(l.key, name, clientv3.WithLease(l.lease))}, nil)
	done, err := s.txn(ctx, nil, join, clientv3.OpGet(l.key))
	if err != nil {
		return err
	}
	l.token.Revision = oneAt(done, 1).GetCreateRevision()
	for {
		done, err := l.fenced(ctx, clientv3.OpGet(leaderPrefix, clientv3.WithFirstCreate()...))
		switch {
		case err != nil:
			return err
		case string(oneAt(done, 0).GetKey()) == l.key:
			return nil
		case !wait:
			return ErrNotLeader
		}
		s.watch(ctx, leaderPrefix, done.Header.Revision, firstEvent, clientv3.WithPrefix(), clientv3.WithFilterPut())
	}
}

// lockOutOthers decides the election on the embedded store. Whoever holds the lock knows that
// all other candidates' keys are leftovers, whose leases etcd would revive at each start.
func (l *Leadership) lockOutOthers(ctx context.Context, wait bool) (err error) {
	s := l.store
	if wait {
		l.campaignLock, err = awaitLock(ctx, s.host.path(campaignLockName))
	} else if l.campaignLock, err = tryLock(s.host.path(campaignLockName), filelock.Exclusive); errors.Is(err, filelock.ErrHeld) {
		return ErrNotLeader
	}
	if err != nil {
		return err
	}
	leftovers, err := s.get(ctx, leaderPrefix, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	for _, kv := range leftovers.Kvs {
		if err := s.revoke(ctx, clientv3.LeaseID(kv.Lease), requestLimit); err != nil {
			return err
		}
	}
	// Keys that were copied from another etcd have no lease to revoke.
	if _, err := s.txn(ctx, nil, clientv3.OpDelete(leaderPrefix, clientv3.WithPrefix())); err != nil {
		return err
	}
	l.leaderLock, err = awaitLock(ctx, s.host.path(leaderLockName))
	return err
}

func (l *Leadership) takeOffice(ctx context.Context) error {
	// A newer Slipway may have led while this one waited.
	if err := l.store.checkFormat(ctx, requestLimit); err != nil {
		return err
	}
	identity, err := l.store.Identity(ctx)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	l.token.Epoch = max(identity.Epoch, firstEpoch)
	if _, err := l.fenced(ctx, stampVersions()...); err != nil {
		return err
	}
	if err := l.takeOverRecords(ctx); err != nil {
		return err
	}
	l.mirror, err = l.store.startMirror(ctx, l.life, l.store.readAllAndWrites)
	return err
}

// keepAlive renews the lease, and ends the leadership when the lease has run out, or the deadline for renewing it.
func (l *Leadership) keepAlive(timings config.Election) {
	defer l.end()
	renewed, err := time.Now(), error(nil)
	for err == nil && wait.Sleep(l.life, time.Until(renewed.Add(timings.RetryPeriod))) == nil {
		renewed, err = l.renew(renewed, timings.RenewDeadline)
	}
}

// renew returns when it asked for the renewal that was granted.
func (l *Leadership) renew(last time.Time, deadline time.Duration) (time.Time, error) {
	s, ctx := l.store, l.life
	// The embedded store's leases stand still while nobody serves it, and the lock keeps rivals out.
	if s.host == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, last.Add(deadline))
		defer cancel()
	}
	for {
		asked := time.Now()
		// Short tries, so that one member that hangs does not use up the lease.
		_, err := request(ctx, s, deadline/3, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
			return s.client.KeepAliveOnce(ctx, l.lease)
		})
		if err == nil || errors.Is(err, rpctypes.ErrLeaseNotFound) || wait.Sleep(ctx, retryPause) != nil {
			return asked, err
		}
	}
}

func (l *Leadership) awaitLoss() {
	for l.life.Err() == nil {
		if done, err := l.fenced(l.life, clientv3.OpGet(l.key)); err == nil {
			l.store.watch(l.life, l.key, done.Header.Revision, firstEvent)
		} else {
			_ = wait.Sleep(l.life, rewatchPause)
		}
	}
}

// Leader returns the name that the leader campaigned under, or ErrNoLeader.
func (s *Store) Leader(ctx context.Context) (string, error) {
	leader, _, err := s.readWithLeader(ctx)
	return string(leader.GetValue()), err
}

// readWithLeader reads the leader's key, and with it ops, whose results start at 1. Without a living leader it returns ErrNoLeader.
func (s *Store) readWithLeader(ctx context.Context, ops ...clientv3.Op) (*mvccpb.KeyValue, *clientv3.TxnResponse, error) {
	if s.host != nil {
		if alive, err := s.host.hasLeader(); err != nil {
			return nil, nil, err
		} else if !alive {
			return nil, nil, ErrNoLeader
		}
	}
	done, err := s.txn(ctx, nil, append([]clientv3.Op{clientv3.OpGet(leaderPrefix, clientv3.WithFirstCreate()...)}, ops...)...)
	if err != nil {
		return nil, nil, err
	}
	if oneAt(done, 0) == nil {
		return nil, nil, ErrNoLeader
	}
	return oneAt(done, 0), done, nil
}
