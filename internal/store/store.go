// Package store keeps what the user wants and what leaders record, in etcd under CKE's keys.
//
// The etcd is external, or embedded in the state folder. Any number of programs may open the embedded
// one: one serves it, and when that one exits or is killed another takes over, unseen by callers.
// Every write of a Leadership is a transaction on its leader key, so a deposed leader changes nothing.
// All types are safe for concurrent use.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/slipway-k8s/slipway/internal/config"
)

// The errors that callers tell apart, with errors.Is.
var (
	ErrNotFound           = errors.New("not found")
	ErrNoLeader           = errors.New("no leader")
	ErrNotLeader          = errors.New("another controller is the leader")
	ErrDeposed            = errors.New("this controller is no longer the leader")
	ErrGenerationMismatch = errors.New("the cluster file has changed")
	ErrPaused             = errors.New("the cluster is paused")
	ErrClosed             = errors.New("the store is closed")
)

// Store is an open store.
type Store struct {
	client  *clientv3.Client
	kv      clientv3.KV
	watcher clientv3.Watcher
	// host is nil if the etcd is external.
	host    *host
	where   string
	timeout time.Duration

	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	closed  bool
	leaders map[*Leadership]struct{}
}

// Open connects to the store, and serves it if it is embedded and nobody else does. ctx limits only the opening.
// A store that is retired or half imported gives ErrOutOfUse.
func Open(ctx context.Context, cfg config.Config) (*Store, error) {
	s, err := openUngated(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if _, err := s.txn(ctx, nil); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Absent reports whether it is certain, without opening it, that there is no store yet.
func Absent(cfg config.Config) bool {
	_, err := os.Stat(filepath.Join(cfg.StateDir, storeDirName))
	return cfg.Embedded() && errors.Is(err, fs.ErrNotExist)
}

func openUngated(ctx context.Context, cfg config.Config) (*Store, error) {
	s := &Store{timeout: cmp.Or(cfg.Timeout, config.DefaultTimeout), leaders: map[*Leadership]struct{}{}}
	s.life, s.end = context.WithCancel(context.Background())
	if err := s.connect(ctx, cfg); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) connect(ctx context.Context, cfg config.Config) error {
	settings := clientv3.Config{Logger: zap.NewNop(), Context: s.life}
	reconnect := backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}
	patience := requestLimit
	var err error
	if cfg.Embedded() {
		s.where = "the store in " + cfg.StateDir
		if s.host, err = openHost(ctx, cfg.StateDir); err != nil {
			return fmt.Errorf("open %s: %w", s.where, err)
		}
		settings.Endpoints = []string{"unix:" + socketName} // Only a label: the dialer finds the socket.
		settings.DialOptions = []grpc.DialOption{grpc.WithContextDialer(s.host.dial)}
	} else {
		s.where = "etcd at " + strings.Join(cfg.Endpoints, ", ")
		if settings.TLS, err = cfg.TLS(); err != nil {
			return err
		}
		settings.Endpoints, settings.Username, settings.Password = cfg.Endpoints, cfg.Username, cfg.Password
		settings.DialKeepAliveTime, settings.DialKeepAliveTimeout = 10*time.Second, 5*time.Second
		settings.DialTimeout, patience = s.timeout, s.timeout
	}
	settings.DialOptions = append(settings.DialOptions,
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: requestLimit}))
	if s.client, err = clientv3.New(settings); err != nil {
		return fmt.Errorf("connect to %s: %w; check config.yml", s.where, err)
	}
	s.kv, s.watcher = namespace.NewKV(s.client.KV, cfg.Prefix), namespace.NewWatcher(s.client.Watcher, cfg.Prefix)
	return s.checkFormat(ctx, patience)
}

func (s *Store) checkFormat(ctx context.Context, patience time.Duration) error {
	found, err := request(ctx, s, patience, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.kv.Get(ctx, formatKey)
	})
	if err != nil || len(found.Kvs) == 0 {
		return err
	}
	return checkFormatVersion(s.where, found.Kvs[0].Value)
}

func checkFormatVersion(where string, value []byte) error {
	version, err := strconv.Atoi(string(value))
	if err != nil {
		return damaged(formatKey, err)
	}
	if version > newestFormat {
		return fmt.Errorf("%s has format version %d, and this Slipway knows only %d; use a newer Slipway", where, version, newestFormat)
	}
	return nil
}

// Close resigns every Leadership, ends all watches, and leaves the embedded store to the other programs.
func (s *Store) Close() error {
	s.mu.Lock()
	leaders, again := s.leaders, s.closed
	s.leaders, s.closed = nil, true
	s.mu.Unlock()
	if again {
		return nil
	}
	for l := range leaders {
		l.Resign()
	}
	s.end()
	var err error
	if s.client != nil {
		if err = s.client.Close(); errors.Is(err, context.Canceled) {
			err = nil
		}
	}
	if s.host != nil {
		s.host.close()
	}
	return err
}

// Health fails if the store does not answer a read within the configured timeout.
func (s *Store) Health(ctx context.Context) error {
	_, err := request(ctx, s, s.timeout, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.kv.Get(ctx, healthKey)
	})
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		return nil // A refusal is an answer.
	}
	return err
}
